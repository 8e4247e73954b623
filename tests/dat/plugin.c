/* SPDX-License-Identifier: BSD-3-Clause */
/* The provider behind the stock libdat2, which this program is built against. */
#include "side.h"

static void a_message_arrives(void)
{
    struct side client, server;

    pair_start(&client, &server);
    pattern_fill(client.memory.bytes, KIB, 1);
    assert_ok(post_recv(&server, 0, KIB, 1));
    assert_ok(post_send(&client, 0, KIB, 2, SUPPRESS));
    expect_done(server.received, 1, DAT_DTO_SUCCESS);
    assert_pattern(server.memory.bytes, KIB, 1);
    pair_close(&client, &server);
}

static void queries_give_the_registrys_number_for_the_adapter(void)
{
    struct side side;
    DAT_PZ_PARAM param;

    side_open(&side);
    assert_ok(dat_pz_query(side.pz, DAT_PZ_FIELD_ALL, &param));
    assert_ptr_equal(param.ia_handle, side.ia);
    assert_in_range(DAT_IA_HANDLE_TO_UL(side.ia), 1, 100);
    side_close(&side);
}

static void freed_handles_are_refused_after_the_last_close(void)
{
    for (int round = 0; round < 2; round++) {
        struct side side;
        side_open(&side);
        side_close(&side);
        assert_status(dat_ep_free(side.ep), DAT_INVALID_HANDLE);
    }
}

static void both_kinds_of_thread_safety_can_be_open_at_once(void)
{
    DAT_IA_HANDLE ias[2];
    DAT_PROVIDER_ATTR attr;

    for (DAT_BOOLEAN safe = DAT_FALSE; safe <= DAT_TRUE; safe++) {
        DAT_EVD_HANDLE async = NULL;
        assert_ok(dat_ia_openv((char[]){ "weft" }, 8, &async, &ias[safe], 2, 0, safe));
        assert_ok(dat_ia_query(ias[safe], NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
        assert_int_equal(attr.is_thread_safe, safe);
    }
    assert_ok(dat_ia_close(ias[DAT_FALSE], DAT_CLOSE_GRACEFUL_FLAG));
    assert_ok(dat_ia_close(ias[DAT_TRUE], DAT_CLOSE_GRACEFUL_FLAG));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_message_arrives),
        ISOLATED_TEST(queries_give_the_registrys_number_for_the_adapter),
        ISOLATED_TEST(freed_handles_are_refused_after_the_last_close),
        ISOLATED_TEST(both_kinds_of_thread_safety_can_be_open_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
