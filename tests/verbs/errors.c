/* SPDX-License-Identifier: BSD-3-Clause */
/* RC work that fails or waits: what each side sees, and what the log says. */
#include "fixture.h"

static struct end *a, *b;

static void make_pair(void)
{
    a = END(0);
    b = END(0);
    join(a, b);
}

/* ---- Flushing and resetting ---- */

static void the_error_state_flushes_all_work_and_later_posts(void)
{
    make_pair();
    deliver(a, b);
    struct ibv_send_wr unsignalled = { .wr_id = 1, .opcode = IBV_WR_SEND };
    post(a, unsignalled);
    post_op(a, IBV_WR_SEND, 2, 8);
    post_receive(a, 3, 0, 8);
    enter(a, IBV_QPS_ERR);
    for (uint64_t id = 1; id <= 3; id++)
        expect(a, id, WR_FLUSH_ERR);
    for (int i = 0; i < 2 * DEPTH; i++) {
        post(a, unsignalled);
        expect(a, 1, WR_FLUSH_ERR);
        post_receive(a, 4, 0, 8);
        expect(a, 4, WR_FLUSH_ERR);
    }
    expect_no_async();
    assert_int_equal(state_of(b), IBV_QPS_RTS);
}

static void a_reset_drops_work_in_silence_and_allows_a_new_peer(void)
{
    make_pair();
    deliver(a, b);
    for (uint64_t id = 0; id < DEPTH; id++) {
        post_op(a, IBV_WR_SEND, id, 8);
        post_receive(a, id, 0, 8);
    }
    enter(a, IBV_QPS_RESET);
    expect_quiet(a);
    struct end *c = END(0);
    join(a, c);
    deliver(a, c);
    deliver(c, a);
}

/* ---- A lost peer ---- */

static void expect_loss_at_next_send(struct end *end)
{
    post_receive(end, 3, 0, 8);
    expect_quiet(end);
    expect_no_async();
    assert_int_equal(state_of(end), IBV_QPS_RTS);
    capture_log();
    post_op(end, IBV_WR_SEND, 1, 8);
    struct ibv_wc wc = next_completion(end->cq, HERE);
    assert_logged("QP 0x%x: ", end->peer.qpn);
    assert_int_equal(wc.wr_id, 1);
    assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
    expect(end, 3, WR_FLUSH_ERR);
    assert_int_equal(state_of(end), IBV_QPS_ERR);
}

static void a_peer_that_is_destroyed_or_failed_shows_at_the_next_send(void)
{
    for (int round = 0; round < 4; round++) {
        make_pair();
        if (round & 1)
            deliver(a, b);
        if (round & 2)
            destroy_qp(b);
        else
            enter(b, IBV_QPS_ERR);
        expect_loss_at_next_send(a);
    }
}

static void be_a_target(struct peer *parent)
{
    join_peer(END(0), parent);
    await_death();
}

static struct peer *join_a_target(void)
{
    struct peer *peer = start_peer(be_a_target);
    join_peer(a = END(0), peer);
    post_op(a, IBV_WR_RDMA_WRITE, 1, 8);
    expect(a, 1, SUCCESS);
    return peer;
}

static void a_killed_peer_shows_at_the_next_send(void)
{
    peer_kill(join_a_target());
    expect_loss_at_next_send(a);
}

static void a_killed_peer_fails_the_oldest_send_and_the_rest_is_flushed(void)
{
    struct peer *peer = join_a_target();
    post(a, ((struct ibv_send_wr){ .wr_id = 1, .opcode = IBV_WR_SEND }));
    post_op(a, IBV_WR_RDMA_READ, 2, 8);
    post_op(a, IBV_WR_SEND, 3, 8);
    expect_quiet(a);
    peer_kill(peer);
    expect(a, 1, RETRY_EXC_ERR);
    expect(a, 2, WR_FLUSH_ERR);
    expect(a, 3, WR_FLUSH_ERR);
}

enum { MORE_THAN_A_PIPE_HOLDS = 32 * MIB };

