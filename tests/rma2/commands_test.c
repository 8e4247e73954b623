/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts, gets and locks between processes. */
#include "fixture.h"

#include <pthread.h>
#include <stdlib.h>

static const uint32_t sizes[] = { 1, 7, 8, 232, 233, 4096, 100001, LARGEST };

static void notified_target(struct peer *test, void *arg)
{
    struct side side = side_join(test, LARGEST + PAGE);

    (void)arg;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        expect_transfer(&side, COMPLETER, RMA2_BT_PUT, side.nla + 3, sizes[i]);
        assert_pattern(side.memory + 3, sizes[i], i);
        assert_filled(side.memory, 3, 0);
        assert_filled(side.memory + 3 + sizes[i], 64, 0);
        expect_transfer(&side, RESPONDER, RMA2_BT_GET, side.nla + 3, sizes[i]);
        peer_tell(test, "checked");
    }
    side_close(&side);
}

static void puts_and_gets_move_bytes_and_notify_both_sides(void)
{
    struct peer *peer = peer_start(notified_target, NULL);
    struct side side = side_join(peer, LARGEST + PAGE);

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint32_t size = sizes[i];

        pattern_fill(side.memory + 1, size, i);
        assert_ok(rma2_post_put_bt(side.port, side.handle, side.region, 1, size, side.remote + 3,
                                   ALL, 0));
        expect_transfer(&side, REQUESTER, RMA2_BT_PUT, side.nla + 1, size);
        assert_ok(rma2_post_get_bt(side.port, side.handle, side.region, 9, size, side.remote + 3,
                                   ALL, 0));
        expect_transfer(&side, REQUESTER, RMA2_BT_GET, side.nla + 9, size);
        expect_transfer(&side, COMPLETER, RMA2_GET_BT_RSP, side.nla + 9, size);
        assert_pattern(side.memory + 9, size, i);
        peer_await(peer, "checked");
    }
    peer_finish(peer);
    side_close(&side);
}

