/* SPDX-License-Identifier: BSD-3-Clause */
/* Both sides draw the same lengths, so each knows what the other has sent. */
#include "stream.h"

#define LARGEST (512 * KIB)

static uint8_t *source, *inbox, *copy;
static weft_remote remote;
static uint64_t chance;

void stream_begin(void)
{
    source = scratch(LARGEST);
    inbox = scratch(LARGEST);
    copy = scratch(LARGEST);
    chance = test_seed();
    weft_remote own = area_new(LARGEST, ALLOW_ALL, NULL).remote;
    peer_send(me.peer, &own, sizeof(own));
    peer_receive(me.peer, &remote, sizeof(remote));
}

size_t stream_round(void (*meanwhile)(void))
{
    size_t length = 1 + random_below(&chance, LARGEST >> random_below(&chance, 12));
    pattern_fill(source, length, chance + me.is_client);
    assert_ok(weft_recv(me.conn, inbox, LARGEST, 0));
    assert_ok(weft_send(me.conn, source, length, 0, WEFT_SILENT));
    assert_ok(weft_write(me.conn, source, length, remote, 0, WEFT_SILENT));
    assert_ok(weft_read(me.conn, copy, length, remote, 0, 0));
    if (meanwhile)
        meanwhile();
    for (int i = 0; i < 2; i++) {
        weft_event event = next_event(me.queue);
        bool is_own = event.type == WEFT_READ;
        check_event(event, is_own ? WEFT_READ : WEFT_RECV, WEFT_OK, HERE);
        assert_int_equal(event.length, length);
        assert_pattern(event.data, length, chance + (is_own ? me.is_client : !me.is_client));
    }
    return 3 * length;
}