static void send_long_message(struct peer *parent)
{
    join_peer(a = END(.area = MORE_THAN_A_PIPE_HOLDS), parent);
    a->data[0] = 1;
    post_op(a, IBV_WR_RDMA_WRITE, 1, 0);
    expect(a, 1, SUCCESS);
    post_op(a, IBV_WR_SEND, 2, MORE_THAN_A_PIPE_HOLDS);
    expect_quiet(a);
    peer_tell(parent, "posted");
    expect(a, 2, REM_OP_ERR);
}

/* Returns the sender, which is stopped. The receive has the id 1, and an MR of its own. */
static struct peer *receive_half_a_message(struct ibv_mr **mr)
{
    struct peer *peer = start_peer(send_long_message);
    join_peer(b = END(.area = MORE_THAN_A_PIPE_HOLDS), peer);
    peer_await(peer, "posted");
    peer_stop(peer);
    *mr = ibv_reg_mr(the_pd(), b->data, MORE_THAN_A_PIPE_HOLDS, IBV_ACCESS_LOCAL_WRITE);
    assert_ok(try_receive(
        b, 1, &(struct ibv_sge){ (uintptr_t)b->data, MORE_THAN_A_PIPE_HOLDS, (*mr)->lkey }));
    WAIT_UNTIL(peek_byte(b->data));
    return peer;
}

static void a_peer_that_is_lost_in_mid_message_leaves_the_receive_posted(void)
{
    struct ibv_mr *mr;
    peer_kill(receive_half_a_message(&mr));
    for (int i = 0; i < 5; i++)
        expect_quiet(b);
    assert_int_equal(state_of(b), IBV_QPS_RTS);
    enter(b, IBV_QPS_ERR);
    expect(b, 1, WR_FLUSH_ERR);
    assert_ok(ibv_dereg_mr(mr));
}

static void deregistering_in_mid_message_fails_both_sides(void)
{
    struct ibv_mr *mr;
    struct peer *peer = receive_half_a_message(&mr);
    assert_ok(ibv_dereg_mr(mr));
    peer_resume(peer);
    expect(b, 1, LOC_PROT_ERR);
    peer_finish(peer);
    assert_int_equal(state_of(b), IBV_QPS_ERR);
}

static void a_queue_pair_refuses_a_stranger(void)
{
    make_pair();
    struct end *stranger = END(0);
    stranger->peer = card_of(b);
    advance(stranger, IBV_QPS_RTS);
    deliver(a, b);
    capture_log();
    post_op(stranger, IBV_WR_RDMA_WRITE, 1, 8);
    struct ibv_wc wc = next_completion(stranger->cq, HERE);
    assert_logged("it is connected to QP 0x%x", a->qp->qp_num);
    assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
    deliver(a, b);
}

/* ---- Errors at the target ---- */

/*
 * Posts `wr` between a good write and one more request, while `b` has a send and a receive
 * outstanding. Leaves the log captured.
 */
static void expect_remote_error(struct ibv_send_wr wr, enum ibv_wc_status status,
                                enum ibv_event_type event)
{
    struct ibv_send_wr before = request(a, IBV_WR_RDMA_WRITE, 1, NULL), after = before;
    struct ibv_wc wcs[3];
    before.next = &wr;
    wr.next = &after;
    post_op(b, IBV_WR_SEND, 4, 8);
    post_receive(b, 5, 0, 8);
    capture_log();
    post(a, before);
    for (size_t i = 0; i < COUNT_OF(wcs); i++)
        wcs[i] = next_completion(a->cq, HERE);
    assert_int_equal(wcs[0].status, IBV_WC_SUCCESS);
    assert_int_equal(wcs[1].status, status);
    assert_int_equal(wcs[2].status, IBV_WC_WR_FLUSH_ERR);
    check_async(event, b->qp, HERE);
    for (int i = 0; i < 2; i++)
        assert_int_equal(next_completion(b->cq, HERE).status, IBV_WC_WR_FLUSH_ERR);
    expect_no_async();
    assert_int_equal(state_of(a), IBV_QPS_ERR);
    assert_int_equal(state_of(b), IBV_QPS_ERR);
    assert_filled(b->data, AREA, 0);
}

static void expect_access_error(enum ibv_wr_opcode opcode)
{
    memset(a->data, 1, 8);
    expect_remote_error(request(a, opcode, 2, SGE(a, 0, 8)), IBV_WC_REM_ACCESS_ERR,
                        IBV_EVENT_QP_ACCESS_ERR);
}

