/* SPDX-License-Identifier: BSD-3-Clause */
/* A transfer that ends in a flag, and a target that spins on it without any call. */
#include "fixture.h"

/* Where the flag's 8-byte word begins. The flag is its first `width` bytes. */
static size_t word_offset(struct flagged transfer)
{
    return (transfer.length + 7) / 8 * 8;
}

static void post_cut(weft_op op, uint8_t *data, size_t length, size_t cut)
{
    weft_buffer buffers[] = { { data, length - cut }, { data + length - cut, cut } };
    op.buffers = buffers;
    op.count = cut ? 2 : 1;
    assert_int_equal(weft_post(me.conn, &op, 1), 1);
}

static void watch(const uint8_t *data, struct flagged transfer)
{
    const uint8_t *flag = data + transfer.length - transfer.width;
    int64_t deadline = now_us() + PATIENCE_US;
    uint64_t seen = 0;
    for (unsigned spins = 1; !(seen = peek_word(flag)); spins++)
        assert_true(spins % 4096 != 0 || now_us() < deadline);
    /* A copy may store either end last. */
    uint8_t first = peek_byte(data);
    for (size_t back = 1; back <= transfer.length; back += back < 512 ? 1 : transfer.length / 16)
        assert_int_equal(peek_byte(data + transfer.length - back), UINT8_MAX);
    assert_int_equal(first, UINT8_MAX);
    assert_int_equal(seen, UINT64_MAX >> (64 - 8 * transfer.width));
}

void spin_on_flag(const struct area *area, struct flagged transfer)
{
    size_t length = transfer.length;
    size_t offset = word_offset(transfer) + transfer.width - length;
    if (me.is_client) {
        uint8_t *data = memset(zeroes_new(length), UINT8_MAX, length);
        await("spinning");
        post_cut((weft_op){ .type = transfer.type, .remote = at(area->remote, offset) }, data,
                 length, transfer.source_cut);
        await("seen");
        expect((int)transfer.type, WEFT_OK);
        free(data);
        return;
    }
    memset(area->data, 0, word_offset(transfer) + sizeof(uint64_t));
    if (transfer.type == WEFT_SEND)
        post_cut((weft_op){ .type = WEFT_RECV }, area->data + offset, length, transfer.receive_cut);
    tell("spinning");
    watch(area->data + offset, transfer);
    tell("seen");
    if (transfer.type == WEFT_SEND)
        expect(WEFT_RECV, WEFT_OK);
}
