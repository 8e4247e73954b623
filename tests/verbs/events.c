/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion channels, shared receive queues, and asynchronous events. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

/* `receiver` has its CQ on the channel. */
static struct ibv_comp_channel *channel;
static struct end *sender, *receiver;

static struct end *new_notified_end(int entries)
{
    static int cq_context;
    if (!channel)
        assert_non_null(channel = ibv_create_comp_channel(the_context()));
    return END(.cq = ibv_create_cq(the_context(), entries, &cq_context, channel, 0));
}

static void make_pair(int entries)
{
    join(sender = END(0), receiver = new_notified_end(entries));
}

static void destroy_notified_end(struct end *end)
{
    destroy_qp(end);
    assert_ok(ibv_destroy_cq(end->cq));
}

static void destroy_pair(void)
{
    destroy_notified_end(receiver);
    assert_ok(ibv_destroy_comp_channel(channel));
}

/* On return, the receive has completed. */
static void send_with(unsigned flags)
{
    struct ibv_send_wr wr = request(sender, IBV_WR_SEND, 1, SGE(sender, 0, 8));
    wr.send_flags |= flags;
    post_receive(receiver, 2, 0, 8);
    post(sender, wr);
    expect(sender, 1, SUCCESS);
}

static struct ibv_cq *take_event(void)
{
    struct ibv_cq *cq;
    void *cq_context;
    assert_true(is_readable_within(channel->fd, PATIENCE_US));
    assert_ok(ibv_get_cq_event(channel, &cq, &cq_context));
    assert_ptr_equal(cq_context, cq->cq_context);
    return cq;
}

static void expect_event(struct end *end)
{
    assert_ptr_equal(take_event(), end->cq);
    ibv_ack_cq_events(end->cq, 1);
}

#define expect_no_event() assert_false(is_readable_within(channel->fd, QUIET_US))

/* ---- Channels ---- */

static void each_arming_gives_one_event_for_a_new_entry(void)
{
    make_pair(DEPTH);
    send_with(0);
    expect_no_event();
    assert_ok(ibv_req_notify_cq(receiver->cq, 0));
    assert_ok(ibv_req_notify_cq(receiver->cq, 0));
    expect_no_event();
    send_with(0);
    send_with(0);
    expect_event(receiver);
    expect_no_event();
    assert_int_equal(ibv_poll_cq(receiver->cq, 4, (struct ibv_wc[4]){ 0 }), 3);
    destroy_pair();
}

static void solicited_only_waits_for_a_mark_or_an_error(void)
{
    make_pair(DEPTH);
    assert_ok(ibv_req_notify_cq(receiver->cq, 1));
    send_with(0);
    post_op(receiver, IBV_WR_RDMA_WRITE, 3, 8);
    expect(receiver, 2, SUCCESS);
    expect(receiver, 3, SUCCESS);
    expect_no_event();
    send_with(IBV_SEND_SOLICITED);
    expect_event(receiver);

    assert_ok(ibv_req_notify_cq(receiver->cq, 0));
    assert_ok(ibv_req_notify_cq(receiver->cq, 1)); /* that does not narrow the arming */
    send_with(0);
    expect_event(receiver);

    assert_ok(ibv_req_notify_cq(receiver->cq, 1));
    post_receive(receiver, 2, 0, 8);
    enter(receiver, IBV_QPS_ERR);
    expect_event(receiver);
    destroy_pair();
}

static void cqs_share_a_descriptor_that_may_be_non_blocking(void)
{
    struct end *ends[] = { new_notified_end(1), new_notified_end(1), new_notified_end(1) };
    struct ibv_cq *cq;
    void *cq_context;
    set_non_blocking(channel->fd);
    set_non_blocking(the_context()->async_fd);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        assert_ok(ibv_req_notify_cq(ends[i]->cq, 0));
        enter(ends[i], IBV_QPS_ERR);
        post_receive(ends[i], 1, 0, 0);
    }
    expect_event(ends[0]);
    destroy_notified_end(ends[1]); /* which drops its event */
    expect_event(ends[2]);
    expect_no_event();
    assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), -1);
    assert_int_equal(errno, EAGAIN);
    assert_int_equal(ibv_get_async_event(the_context(), &(struct ibv_async_event){ 0 }), -1);
    assert_int_equal(errno, EAGAIN);
    receiver = ends[0];
    destroy_notified_end(ends[2]);
    destroy_pair();
}

enum { ROUNDS = 300 };

/* Each side sleeps for each message, by the usual sequence: arm, poll, wait. */
static void play_asleep(struct peer *other, bool serves)
{
    join_peer(receiver = new_notified_end(2 * DEPTH), other);
    struct ibv_send_wr wr = request(receiver, IBV_WR_SEND, 1, NULL);
    post_receive(receiver, 2, 0, 0);
    if (serves)
        post(receiver, wr);
    for (int sent = 0, received = 0; sent + received < 2 * ROUNDS;) {
        struct ibv_wc wc;
        assert_ok(ibv_req_notify_cq(receiver->cq, 0));
        if (ibv_poll_cq(receiver->cq, 1, &wc) == 0) {
            expect_event(receiver);
            continue;
        }
        assert_int_equal(wc.status, IBV_WC_SUCCESS);
        if (wc.opcode == IBV_WC_SEND) {
            sent++;
        } else if (++received < ROUNDS || !serves) {
            post_receive(receiver, 2, 0, 0);
            post(receiver, wr);
        }
    }
    peer_meet(other, "done");
    destroy_pair();
}