static void every_form_of_put_and_get_works(void)
{
    struct side side = side_open(PAGE);
    RMA2_Port port = side.port;
    RMA2_Handle self = side.handle;
    RMA2_NLA nla = side.nla;

    pattern_fill(side.memory, 16, 1);
    assert_ok(rma2_post_put_qw(port, self, side.region, 0, 16, nla + 16, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_QW_PUT, nla + 16, 16);
    assert_ok(rma2_post_put_qw_direct(port, self, nla, 16, nla + 32, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_QW_PUT, nla + 32, 16);
    assert_ok(rma2_post_put_bt_direct(port, self, nla, 16, nla + 48, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_BT_PUT, nla + 48, 16);
    assert_ok(rma2_post_get_qw(port, self, side.region, 64, 16, nla, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_GET_QW_RSP, nla + 64, 16);
    assert_ok(rma2_post_get_qw_direct(port, self, nla + 80, 16, nla, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_GET_QW_RSP, nla + 80, 16);
    assert_ok(rma2_post_get_bt_direct(port, self, nla + 96, 16, nla, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_GET_BT_RSP, nla + 96, 16);
    for (size_t offset = 0; offset <= 96; offset += 16)
        assert_pattern(side.memory + offset, 16, 1);
    side_close(&side);
}

static void an_immediate_put_writes_only_its_bytes(void)
{
    struct side side = side_open(PAGE);

    memset(side.memory, 0xff, PAGE);
    for (uint32_t size = 1; size <= 8; size++) {
        assert_ok(rma2_post_immediate_put(side.port, side.handle, size, 0x3837363534333231,
                                          side.nla + 1, COMPLETER, 0));
        expect_transfer(&side, COMPLETER, RMA2_IMMEDIATE_PUT, side.nla + 1, size);
        assert_memory_equal(side.memory + 1, "12345678", size);
        assert_int_equal(side.memory[0], 0xff);
        assert_filled(side.memory + 1 + size, 8, 0xff);
    }
    side_close(&side);
}

static void descriptors_can_be_posted_repeatedly(void)
{
    struct side side = side_open(PAGE);
    RMA2_Descriptor commands[5];

    assert_ok(rma2_desc_set_immediate_put(&commands[0], side.handle, NONE, 0, 1, side.nla, 'x'));
    assert_ok(rma2_desc_set_put_get(&commands[1], side.handle, RMA2_BT_GET, 1, COMPLETER, 0,
                                    side.nla, side.nla + 1));
    assert_ok(rma2_desc_set_put_get(&commands[2], side.handle, RMA2_BT_PUT, 2, COMPLETER, 0,
                                    side.nla, side.nla + 2));
    assert_ok(rma2_desc_set_noti_put(&commands[3], side.handle, COMPLETER, 0, 1, 2));
    assert_ok(rma2_desc_set_lock(&commands[4], side.handle, COMPLETER, 0, 0, 1, 100, 3));
    const RMA2_Command reported[] = { RMA2_GET_BT_RSP, RMA2_BT_PUT, RMA2_NOTIFICATION_PUT,
                                      RMA2_LOCK_RSP };
    RMA2_Notification last;
    for (int round = 0; round < 2; round++) {
        assert_ok(rma2_post_descriptor(side.port, side.handle, &commands[0]));
        for (size_t i = 0; i < COUNT_OF(reported); i++) {
            assert_ok(rma2_post_descriptor(side.port, side.handle, &commands[i + 1]));
            last = expect_notification(&side, COMPLETER, reported[i], 0);
        }
    }
    assert_string_equal((char *)side.memory, "xxxx");
    assert_int_equal(rma2_noti_get_lock_value(&last), 6);
    side_close(&side);
}

/*
 * A ping-pong in which the receiver makes no call: it spins on the last word of each put. The first
 * half of the region is the inbox, and the second half the outbox.
 */
static void exchange_by_spinning(struct peer *peer, bool first)
{
    const uint32_t half = 256 * KIB;
    struct side side = side_join(peer, 2 * half);
    uint64_t chance = test_seed();

    for (uint64_t turn = 1; turn <= 60; turn++) {
        uint32_t size = 8 + (uint32_t)random_below(&chance, turn % 4 < 2 ? 200 : half - 8);

        if (turn % 2 == first) {
            pattern_fill(side.memory + 2 * half - size, size - 8, turn);
            memcpy(side.memory + 2 * half - 8, &turn, 8);
            assert_ok(rma2_post_put_bt(side.port, side.handle, side.region, 2 * half - size, size,
                                       side.remote + half - size, NONE, 0));
        } else {
            WAIT_UNTIL(peek_word(side.memory + half - 8) == turn);
            assert_pattern(side.memory + half - size, size - 8, turn);
        }
    }
    side_close(&side);
}

static void spinning_peer(struct peer *test, void *arg)
{
    (void)arg;
    exchange_by_spinning(test, false);
}

static void a_target_can_spin_on_the_last_word(void)
{
    if (UNDER_TSAN)
        skip_because("TSan cannot see the order that spinning on memory gives");
    struct peer *peer = peer_start(spinning_peer, NULL);

    exchange_by_spinning(peer, true);
    peer_finish(peer);
}

static void *watch_for_torn_word(void *memory)
{
    const uint64_t ones = UINT64_MAX >> 8;

    for (uint64_t word = 0; word != UINT64_MAX;) {
        word = peek_word(memory);
        assert_true(word == 0 || word == ones || word == UINT64_MAX);
    }
    return NULL;
}

static void a_put_within_one_word_lands_at_once(void)
{
    struct side side = side_open(PAGE);
    pthread_t watcher;

    assert_int_equal(pthread_create(&watcher, NULL, watch_for_torn_word, side.memory), 0);
    for (int i = 0; i < 10000; i++)
        assert_ok(rma2_post_immediate_put(side.port, side.handle, 7, i % 2 ? 0 : UINT64_MAX,
                                          side.nla, NONE, 0));
    assert_ok(
        rma2_post_immediate_put(side.port, side.handle, 8, UINT64_MAX, side.nla, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_IMMEDIATE_PUT, side.nla, 8);
    pthread_join(watcher, NULL);
    side_close(&side);
}

static void passive_target(struct peer *test, void *arg)
{
    struct side side = side_join(test, *(size_t *)arg);

    peer_await(test, "done");
    side_close(&side);
}

static struct side join_passive_target(struct peer **peer, size_t size)
{
    *peer = peer_start(passive_target, &size);
    return side_join(*peer, size);
}

static void leave_passive_target(struct peer *peer, struct side *side)
{
    peer_tell(peer, "done");
    peer_finish(peer);
    side_close(side);
}

static void expect_lock(struct side *side, int32_t compare, int32_t add, bool result, int32_t value)
{
    assert_ok(rma2_post_lock(side->port, side->handle, 0, 16383, compare, add, ALL, 0));
    RMA2_Notification seen = expect_notification(side, REQUESTER, RMA2_LOCK_REQ, 0);
    assert_int_equal(rma2_noti_get_lock_result(&seen), 0);
    assert_int_equal(rma2_noti_get_lock_value(&seen), (uint32_t)compare);
    seen = expect_notification(side, COMPLETER, RMA2_LOCK_RSP, 0);
    assert_int_equal(rma2_noti_get_lock_number(&seen), 16383);
    assert_int_equal(rma2_noti_get_lock_result(&seen), result);
    assert_int_equal(rma2_noti_get_lock_value(&seen), (uint32_t)value);
}

static void a_lock_adds_only_up_to_its_signed_bound(void)
{
    struct peer *peer;
    struct side side = join_passive_target(&peer, PAGE);

    expect_lock(&side, 0, 5, true, 5);
    expect_lock(&side, 4, 5, false, 5);
    expect_lock(&side, 5, -7, true, -2);
    expect_lock(&side, -3, 1, false, -2);
    expect_lock(&side, 0, 1, true, -1);
    leave_passive_target(peer, &side);
}

static void a_lock_keeps_a_later_put_behind_an_earlier_get(void)
{
    struct peer *peer;
    struct side side = join_passive_target(&peer, LARGEST);

    assert_ok(
        rma2_post_get_bt(side.port, side.handle, side.region, 0, LARGEST, side.remote, NONE, 0));
    assert_ok(rma2_post_lock(side.port, side.handle, 1, 0, 0, 1, NONE, 0));
    assert_ok(rma2_post_immediate_put(side.port, side.handle, 1, 9, side.remote + LARGEST - 1,
                                      REQUESTER, 0));
    expect_notification(&side, REQUESTER, RMA2_IMMEDIATE_PUT, 0);
    assert_int_equal(side.memory[LARGEST - 1], 0);
    leave_passive_target(peer, &side);
}

enum { STREAM_LENGTH = 3000 };

static void *post_increments(void *argument)
{
    struct side *side = argument;

    for (int i = 0; i < STREAM_LENGTH; i++)
        assert_ok(rma2_post_lock(side->port, side->handle, 0, 7, INT32_MAX, 1, COMPLETER, 0));
    return NULL;
}

static void threads_can_post_far_more_than_the_window(void)
{
    struct side side = side_open(PAGE);
    pthread_t threads[2];

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, post_increments, &side), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t count = 1; count <= COUNT_OF(threads) * STREAM_LENGTH; count++) {
        RMA2_Notification seen = expect_notification(&side, COMPLETER, RMA2_LOCK_RSP, 0);
        assert_int_equal(rma2_noti_get_lock_value(&seen), count);
    }
    side_close(&side);
}

static void put_and_exit(struct peer *test, void *unregister)
{
    struct side side = side_join(test, LARGEST);

    pattern_fill(side.memory, LARGEST, 5);
    assert_ok(rma2_post_put_qw(side.port, side.handle, side.region, 0, LARGEST, side.remote,
                               COMPLETER, 0));
    if (unregister) {
        assert_ok(rma2_unregister(side.port, side.region));
        memset(side.memory, 0, LARGEST);
    }
    side_close(&side);
}

static void receive_last_put(bool unregister)
{
    struct peer *peer = peer_start(put_and_exit, unregister ? &unregister : NULL);
    struct side side = side_join(peer, LARGEST);

    peer_finish(peer);
    expect_transfer(&side, COMPLETER, RMA2_QW_PUT, side.nla, LARGEST);
    assert_pattern(side.memory, LARGEST, 5);
    side_close(&side);
}

static void closing_delivers_what_was_posted(void)
{
    receive_last_put(false);
}

static void unregistering_waits_for_a_put_in_flight(void)
{
    receive_last_put(true);
}

static void exchange_across_the_cable(struct peer *peer, bool near)
{
    network_isolate();
    network_join(peer, near);
    setenv("WEFT_INTERFACE", "cable", true);
    unsetenv("WEFT_TRANSPORT");
    struct side side = side_join(peer, PAGE);

    assert_int_equal(rma2_get_nodeid(side.port), near ? 0x0201 : 0x0202);
    assert_ok(rma2_post_immediate_put(side.port, side.handle, 1, near ? 'n' : 'f', side.remote,
                                      COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_IMMEDIATE_PUT, side.nla, 1);
    assert_int_equal(side.memory[0], near ? 'f' : 'n');
    peer_meet(peer, "received");
    side_close(&side);
}

static void far_node(struct peer *test, void *arg)
{
    (void)arg;
    exchange_across_the_cable(test, false);
}

static void node_ids_reach_other_hosts(void)
{
    struct peer *peer = peer_start(far_node, NULL);

    exchange_across_the_cable(peer, true);
    peer_finish(peer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(puts_and_gets_move_bytes_and_notify_both_sides),
        ISOLATED_TEST(every_form_of_put_and_get_works),
        ISOLATED_TEST(an_immediate_put_writes_only_its_bytes),
        ISOLATED_TEST(descriptors_can_be_posted_repeatedly),
        ISOLATED_TEST(a_target_can_spin_on_the_last_word),
        ISOLATED_TEST(a_put_within_one_word_lands_at_once),
        ISOLATED_TEST(a_lock_adds_only_up_to_its_signed_bound),
        ISOLATED_TEST(a_lock_keeps_a_later_put_behind_an_earlier_get),
        ISOLATED_TEST(threads_can_post_far_more_than_the_window),
        ISOLATED_TEST(closing_delivers_what_was_posted),
        ISOLATED_TEST(unregistering_waits_for_a_put_in_flight),
        ISOLATED_TEST(node_ids_reach_other_hosts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