static const struct access {
    enum ibv_wr_opcode opcode;
    unsigned right;
} accesses[] = {
    { IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
    { IBV_WR_RDMA_WRITE_WITH_IMM, IBV_ACCESS_REMOTE_WRITE },
    { IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
    { IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
    { IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC },
};

static void a_stale_rkey_fails_both_sides(void)
{
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        make_pair();
        struct ibv_mr *mr = ibv_reg_mr(the_pd(), b->data, AREA, ALL_ACCESS);
        a->peer.rkey = mr->rkey;
        assert_ok(ibv_dereg_mr(mr));
        expect_access_error(accesses[i].opcode);
        assert_logged("at 0x%" PRIx64 " with rkey 0x%x", a->peer.address, a->peer.rkey);
    }
}

static void an_access_outside_the_region_is_measured_in_the_log(void)
{
    make_pair();
    a->peer.address += AREA - 5;
    expect_access_error(IBV_WR_RDMA_WRITE);
    assert_logged("key 0x%x: it ends 3 bytes past the region of %d bytes at %p", b->mr->rkey, AREA,
                  (void *)b->data);
    make_pair();
    a->peer.address -= 2;
    expect_access_error(IBV_WR_RDMA_READ);
    assert_logged("it starts 2 bytes before the region");
}

static void an_access_needs_the_right_of_the_region(void)
{
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        make_pair();
        struct ibv_mr *mr = ibv_reg_mr(the_pd(), b->data, AREA, ALL_ACCESS & ~accesses[i].right);
        a->peer.rkey = mr->rkey;
        expect_access_error(accesses[i].opcode);
        assert_logged("with key 0x%x", mr->rkey);
        assert_ok(ibv_dereg_mr(mr));
    }
}

static void an_access_needs_the_right_of_the_queue_pair(void)
{
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        a = END(.withheld = REMOTE_ACCESS);
        b = END(.withheld = accesses[i].right);
        join(a, b);
        post_op(a, accesses[(i + 2) % COUNT_OF(accesses)].opcode, 1, 8);
        if (accesses[(i + 2) % COUNT_OF(accesses)].opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
            post_receive(b, 1, 0, 0);
            expect(b, 1, SUCCESS);
        }
        expect(a, 1, SUCCESS);
        expect_access_error(accesses[i].opcode);
        assert_logged("the connection withholds the right");
    }
}

static void a_region_of_another_pd_is_out_of_reach(void)
{
    struct ibv_pd *pd = ibv_alloc_pd(the_context());
    make_pair();
    struct ibv_mr *mr = ibv_reg_mr(pd, b->data, AREA, ALL_ACCESS);
    a->peer.rkey = mr->rkey;
    expect_access_error(IBV_WR_RDMA_WRITE);
    assert_logged("domain");
    assert_ok(ibv_dereg_mr(mr));
    assert_ok(ibv_dealloc_pd(pd));
}

