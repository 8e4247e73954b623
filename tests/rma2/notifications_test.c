/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking, matching and describing notifications. */
#include "fixture.h"

static void the_oldest_notification_stays_until_it_is_freed(void)
{
    struct side side = side_open(PAGE);
    RMA2_Notification *first, *again, copy;

    assert_error(rma2_noti_probe(side.port, &first), RMA2_NO_NOTI);
    assert_null(first);
    assert_ok(rma2_post_notification(side.port, side.handle, 0, UINT64_MAX, COMPLETER, 0));
    assert_ok(rma2_noti_get_block(side.port, &first));
    for (unsigned i = 1; i < 2000; i++)
        assert_ok(rma2_post_notification(side.port, side.handle, (RMA2_Class)i, UINT64_MAX - i,
                                         COMPLETER, RMA2_CMD_NTR));
    assert_int_equal(rma2_noti_get_notiput_payload(first), UINT64_MAX);
    assert_int_equal(rma2_noti_get_mode(first), RMA2_NOTI_TE);
    assert_ok(rma2_noti_probe(side.port, &again));
    assert_ptr_equal(again, first);
    assert_error(rma2_noti_free(side.port, &copy), RMA2_ERR_INV_VALUE);
    assert_ok(rma2_noti_free(side.port, first));
    assert_error(rma2_noti_free(side.port, first), RMA2_ERR_INV_VALUE);
    for (unsigned i = 1; i < 2000; i++) {
        copy = expect_notification(&side, COMPLETER, RMA2_NOTIFICATION_PUT, 0);
        assert_int_equal(rma2_noti_get_notiput_class(&copy), (RMA2_Class)i);
        assert_int_equal(rma2_noti_get_notiput_payload(&copy), UINT64_MAX - i);
        assert_int_equal(rma2_noti_get_mode(&copy), RMA2_NOTI_TE | RMA2_NOTI_NTR);
    }
    side_close(&side);
}

static void a_command_gives_exactly_the_notifications_it_asks_for(void)
{
    struct side side = side_open(PAGE);

    for (RMA2_Notification_Spec spec = NONE; spec <= ALL; spec++) {
        assert_ok(
            rma2_post_put_bt(side.port, side.handle, side.region, 0, 8, side.nla + 8, spec, 0));
        if (spec & COMPLETER)
            expect_transfer(&side, COMPLETER, RMA2_BT_PUT, side.nla + 8, 8);
        if (spec & REQUESTER)
            expect_transfer(&side, REQUESTER, RMA2_BT_PUT, side.nla, 8);
        expect_no_notification(&side);

        assert_ok(rma2_post_lock(side.port, side.handle, 0, 0, 0, 0, spec, 0));
        if (spec & REQUESTER)
            expect_notification(&side, REQUESTER, RMA2_LOCK_REQ, 0);
        if (spec & RESPONDER)
            expect_notification(&side, RESPONDER, RMA2_LOCK_REQ, 0);
        if (spec & COMPLETER)
            expect_notification(&side, COMPLETER, RMA2_LOCK_RSP, 0);
        expect_no_notification(&side);
    }
    side_close(&side);
}

static void late_notifier(struct peer *test, void *arg)
{
    struct side side = side_join(test, PAGE);

    (void)arg;
    expect_no_notification(&side);
    peer_meet(test, "connected");
    sleep_us(10 * QUIET_US);
    assert_ok(rma2_post_notification(side.port, side.handle, 1, 2, COMPLETER, 0));
    side_close(&side);
}

static void blocking_sleeps_until_a_notification_comes(void)
{
    struct peer *peer = peer_start(late_notifier, NULL);
    struct side side = side_join(peer, PAGE);
    RMA2_Notification *oldest;

    peer_meet(peer, "connected");
    int64_t before = cpu_time_us();
    assert_ok(rma2_noti_get_block(side.port, &oldest));
    assert_in_range(cpu_time_us() - before, 0, 5 * QUIET_US);
    assert_int_equal(rma2_noti_get_notiput_payload(oldest), 2);
    peer_finish(peer);
    side_close(&side);
}

