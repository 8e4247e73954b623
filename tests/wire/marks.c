/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shm reader polls a word that held payload one lap earlier. This test fills payloads with values
 * that look like the marks of the next lap, in the format of docs/protocol.md.
 */
#include "fixture.h"

enum {
    RING_BYTES = 576 * KIB,
    TAG_SHIFT = 18,
    LAPS = 40,
    BATCH = 8, /* after each batch, the reader polls a word that the writer has not reached */
    LONGEST = 40 * KIB,
    ENTRY_OVERHEAD = 44, /* on average: the mark, the header, and half a line */
};

static size_t choose_length(uint64_t *random_state)
{
    static const size_t limits[] = { 52, 200, 200, 4 * KIB, 4 * KIB, 16 * KIB, LONGEST };
    return random_below(random_state, limits[random_below(random_state, COUNT_OF(limits))] + 1);
}

/*
 * A payload ends at the end of a cache line, so the words are placed from its end backwards.
 * `position` is only an estimate, so the tags cover the next lap and its neighbours.
 */
static void fill_with_marks(uint8_t *payload, size_t length, size_t position,
                            uint64_t *random_state)
{
    static const uint32_t chunk_lengths[] = { 0, 8, 60, 4 * KIB };
    for (size_t end = length; end >= sizeof(uint32_t); end -= sizeof(uint32_t)) {
        size_t dice = random_below(random_state, 4 * COUNT_OF(chunk_lengths));
        uint32_t tag = (uint32_t)(1 + position / RING_BYTES + dice % 4);
        uint32_t mark = tag << TAG_SHIFT | chunk_lengths[dice / 4];
        memcpy(payload + end - sizeof(mark), &mark, sizeof(mark));
    }
}

static void payloads_that_look_like_marks_arrive_as_they_are(void)
{
    uint8_t *payload = scratch(LONGEST), *room = scratch(LONGEST);
    uint64_t random_state = test_seed();
    for (size_t position = 0, count = 1; position < (size_t)LAPS * RING_BYTES; count++) {
        size_t length = choose_length(&random_state);
        fill_with_marks(payload, length, position, &random_state);
        position += length + ENTRY_OVERHEAD;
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
