/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shm reader polls a word that held payload one lap earlier. These payloads are made of the marks
 * that it will be looking for, as docs/protocol.md describes them.
 */
#include "fixture.h"

enum {
    RING_BYTES = 576 * KIB,
    TAG_SHIFT = 18,
    LAPS = 40,
    BATCH = 8, /* after each, the reader polls a word that the writer has not reached */
    LONGEST = 40 * KIB,
    RUN_OVERHEAD = 44, /* on average: the mark, the header, and half a line */
};

static size_t choose_length(uint64_t *chance)
{
    static const size_t limits[] = { 52, 200, 200, 4 * KIB, 4 * KIB, 16 * KIB, LONGEST };
    return random_below(chance, limits[random_below(chance, COUNT_OF(limits))] + 1);
}

/*
 * A payload ends where a line does, so the words are laid from its end. `position` is an estimate,
 * so their tags are those of the laps around the next.
 */
static void fill_with_marks(uint8_t *payload, size_t length, size_t position, uint64_t *chance)
{
    static const uint32_t chunk_lengths[] = { 0, 8, 60, 4 * KIB };
    for (size_t end = length; end >= sizeof(uint32_t); end -= sizeof(uint32_t)) {
        size_t dice = random_below(chance, 4 * COUNT_OF(chunk_lengths));
        uint32_t tag = (uint32_t)(1 + position / RING_BYTES + dice % 4);
        uint32_t mark = tag << TAG_SHIFT | chunk_lengths[dice / 4];
        memcpy(payload + end - sizeof(mark), &mark, sizeof(mark));
    }
}

static void payloads_that_look_like_marks_arrive_as_they_are(void)
{
    uint8_t *payload = scratch(LONGEST), *room = scratch(LONGEST);
    uint64_t chance = test_seed();
    for (size_t position = 0, count = 1; position < (size_t)LAPS * RING_BYTES; count++) {
        size_t length = choose_length(&chance);
        fill_with_marks(payload, length, position, &chance);
        position += length + RUN_OVERHEAD;
        if (me.is_client) {
            assert_ok(weft_send(me.conn, payload, length, 0, count % BATCH ? 0 : WEFT_DELIVERED));
            expect(WEFT_SEND, WEFT_OK);
        } else {
            assert_ok(weft_recv(me.conn, room, LONGEST, 0));
            assert_int_equal(expect(WEFT_RECV, WEFT_OK).length, length);
            assert_true(memcmp(room, payload, length) == 0);
        }
    }
    exchange_messages(me.conn);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(payloads_that_look_like_marks_arrive_as_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