static void puts_and_gets_match_by_each_field(void)
{
    struct side side = side_open(PAGE);
    RMA2_Nodeid node = rma2_get_nodeid(side.port);
    RMA2_VPID vpid = rma2_get_vpid(side.port);
    RMA2_Port port = side.port;
    RMA2_NLA nla = side.nla;
    const int last = (int)RMA2_MATCH_LAST_NLA_FLAG;
    RMA2_Notification *oldest;

    assert_error(rma2_noti_match(port, RMA2_ANY, node, vpid, ALL, nla, 0, &oldest), RMA2_NO_NOTI);
    assert_ok(rma2_post_put_bt(port, side.handle, side.region, 64, 8, nla, COMPLETER, 0));
    assert_ok(rma2_noti_match_block(port, RMA2_BT_PUT, node, vpid, COMPLETER, nla, 0, &oldest));
    assert_ok(rma2_noti_match(port, RMA2_PUTS, node, vpid, COMPLETER, nla + 8, last, &oldest));
    assert_ok(rma2_noti_match(port, RMA2_ANY, RMA2_NODEID_ANY, RMA2_VPID_ANY, ALL, RMA2_ANY_NLA, 0,
                              &oldest));
    const RMA2_ERROR mismatches[] = {
        rma2_noti_match(port, RMA2_QW_PUT, node, vpid, ALL, nla, 0, &oldest),
        rma2_noti_match(port, RMA2_GETS, node, vpid, ALL, nla, 0, &oldest),
        rma2_noti_match(port, RMA2_ANY, node + 1, vpid, ALL, nla, 0, &oldest),
        rma2_noti_match(port, RMA2_ANY, node, vpid ^ 0x100, ALL, nla, 0, &oldest),
        rma2_noti_match(port, RMA2_ANY, node, vpid, REQUESTER, nla, 0, &oldest),
        rma2_noti_match(port, RMA2_ANY, node, vpid, ALL, nla, last, &oldest),
        rma2_noti_noti_match(port, RMA2_CLASS_ANY, node, vpid, &oldest),
        rma2_noti_lock_match(port, RMA2_LOCK_ANY, node, vpid, &oldest),
    };
    for (size_t i = 0; i < COUNT_OF(mismatches); i++)
        assert_error(mismatches[i], RMA2_ERR_NO_MATCH);
    assert_ok(rma2_noti_free(port, oldest));

    assert_ok(rma2_post_get_bt(port, side.handle, side.region, 0, 8, nla + 64, COMPLETER, 0));
    assert_ok(
        rma2_noti_match(port, RMA2_GETS, node, vpid, ALL, nla, (int)RMA2_BLOCK_FLAG, &oldest));
    assert_error(rma2_noti_match(port, RMA2_PUTS, node, vpid, ALL, nla, 0, &oldest),
                 RMA2_ERR_NO_MATCH);
    side_close(&side);
}

static void notification_puts_and_locks_match_by_their_numbers(void)
{
    struct side side = side_open(PAGE);
    RMA2_Nodeid node = rma2_get_nodeid(side.port);
    RMA2_VPID vpid = rma2_get_vpid(side.port);
    RMA2_Notification *oldest;

    assert_ok(rma2_post_notification(side.port, side.handle, 7, 0, COMPLETER, 0));
    assert_ok(rma2_noti_noti_match_block(side.port, 7, node, vpid, &oldest));
    assert_ok(rma2_noti_noti_match(side.port, RMA2_CLASS_ANY, node, vpid, &oldest));
    assert_error(rma2_noti_noti_match(side.port, 8, node, vpid, &oldest), RMA2_ERR_NO_MATCH);
    assert_ok(rma2_noti_free(side.port, oldest));

    assert_ok(rma2_post_lock(side.port, side.handle, 0, 7, 0, 1, RESPONDER, 0));
    assert_ok(rma2_noti_lock_match_block(side.port, 7, node, vpid, &oldest));
    assert_ok(rma2_noti_lock_match(side.port, RMA2_LOCK_ANY, node, vpid, &oldest));
    assert_error(rma2_noti_lock_match(side.port, 8, node, vpid, &oldest), RMA2_ERR_NO_MATCH);
    side_close(&side);
}

static void dumps_name_the_operands(void)
{
    struct side side = side_open(PAGE);
    char text[200];

    assert_ok(rma2_post_notification(side.port, side.handle, 7, 0xabc, COMPLETER, 0));
    RMA2_Notification seen = expect_notification(&side, COMPLETER, RMA2_NOTIFICATION_PUT, 0);
    rma2_noti_sdump(&seen, text, sizeof text);
    assert_contains(text, "class 7, payload 0xabc");
    rma2_noti_sdump(&seen, text, 10);
    assert_string_equal(text, "completer");

    assert_ok(rma2_post_lock(side.port, side.handle, 0, 3, 0, -4, COMPLETER, 0));
    seen = expect_notification(&side, COMPLETER, RMA2_LOCK_RSP, 0);
    stderr_capture();
    rma2_noti_fdump(&seen, stderr);
    assert_contains(stderr_restore(), "lock 3, value -4, result 1");

    assert_ok(rma2_post_immediate_put(side.port, side.handle, 5, 0, side.nla, COMPLETER, 0));
    seen = expect_notification(&side, COMPLETER, RMA2_IMMEDIATE_PUT, 0);
    int output = memory_file(), saved = dup(STDOUT_FILENO);
    dup2(output, STDOUT_FILENO);
    rma2_noti_dump(&seen);
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    assert_contains(file_text(output), "5 bytes at 0x");
    side_close(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(the_oldest_notification_stays_until_it_is_freed),
        ISOLATED_TEST(a_command_gives_exactly_the_notifications_it_asks_for),
        ISOLATED_TEST(blocking_sleeps_until_a_notification_comes),
        ISOLATED_TEST(puts_and_gets_match_by_each_field),
        ISOLATED_TEST(notification_puts_and_locks_match_by_their_numbers),
        ISOLATED_TEST(dumps_name_the_operands),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