static void an_atomic_needs_eight_aligned_bytes(void)
{
    make_pair();
    a->peer.address += 4;
    post_op(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 8);
    expect(a, 1, REM_INV_REQ_ERR);
    make_pair();
    post_op(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 4);
    expect(a, 1, LOC_LEN_ERR);

    make_pair();
    struct ibv_mr *mr = ibv_reg_mr_iova(the_pd(), b->data + 4, 8, 0, ALL_ACCESS);
    a->peer = (struct card){ 0, mr->rkey };
    expect_remote_error(request(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, SGE(a, 0, 8)),
                        IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
    assert_logged("aligned");
    assert_ok(ibv_dereg_mr(mr));
}

/* Sends 9 bytes to a receive with `sge`, after a good message. Leaves the log captured. */
static void expect_bad_receive(struct ibv_sge *sge, enum ibv_wc_status at_receiver,
                               enum ibv_wc_status at_sender)
{
    post_receive(b, 1, 0, 9);
    assert_ok(try_receive(b, 2, sge));
    post_receive(b, 3, 0, 9);
    capture_log();
    for (uint64_t id = 1; id <= 3; id++)
        post_op(a, IBV_WR_SEND, id, 9);
    for (struct end *end = a; end; end = end == a ? b : NULL) {
        expect(end, 1, SUCCESS);
        check_completion(end, 2, end == a ? at_sender : at_receiver, HERE);
        expect(end, 3, WR_FLUSH_ERR);
        assert_int_equal(state_of(end), IBV_QPS_ERR);
    }
}

static void a_message_that_is_too_long_fails_both_sides(void)
{
    make_pair();
    expect_bad_receive(SGE(b, 0, 8), IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
    assert_logged("needs 9 bytes, but the receive with wr_id 0x2 has 8");
}

static void a_receive_with_a_bad_buffer_fails_both_sides(void)
{
    make_pair();
    expect_bad_receive(SGE(b, AREA - 2, 9), IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
    assert_logged("ends 7 bytes past the MR with lkey 0x%x", b->mr->lkey);
}

/* ---- Errors at the initiator ---- */

/* Leaves the log captured. */
static void expect_local_error(enum ibv_wr_opcode opcode, struct ibv_sge sge)
{
    struct ibv_send_wr wr = request(a, opcode, 2, &sge);
    wr.send_flags = 0;
    capture_log();
    post_op(a, IBV_WR_RDMA_WRITE, 1, 1);
    post(a, wr);
    post_op(a, IBV_WR_SEND, 3, 1);
    post_receive(b, 4, 0, AREA);
    expect(a, 1, SUCCESS);
    expect(a, 2, LOC_PROT_ERR);
    expect(a, 3, WR_FLUSH_ERR);
    expect_quiet(b);
    assert_int_equal(state_of(a), IBV_QPS_ERR);
    assert_int_equal(state_of(b), IBV_QPS_RTS);
}

static void a_bad_local_buffer_fails_only_the_sender(void)
{
    make_pair();
    expect_local_error(IBV_WR_SEND, *SGE(a, AREA - 1, 5));
    assert_logged("ends 4 bytes past the MR with lkey 0x%x, of %d bytes", a->mr->lkey, AREA);

    make_pair();
    struct ibv_mr *mr = ibv_reg_mr(the_pd(), a->data + 8, 8, 0);
    struct ibv_sge sge = { (uintptr_t)mr->addr, 8, mr->lkey };
    expect_local_error(IBV_WR_RDMA_READ, sge);
    assert_logged("lkey 0x%x lacks IBV_ACCESS_LOCAL_WRITE", sge.lkey);

    make_pair();
    expect_local_error(IBV_WR_SEND, (struct ibv_sge){ sge.addr - 3, 8, sge.lkey });
    assert_logged("starts 3 bytes before the MR");

    make_pair();
    assert_ok(ibv_dereg_mr(mr));
    expect_local_error(IBV_WR_RDMA_WRITE, sge);
    assert_logged("no MR has the lkey 0x%x", sge.lkey);
}

/* ---- No receive ---- */

static void expect_send_to_wait(struct end *from, struct end *to)
{
    post_op(from, IBV_WR_SEND, 1, 8);
    for (int i = 0; i < 3; i++)
        expect_quiet(from);
    post_receive(to, 2, 0, 8);
    expect(to, 2, SUCCESS);
    expect(from, 1, SUCCESS);
}

static void a_send_waits_for_a_receive_whatever_its_rnr_retry(void)
{
    join(a = END(.limits_rnr = true), b = END(0));
    deliver(a, b);
    capture_log();
    post_op(a, IBV_WR_SEND, 1, 8);
    await_log(a, "the sender's rnr_retry is 0; WEFT_VERBS_STRICT=1");
    post_receive(b, 2, 0, 8);
    expect(b, 2, SUCCESS);
    expect(a, 1, SUCCESS);
}

static void when_strict_a_send_runs_out_of_rnr_retries(void)
{
    setenv("WEFT_VERBS_STRICT", "1", true);
    for (int round = 0; round < 4; round++) {
        a = END(.limits_rnr = true, .rnr_retry = round & 1 ? 6 : 0);
        join(a, b = END(0));
        if (round & 2) { /* the sender is not the side that dialled */
            deliver(b, a);
            expect_send_to_wait(b, a);
        }
        post_op(a, IBV_WR_SEND, 1, 8);
        post_op(a, IBV_WR_SEND, 2, 8);
        expect(a, 1, RNR_RETRY_EXC_ERR);
        expect(a, 2, WR_FLUSH_ERR);
        expect_quiet(b);
        assert_int_equal(state_of(b), IBV_QPS_RTS);
    }
}

/* In RTR a queue pair has no rnr_retry yet. */
static void when_strict_endless_retries_hold_for_a_side_that_was_dialled_in_rtr(void)
{
    setenv("WEFT_VERBS_STRICT", "1", true);
    a = END(0);
    b = END(0);
    a->peer = card_of(b);
    b->peer = card_of(a);
    advance(a, IBV_QPS_RTS);
    advance(b, IBV_QPS_RTR);
    deliver(a, b);
    advance(b, IBV_QPS_RTS);
    expect_send_to_wait(b, a);
}

/* The first message of the side that accepts can arrive together with the accept. */
static void when_strict_each_rnr_retry_holds_if_both_sides_send_first(void)
{
    setenv("WEFT_VERBS_STRICT", "1", true);
    for (int round = 0; round < 20; round++) {
        struct end *ends[] = { END(.limits_rnr = round % 4 == 2),
                               END(.limits_rnr = round % 4 == 3) };
        join(ends[0], ends[1]);
        post_op(ends[0], IBV_WR_SEND, 1, 8);
        post_op(ends[1], IBV_WR_SEND, 1, 8);
        if (round & 2) {
            expect(ends[round % 2], 1, RNR_RETRY_EXC_ERR);
            expect(ends[1 - round % 2], 1, RETRY_EXC_ERR);
            continue;
        }
        expect_quiet(ends[1]);
        for (size_t i = 0; i < 2; i++) {
            post_receive(ends[i], 2, 8, 8);
            expect(ends[i], 2, SUCCESS);
            expect(ends[1 - i], 1, SUCCESS);
        }
    }
}

static void a_send_to_a_lost_peer_fails_only_after_its_retries(void)
{
    a = END(0);
    b = END(0);
    struct ibv_qp_attr attr;
    join(a, b);
    deliver(a, b);
    destroy_qp(b);
    assert_ok(ibv_query_qp(a->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT, NULL));
    int64_t retries_us = (INT64_C(4) << attr.timeout) * attr.retry_cnt, began = now_us();
    post_op(a, IBV_WR_SEND, 1, 8);
    expect(a, 1, RETRY_EXC_ERR);
    assert_true(now_us() - began >= retries_us);
    assert_true(retries_us > QUIET_US);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERBS_TEST(a_send_to_a_lost_peer_fails_only_after_its_retries),
        VERBS_TEST(the_error_state_flushes_all_work_and_later_posts),
        VERBS_TEST(a_reset_drops_work_in_silence_and_allows_a_new_peer),
        VERBS_TEST(a_peer_that_is_destroyed_or_failed_shows_at_the_next_send),
        VERBS_TEST(a_killed_peer_shows_at_the_next_send),
        VERBS_TEST(a_killed_peer_fails_the_oldest_send_and_the_rest_is_flushed),
        VERBS_TEST(a_peer_that_is_lost_in_mid_message_leaves_the_receive_posted),
        VERBS_TEST(deregistering_in_mid_message_fails_both_sides),
        VERBS_TEST(a_queue_pair_refuses_a_stranger),
        VERBS_TEST(a_stale_rkey_fails_both_sides),
        VERBS_TEST(an_access_outside_the_region_is_measured_in_the_log),
        VERBS_TEST(an_access_needs_the_right_of_the_region),
        VERBS_TEST(an_access_needs_the_right_of_the_queue_pair),
        VERBS_TEST(a_region_of_another_pd_is_out_of_reach),
        VERBS_TEST(an_atomic_needs_eight_aligned_bytes),
        VERBS_TEST(a_message_that_is_too_long_fails_both_sides),
        VERBS_TEST(a_receive_with_a_bad_buffer_fails_both_sides),
        VERBS_TEST(a_bad_local_buffer_fails_only_the_sender),
        VERBS_TEST(a_send_waits_for_a_receive_whatever_its_rnr_retry),
        VERBS_TEST(when_strict_a_send_runs_out_of_rnr_retries),
        VERBS_TEST(when_strict_endless_retries_hold_for_a_side_that_was_dialled_in_rtr),
        VERBS_TEST(when_strict_each_rnr_retry_holds_if_both_sides_send_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