static void return_asleep(struct peer *parent)
{
    play_asleep(parent, false);
}

static void two_sleeping_processes_miss_no_wake_up(void)
{
    struct peer *peer = start_peer(return_asleep);
    play_asleep(peer, true);
    peer_finish(peer);
}

/* ---- Threads ---- */

static void *wait_on_channel(void *unused)
{
    struct ibv_cq *cq = NULL;
    ibv_get_cq_event(channel, &cq, &unused);
    return cq;
}

static void *wait_for_async_event(void *event)
{
    ibv_get_async_event(the_context(), event);
    return NULL;
}

static void expect_cancellation(pthread_t thread)
{
    void *result;
    assert_ok(pthread_join(thread, &result));
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

static void a_waiting_thread_can_be_cancelled_and_another_woken(void)
{
    struct ibv_async_event event;
    pthread_t threads[3];
    void *cq;
    make_pair(DEPTH);
    assert_ok(ibv_req_notify_cq(receiver->cq, 0));
    assert_ok(pthread_create(&threads[0], NULL, wait_on_channel, NULL));
    assert_ok(pthread_create(&threads[1], NULL, wait_for_async_event, &event));
    assert_ok(pthread_create(&threads[2], NULL, wait_on_channel, NULL));
    expect_no_event();
    for (size_t i = 0; i < 2; i++) {
        assert_ok(pthread_cancel(threads[i]));
        expect_cancellation(threads[i]);
    }
    send_with(0);
    assert_ok(pthread_join(threads[2], &cq));
    assert_ptr_equal(cq, receiver->cq);
    ibv_ack_cq_events(cq, 1);
    destroy_pair();
}

static struct ibv_srq *new_srq(void)
{
    struct ibv_srq_init_attr attr = { .attr = { DEPTH, 1 } };
    struct ibv_srq *srq = ibv_create_srq(the_pd(), &attr);
    assert_non_null(srq);
    return srq;
}

static void *take_async_event_while_cancelled(void *event)
{
    pthread_cancel(pthread_self());
    ibv_get_async_event(the_context(), event);
    pthread_testcancel();
    return NULL;
}

/* Over tcp, each poll makes system calls that are cancellation points. */
static void *poll_while_cancelled(void *cq)
{
    struct ibv_wc wc;
    pthread_cancel(pthread_self());
    for (int i = 0; i < 1000; i++)
        ibv_poll_cq(cq, 1, &wc);
    pthread_testcancel();
    return NULL;
}

static void cancelling_a_poller_leaves_no_lock_held(void)
{
    struct end *a = END(0), *b = END(0);
    pthread_t thread;
    join(a, b);
    deliver(a, b);
    assert_ok(pthread_create(&thread, NULL, poll_while_cancelled, b->cq));
    expect_cancellation(thread);
    deliver(a, b);
}

static void cancelling_the_taker_of_an_async_event_leaves_no_lock_held(void)
{
    struct end *end = END(.srq = new_srq());
    struct ibv_async_event event = { 0 };
    pthread_t thread;
    enter(end, IBV_QPS_ERR);
    assert_ok(pthread_create(&thread, NULL, take_async_event_while_cancelled, &event));
    expect_cancellation(thread);
    assert_ptr_equal(event.element.qp, end->qp);
    ibv_ack_async_event(&event);
    destroy_qp(end);
    assert_ok(ibv_destroy_srq(end->shape.srq));
}

static atomic_bool is_destroyed;

static void *destroy_in_thread(void *end)
{
    destroy_notified_end(end);
    is_destroyed = true;
    return NULL;
}

static pthread_t expect_destruction_to_wait(struct end *end)
{
    pthread_t thread;
    is_destroyed = false;
    assert_ok(pthread_create(&thread, NULL, destroy_in_thread, end));
    sleep_us(2 * QUIET_US);
    assert_false(is_destroyed);
    return thread;
}

static void destroying_waits_for_acknowledgements(void)
{
    make_pair(DEPTH);
    for (int i = 0; i < 2; i++) {
        assert_ok(ibv_req_notify_cq(receiver->cq, 0));
        send_with(0);
        take_event();
    }
    ibv_ack_cq_events(receiver->cq, 1);
    pthread_t thread = expect_destruction_to_wait(receiver);
    ibv_ack_cq_events(receiver->cq, 1);
    WAIT_UNTIL(is_destroyed);
    assert_ok(pthread_join(thread, NULL));

    struct ibv_async_event event;
    make_pair(DEPTH);
    sender->peer.address--;
    post_op(sender, IBV_WR_RDMA_WRITE, 1, 1);
    expect(sender, 1, REM_ACCESS_ERR);
    assert_ok(ibv_get_async_event(the_context(), &event));
    thread = expect_destruction_to_wait(receiver);
    ibv_ack_async_event(&event);
    WAIT_UNTIL(is_destroyed);
    assert_ok(pthread_join(thread, NULL));
    assert_ok(ibv_destroy_comp_channel(channel));
}

/* ---- Overruns ---- */

static void an_overrun_loses_nothing_but_is_logged(void)
{
    make_pair(2);
    capture_log();
    for (int i = 0; i < 3; i++)
        send_with(0);
    expect_no_async();
    assert_logged("a CQ of 2 entries is overrun");
    assert_refused(ibv_resize_cq(receiver->cq, 2), EINVAL, "while it holds 3");
    assert_int_equal(ibv_poll_cq(receiver->cq, 4, (struct ibv_wc[4]){ 0 }), 3);
    destroy_pair();
}

static void when_strict_an_overrun_breaks_the_cq(void)
{
    struct ibv_wc wcs[4];
    setenv("WEFT_VERBS_STRICT", "1", true);
    make_pair(1);
    assert_ok(ibv_resize_cq(receiver->cq, 2));
    send_with(0);
    send_with(0);
    expect_no_async();
    send_with(0);
    expect_async(CQ_ERR, receiver->cq);
    assert_int_equal(ibv_poll_cq(receiver->cq, 4, wcs), 2);
    assert_true(ibv_poll_cq(receiver->cq, 4, wcs) < 0);
    destroy_pair();
}

/* ---- Shared receive queues ---- */

static void an_srq_reports_its_limit_once(void)
{
    struct ibv_srq *srq = new_srq();
    struct end *senders[] = { END(0), END(0) }, *ends[] = { END(.srq = srq), END(.srq = srq) };
    struct ibv_srq_attr attr = { .srq_limit = DEPTH + 1 };
    struct ibv_recv_wr wr = { 0 }, *bad;
    assert_refused(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), EINVAL, "the limit 17");
    for (uint64_t id = 0; id < DEPTH; id++)
        post_receive(ends[id % 2], id, 0, 8);
    assert_refused(try_receive(ends[0], 0, NULL), ENOMEM, "full");
    attr.srq_limit = DEPTH - 2;
    assert_ok(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
    for (size_t i = 0; i < 2; i++)
        join(senders[i], ends[i]);
    assert_refused(ibv_post_recv(ends[0]->qp, &wr, &bad), EINVAL, "use ibv_post_srq_recv()");
    for (uint64_t id = 0; id < 4; id++) {
        post_op(senders[id % 2], IBV_WR_SEND, 1, 8);
        expect(senders[id % 2], 1, SUCCESS);
        expect(ends[id % 2], id, SUCCESS);
        if (id == 2)
            expect_async(SRQ_LIMIT_REACHED, srq);
        expect_no_async();
        assert_ok(ibv_query_srq(srq, &attr));
        assert_int_equal(attr.srq_limit, id < 2 ? DEPTH - 2 : 0);
    }
    destroy_qp(ends[0]);
    destroy_qp(ends[1]);
    assert_ok(ibv_destroy_srq(srq));
}

static void a_failed_queue_pair_leaves_the_receives_of_its_srq(void)
{
    struct ibv_srq *srq = new_srq();
    struct end *failing = END(.srq = srq), *other = END(.srq = srq);
    join(sender = END(0), failing);
    deliver(sender, failing);
    post_receive(other, 1, 0, 8);
    enter(failing, IBV_QPS_ERR);
    expect_async(QP_LAST_WQE_REACHED, failing->qp);
    enter(failing, IBV_QPS_ERR);
    expect_no_async();
    expect_quiet(failing);

    join(sender = END(0), other);
    post_op(sender, IBV_WR_SEND, 1, 8);
    post_op(sender, IBV_WR_SEND, 2, 8);
    expect(other, 1, SUCCESS);
    expect(sender, 1, SUCCESS);
    expect_quiet(sender);
    post_receive(other, 2, 0, 8);
    expect(other, 2, SUCCESS);
    expect(sender, 2, SUCCESS);
    destroy_qp(failing);
    destroy_qp(other);
    assert_ok(ibv_destroy_srq(srq));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERBS_TEST(each_arming_gives_one_event_for_a_new_entry),
        VERBS_TEST(solicited_only_waits_for_a_mark_or_an_error),
        VERBS_TEST(cqs_share_a_descriptor_that_may_be_non_blocking),
        VERBS_TEST(two_sleeping_processes_miss_no_wake_up),
        VERBS_TEST(a_waiting_thread_can_be_cancelled_and_another_woken),
        VERBS_TEST(cancelling_a_poller_leaves_no_lock_held),
        VERBS_TEST(cancelling_the_taker_of_an_async_event_leaves_no_lock_held),
        VERBS_TEST(destroying_waits_for_acknowledgements),
        VERBS_TEST(an_overrun_loses_nothing_but_is_logged),
        VERBS_TEST(when_strict_an_overrun_breaks_the_cq),
        VERBS_TEST(an_srq_reports_its_limit_once),
        VERBS_TEST(a_failed_queue_pair_leaves_the_receives_of_its_srq),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
