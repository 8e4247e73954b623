/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 2: the last aligned word of a write or a message lands last and whole. */
#include "fixture.h"

/* Some end just past a frame or a step of a direct copy, which cuts their last word. */
static const size_t lengths[] = { 12, 31, 200, 4097, 16 * KIB + 1, 64 * KIB + 1, MIB + 1 };

static void try_every_flag(uint32_t type, bool cuts_source, bool cuts_receive)
{
    struct area area = share(2 * MIB, ALLOW_ALL);
    uint64_t before = conn_info(me.conn).direct;
    size_t count = 0;
    for (size_t width = 1; width <= 8; width *= 2)
        for (size_t i = 0; i < COUNT_OF(lengths); i++, count++)
            spin_on_flag(&area, (struct flagged){ type, lengths[i], width,
                                                  .source_cut = cuts_source ? (width + 1) / 2 : 0,
                                                  .receive_cut = cuts_receive ? width : 0 });
    bool is_direct = me.is_client && type == WEFT_WRITE && expects_direct_access();
    assert_int_equal(conn_info(me.conn).direct - before, is_direct ? count : 0);
}

static void a_write_ends_in_a_flag(void)
{
    try_every_flag(WEFT_WRITE, false, false);
}

static void a_write_gathers_its_flag_from_two_buffers(void)
{
    try_every_flag(WEFT_WRITE, true, false);
}

static void a_message_ends_in_a_flag(void)
{
    try_every_flag(WEFT_SEND, false, false);
}

static void a_gathered_message_is_scattered_with_its_flag_apart(void)
{
    try_every_flag(WEFT_SEND, true, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(a_write_ends_in_a_flag),
        REGION_TESTS(a_write_gathers_its_flag_from_two_buffers),
        CONNECTED_TEST(a_message_ends_in_a_flag),
        CONNECTED_TEST(a_gathered_message_is_scattered_with_its_flag_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
