/* SPDX-License-Identifier: BSD-3-Clause */
/* What the verbs transport must get right by itself: queue accounting, limits and silence. */
#include "fixture.h"

#include <sys/mman.h>
#include <sys/syscall.h>

/* Soft-RoCE would take an overrun, so the transport fails one itself, and that would show here. */
static void post_silently(uint32_t depth, uint32_t type, uint64_t count)
{
    weft_conn *conn = establish(OPTIONS(conn, .depth = depth));
    struct area area = share(8, ALLOW_ALL);
    if (me.is_client) {
        uint64_t *old = (uint64_t *)scratch(8);
        for (uint64_t i = 1; i <= count; i++) {
            weft_op op = { .type = type, .flags = WEFT_SILENT, .remote = area.remote };
            weft_buffer buffer = { old, 8 };
            int result;
            op.operand = type == WEFT_FETCH_ADD ? 1 : i;
            op.buffers = &buffer;
            op.count = type == WEFT_FETCH_ADD;
            WAIT_UNTIL((result = weft_post(conn, &op, 1)) != WEFT_E_AGAIN);
            assert_status(result, 1);
        }
        assert_ok(weft_disconnect(conn));
    }
    expect(WEFT_CLOSED, WEFT_OK);
    if (me.is_client)
        assert_int_equal(conn_info(conn).operations, count);
    else
        assert_int_equal(peek_word(area.data), count);
}

static void thousands_of_silent_operations_never_overrun_the_send_queue(void)
{
    post_silently(0, WEFT_ATOMIC_WRITE, 5000);
    post_silently(0, WEFT_FETCH_ADD, 1000);
}

/* The send queue has 128 slots, of which one is kept for a marker. */
static void silent_operations_free_their_places_at_any_depth(void)
{
    static const uint32_t depths[] = { 1, 2, 3, 127, 128, 129 };
    for (size_t i = 0; i < COUNT_OF(depths); i++)
        post_silently(depths[i], WEFT_ATOMIC_WRITE, 3 * depths[i] + 20);
}

/* Behind a message that waits, no slot is freed until the whole batch has been posted. */
static void a_batch_longer_than_the_send_queue_waits_its_turn(void)
{
    enum { COUNT = 1000 };
    struct area area = share(8, ALLOW_ALL);
    if (!me.is_client) {
        await("posted");
        assert_int_equal(peek_word(area.data), 0);
        POST(me.conn, .type = WEFT_RECV);
        expect(WEFT_RECV, WEFT_OK);
        await("done");
        assert_int_equal(peek_word(area.data), COUNT - 1);
        return;
    }
    weft_op *ops = (weft_op *)scratch(COUNT * sizeof(*ops));
    for (uint64_t i = 0; i < COUNT; i++)
        ops[i] = (weft_op){ .type = i == 0 ? WEFT_SEND : WEFT_ATOMIC_WRITE,
                            .flags = i < COUNT - 1 ? WEFT_SILENT : 0,
                            .remote = area.remote,
                            .operand = i };
    assert_status(weft_post(me.conn, ops, COUNT), COUNT);
    tell("posted");
    expect(WEFT_ATOMIC_WRITE, WEFT_OK);
    tell("done");
}

static void a_message_of_2_gib_is_refused_after_those_before_it(void)
{
    struct area area = share(8, ALLOW_ALL);
    if (!me.is_client) {
        expect(WEFT_CLOSED, WEFT_OK);
        assert_string_equal((char *)area.data, "before");
        return;
    }
    void *data = mmap(NULL, 2 * GIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(data, MAP_FAILED);
    assert_ok(weft_write(me.conn, "before", 7, area.remote, 1, WEFT_SILENT));
    assert_ok(weft_send(me.conn, data, 2 * GIB, 2, 0));
    expect_op(WEFT_SEND, 2, WEFT_E_UNSUPPORTED);
    expect(WEFT_CLOSED, WEFT_E_UNSUPPORTED);
    weft_conn_info info = conn_info(me.conn);
    assert_contains(info.reason, "2 GiB");
}

/* With its channel to rdma_cm held open here, the peer can die without a word on the wire. */
static int hold_channel_of_peer(void)
{
    for (int fd = 0; fd < 64; fd++) {
        char path[64];
        char target[64] = "";
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", peer_pid(me.peer), fd);
        if (readlink(path, target, sizeof(target) - 1) < 0 || !strstr(target, "rdma_cm"))
            continue;
        int process = (int)syscall(SYS_pidfd_open, peer_pid(me.peer), 0);
        int held = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
        assert_return_code(held, errno);
        close(process);
        return held;
    }
    fail_at(HERE, "the peer has no channel to rdma_cm");
}

static void a_silent_adapter_is_reported_on_an_idle_connection(void)
{
    setenv("WEFT_PEER_TIMEOUT", "3", 1);
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    me.conn = establish(NULL);
    if (!me.is_parent)
        await_death();

    int held = hold_channel_of_peer();
    kill_peer();
    expect(WEFT_CLOSED, WEFT_E_PEER_SILENT);
    close(held);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(thousands_of_silent_operations_never_overrun_the_send_queue),
        PAIR_TEST(silent_operations_free_their_places_at_any_depth),
        CONNECTED_TEST(a_batch_longer_than_the_send_queue_waits_its_turn),
        CONNECTED_TEST(a_message_of_2_gib_is_refused_after_those_before_it),
        ISOLATED_TEST(a_silent_adapter_is_reported_on_an_idle_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
