/* SPDX-License-Identifier: BSD-3-Clause */
/* RC traffic that succeeds: each operation, its completion, and how queue pairs find each other. */
#include "fixture.h"

#include <arpa/inet.h>

enum { BULK = 4 * MIB, ROUNDS = 40, ADDS = 500 };

static const size_t lengths[] = { 0, 1, 64, 4097, 70000, BULK };

/* ---- Between processes ---- */

static void echo(struct peer *parent)
{
    struct end *end = END(.area = BULK);
    join_peer(end, parent);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        post_receive(end, 1, 0, BULK);
        size_t length = expect(end, 1, SUCCESS).byte_len;
        post_op(end, IBV_WR_SEND, 2, length);
        expect(end, 2, SUCCESS);
    }
}

static void messages_of_any_length_come_back(void)
{
    struct peer *peer = start_peer(echo);
    struct end *end = END(.area = 2 * (size_t)BULK);
    join_peer(end, peer);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        pattern_fill(end->data, lengths[i], i);
        post_op(end, IBV_WR_SEND, 1, lengths[i]);
        assert_int_equal(expect(end, 1, SUCCESS).opcode, IBV_WC_SEND);
        post_receive(end, 2, BULK, BULK);
        struct ibv_wc wc = expect(end, 2, SUCCESS);
        assert_int_equal(wc.opcode, IBV_WC_RECV);
        assert_int_equal(wc.byte_len, lengths[i]);
        assert_int_equal(wc.wc_flags, 0);
        assert_pattern(end->data + BULK, lengths[i], i);
    }
    peer_finish(peer);
}

static void spin_on_last_byte(struct peer *parent)
{
    struct end *end = END(.area = BULK);
    join_peer(end, parent);
    for (uint8_t round = 1; round <= 5; round++) {
        WAIT_UNTIL(peek_byte(end->data + BULK - 1) == round);
        for (size_t at = BULK - 1; at >= 61; at -= 61)
            assert_int_equal(peek_byte(end->data + at), round);
        peer_tell(parent, "seen");
    }
    peer_await(parent, "read");
}

static void a_target_serves_accesses_with_no_call_and_the_last_byte_lands_last(void)
{
    struct peer *peer = start_peer(spin_on_last_byte);
    struct end *end = END(.area = BULK);
    join_peer(end, peer);
    for (uint8_t round = 1; round <= 5; round++) {
        memset(end->data, round, BULK);
        post_op(end, IBV_WR_RDMA_WRITE, 1, BULK);
        assert_int_equal(expect(end, 1, SUCCESS).opcode, IBV_WC_RDMA_WRITE);
        peer_await(peer, "seen");
    }
    memset(end->data, 0, BULK);
    post_op(end, IBV_WR_RDMA_READ, 2, BULK);
    struct ibv_wc wc = expect(end, 2, SUCCESS);
    assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
    assert_int_equal(wc.byte_len, BULK);
    assert_filled(end->data, BULK, 5);
    peer_tell(peer, "read");
    peer_finish(peer);
}

/* Receives have the ids 0 to 3, and sends 4 to 7. Each queue completes in order. */
static void post_burst(struct end *end)
{
    for (uint64_t i = 0; i < 4; i++) {
        end->data[i] = (uint8_t)(i + 1);
        post_receive(end, i, 8 + i, 1);
        post(end, request(end, IBV_WR_SEND, 4 + i, SGE(end, i, 1)));
    }
}

static void expect_burst(struct end *end)
{
    uint64_t next[2] = { 0, 4 };
    for (int i = 0; i < 8; i++) {
        struct ibv_wc wc = next_completion(end->cq, HERE);
        assert_int_equal(wc.status, IBV_WC_SUCCESS);
        assert_int_equal(wc.wr_id, next[wc.opcode == IBV_WC_SEND]++);
    }
    assert_memory_equal(end->data + 8, "\1\2\3\4", 4);
}

static void send_first(struct peer *other)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct end *end = END(0);
        join_peer(end, other);
        post_burst(end);
        expect_burst(end);
    }
    peer_meet(other, "done");
}

static void two_processes_can_both_send_first(void)
{
    struct peer *peer = start_peer(send_first);
    send_first(peer);
    peer_finish(peer);
}

static void add_to_counter(struct peer *parent)
{
    struct end *end = END(0);
    join_peer(end, parent);
    struct ibv_send_wr wr = request(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, SGE(end, 0, 8));
    peer_receive(parent, &wr.wr.atomic, sizeof wr.wr.atomic);
    for (int i = 0; i < ADDS; i++) {
        post(end, wr);
        expect(end, 1, SUCCESS);
    }
}

static void atomics_of_two_processes_lose_no_update(void)
{
    struct peer *peers[] = { start_peer(add_to_counter), start_peer(add_to_counter) };
    struct end *ends[] = { END(0), END(0) };
    struct ibv_send_wr wr = { .wr.atomic = { (uintptr_t)ends[0]->data, 3, 0, ends[0]->mr->rkey } };
    for (size_t i = 0; i < 2; i++)
        join_peer(ends[i], peers[i]);
    for (size_t i = 0; i < 2; i++)
        peer_send(peers[i], &wr.wr.atomic, sizeof wr.wr.atomic);
    for (size_t i = 0; i < 2; i++)
        peer_finish(peers[i]);
    assert_int_equal(peek_word(ends[0]->data), 2 * 3 * ADDS);
}

static void a_child_of_fork_has_objects_of_its_own(void)
{
    if (UNDER_SANITIZER)
        skip_because("sanitizers do not support fork() with threads");
    struct end *a = END(0), *b = END(0);
    bool is_parent;
    assert_ok(ibv_fork_init());
    join(a, b);
    deliver(a, b);
    struct peer *other = peer_fork(&is_parent);
    if (!is_parent) {
        assert_refused(ibv_destroy_qp(a->qp), EBADF, "inherited through fork()");
        fixture_forget();
    }
    struct end *end = END(0);
    join_peer(end, other);
    post_burst(end);
    expect_burst(end);
    peer_meet(other, "done");
    if (!is_parent)
        peer_exit();
    peer_finish(other);
    deliver(b, a);
}

/* ---- Finding the peer ---- */

static void two_queue_pairs_of_a_process_can_both_send_first(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct end *ends[] = { END(0), END(0) };
        join(ends[0], ends[1]);
        post_burst(ends[round % 2]);
        post_burst(ends[1 - round % 2]);
        expect_burst(ends[0]);
        expect_burst(ends[1]);
    }
}

static void a_queue_pair_can_be_its_own_peer(void)
{
    struct end *end = END(0);
    join(end, end);
    post_burst(end);
    expect_burst(end);
    post(end, request(end, IBV_WR_RDMA_READ, 1, SGE(end, 100, 4)));
    expect(end, 1, SUCCESS);
    assert_memory_equal(end->data + 100, "\1\2\3\4", 4);
}

static void a_send_waits_until_its_peer_is_ready_to_receive(void)
{
    struct end *a = END(0), *b = END(0);
    a->peer = card_of(b);
    b->peer = card_of(a);
    advance(a, IBV_QPS_RTS);
    advance(b, IBV_QPS_INIT);
    post_receive(b, 1, 0, 8);
    post_op(a, IBV_WR_SEND, 2, 8);
    expect_quiet(b);
    advance(b, IBV_QPS_RTR);
    expect(b, 1, SUCCESS);
    expect(a, 2, SUCCESS);
    expect_async(COMM_EST, b->qp);
}

static void a_lid_alone_names_the_peer(void)
{
    struct end *a = END(0), *b = END(0);
    struct ibv_qp_attr attr;
    a->peer = card_of(b);
    advance(a, IBV_QPS_INIT);
    int mask = attributes_for(a, IBV_QPS_RTR, &attr);
    attr.ah_attr = (struct ibv_ah_attr){ .dlid = 1, .port_num = 1 };
    assert_ok(ibv_modify_qp(a->qp, &attr, mask));
    join(a, b);
    deliver(a, b);
}

static void a_process_can_have_more_than_255_queue_pairs(void)
{
    struct end *ends[600];
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ends[i] = END(.area = 16);
        assert_in_range(ends[i]->qp->qp_num, 2, 0xfffffe);
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(ends[i]->qp->qp_num, ends[j]->qp->qp_num);
    }
    for (size_t i = 0, j = COUNT_OF(ends) - 1; i < j; i++, j--) {
        join(ends[i], ends[j]);
        deliver(ends[i % 2 ? i : j], ends[i % 2 ? j : i]);
    }
}

/* ---- Operations ---- */

static void lists_of_buffers_gather_and_scatter(void)
{
    struct end *a = END(0), *b = END(0);
    struct ibv_sge from[] = { *SGE(a, 20, 3), { 0 }, *SGE(a, 0, 4) };
    struct ibv_sge to[] = { *SGE(b, 10, 2), { 0 }, *SGE(b, 0, 9) };
    struct ibv_recv_wr receive = { 1, NULL, to, 3 }, *bad;
    join(a, b);
    memcpy(a->data, "defg", 5);
    memcpy(a->data + 20, "abc", 4);
    struct ibv_send_wr wr = request(a, IBV_WR_SEND_WITH_IMM, 2, from);
    wr.num_sge = 3;
    wr.imm_data = htonl(0x01020304);
    assert_ok(ibv_post_recv(b->qp, &receive, &bad));
    post(a, wr);
    struct ibv_wc wc = expect(b, 1, SUCCESS);
    assert_int_equal(wc.byte_len, 7);
    assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
    assert_int_equal(ntohl(wc.imm_data), 0x01020304);
    assert_memory_equal(b->data, "cdefg\0\0\0\0\0ab", 13);
    expect(a, 2, SUCCESS);
}

static void a_write_with_an_immediate_uses_a_receive(void)
{
    struct end *a = END(0), *b = END(0);
    join(a, b);
    pattern_fill(a->data, 5000, 1);
    struct ibv_send_wr wr = request(a, IBV_WR_RDMA_WRITE_WITH_IMM, 1, SGE(a, 0, 5000));
    wr.imm_data = 77;
    post(a, wr);
    expect_quiet(a);
    assert_ok(try_receive(b, 2, NULL));
    struct ibv_wc wc = expect(b, 2, SUCCESS);
    assert_int_equal(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    assert_int_equal(wc.byte_len, 5000);
    assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
    assert_int_equal(wc.imm_data, 77);
    assert_pattern(b->data, 5000, 1);
    assert_int_equal(expect(a, 1, SUCCESS).opcode, IBV_WC_RDMA_WRITE);
}

/* The first round is posted before the queue pairs are connected, and the second after that. */
static void inline_data_is_copied_and_needs_no_key(void)
{
    struct end *a = END(0), *b = END(0);
    uint8_t text[60];
    struct ibv_sge parts[] = { { (uintptr_t)text, 10, 1 }, { (uintptr_t)text + 10, 50, 2 } };
    join(a, b);
    struct ibv_send_wr wr = request(a, IBV_WR_SEND, 1, parts);
    wr.num_sge = 2;
    wr.send_flags |= IBV_SEND_INLINE;
    for (uint64_t round = 0; round < 2; round++) {
        pattern_fill(text, sizeof text, round);
        post(a, wr);
        memset(text, 0, sizeof text);
        post_receive(b, 2, 0, sizeof text);
        expect(b, 2, SUCCESS);
        expect(a, 1, SUCCESS);
        assert_pattern(b->data, sizeof text, round);
    }
}

static void an_empty_operation_needs_no_key(void)
{
    struct end *a = END(0), *b = END(0);
    join(a, b);
    a->peer = (struct card){ 0 };
    for (enum ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++) {
        post(a, request(a, opcode, 1, opcode % 2 ? NULL : &(struct ibv_sge){ 1, 0, 1 }));
        if (opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ) {
            assert_ok(try_receive(b, 2, NULL));
            assert_int_equal(expect(b, 2, SUCCESS).byte_len, 0);
        }
        expect(a, 1, SUCCESS);
    }
}

static uint64_t fetch(struct end *end, enum ibv_wr_opcode opcode, uint64_t first, uint64_t swap)
{
    struct ibv_send_wr wr = request(end, opcode, 1, SGE(end, 0, 8));
    wr.wr.atomic.compare_add = first;
    wr.wr.atomic.swap = swap;
    post(end, wr);
    struct ibv_wc wc = expect(end, 1, SUCCESS);
    assert_int_equal(wc.opcode,
                     opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD);
    assert_int_equal(wc.byte_len, 8);
    return peek_word(end->data);
}

static void atomics_return_the_old_value(void)
{
    struct end *a = END(0), *b = END(0);
    join(a, b);
    memcpy(a->data, &(uint64_t){ 40 }, 8);
    post_op(a, IBV_WR_ATOMIC_WRITE, 1, 8);
    assert_int_equal(expect(a, 1, SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
    assert_int_equal(fetch(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), 40);
    assert_int_equal(fetch(a, IBV_WR_ATOMIC_CMP_AND_SWP, 41, 7), 42);
    assert_int_equal(fetch(a, IBV_WR_ATOMIC_CMP_AND_SWP, 42, UINT64_MAX), 42);
    assert_int_equal(fetch(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), UINT64_MAX);
    assert_int_equal(peek_word(b->data), 1);
}

static void a_fenced_send_carries_what_the_read_before_it_fetched(void)
{
    struct end *a = END(0), *b = END(0);
    join(a, b);
    pattern_fill(b->data, 100, 1);
    post_receive(b, 1, 100, 100);
    struct ibv_send_wr send = request(a, IBV_WR_SEND, 3, SGE(a, 0, 100));
    struct ibv_send_wr read = request(a, IBV_WR_RDMA_READ, 2, SGE(a, 0, 100));
    send.send_flags |= IBV_SEND_FENCE;
    read.next = &send;
    post(a, read);
    expect(b, 1, SUCCESS);
    expect(a, 2, SUCCESS);
    expect(a, 3, SUCCESS);
    assert_pattern(b->data + 100, 100, 1);
}

static void an_iova_names_the_bytes_on_both_sides(void)
{
    const uint64_t iova = UINT64_C(0xabc) << 48;
    struct end *a = END(0), *b = END(0);
    struct ibv_mr *source = ibv_reg_mr_iova(the_pd(), a->data, 100, iova, 0);
    struct ibv_mr *target = ibv_reg_mr(the_pd(), b->data, 100, ALL_ACCESS | IBV_ACCESS_ZERO_BASED);
    join(a, b);
    pattern_fill(a->data + 10, 8, 1);
    a->peer = (struct card){ 16, target->rkey };
    struct ibv_sge sge = { iova + 10, 8, source->lkey };
    post(a, request(a, IBV_WR_RDMA_WRITE, 1, &sge));
    expect(a, 1, SUCCESS);
    assert_pattern(b->data + 16, 8, 1);
    fetch(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0);
    assert_pattern(a->data, 8, 1);

    assert_ok(try_receive(b, 2, &(struct ibv_sge){ 92, 8, target->lkey }));
    post(a, request(a, IBV_WR_SEND, 3, &sge));
    expect(b, 2, SUCCESS);
    expect(a, 3, SUCCESS);
    assert_pattern(b->data + 92, 8, 1);

    a->peer.address = (uintptr_t)b->data;
    post_op(a, IBV_WR_RDMA_WRITE, 4, 1);
    expect(a, 4, REM_ACCESS_ERR);
    assert_ok(ibv_dereg_mr(source));
    assert_ok(ibv_dereg_mr(target));
}

/* ---- The send queue ---- */

static void polling_a_completion_frees_the_slots_before_it(void)
{
    struct end *a = END(0), *b = END(0);
    struct ibv_send_wr list[DEPTH + 2], *bad = NULL;
    struct ibv_sge *sge = SGE(a, 0, 1);
    join(a, b);
    for (size_t i = 0; i < COUNT_OF(list); i++) {
        list[i] = request(a, IBV_WR_RDMA_WRITE, i, sge);
        list[i].send_flags = i == 2 ? IBV_SEND_SIGNALED : 0;
        list[i].wr.rdma.remote_addr += i;
        list[i].next = i + 1 < COUNT_OF(list) ? &list[i + 1] : NULL;
    }
    a->data[0] = 1;
    assert_refused(ibv_post_send(a->qp, list, &bad), ENOMEM, "send queue is full, with %d", DEPTH);
    assert_ptr_equal(bad, &list[DEPTH]);
    WAIT_UNTIL(peek_byte(b->data + DEPTH - 1));
    expect_quiet(b);
    assert_int_equal(b->data[DEPTH], 0);
    assert_int_equal(try_post(a, list[DEPTH + 1]), ENOMEM);
    expect(a, 2, SUCCESS);
    for (int i = 0; i < 3; i++)
        post(a, list[DEPTH + 1]);
    expect_quiet(a);
    assert_int_equal(try_post(a, list[DEPTH + 1]), ENOMEM);
}

static void sq_sig_all_signals_each_request(void)
{
    struct end *a = END(.signals_all = true), *b = END(0);
    join(a, b);
    for (uint64_t id = 0; id < 3 * (uint64_t)DEPTH; id++) {
        post(a, ((struct ibv_send_wr){ .wr_id = id, .opcode = IBV_WR_RDMA_WRITE }));
        expect(a, id, SUCCESS);
    }
}

/* ---- The extended calls ---- */

static void a_batch_posts_each_kind_of_operation(void)
{
    struct end *a = END(.send_ops = IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE |
                                    IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                                    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
    struct end *b = END(0);
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
    uint64_t value = 40, *words = (uint64_t *)(void *)a->data;
    char text[] = "ab c";
    assert_null(ibv_qp_to_qp_ex(b->qp));
    join(a, b);
    post_receive(b, 1, 8, 16);
    ibv_wr_start(qp);
    ibv_wr_rdma_write(qp, a->peer.rkey, a->peer.address);
    ibv_wr_set_inline_data(qp, &value, sizeof value);
    value = 0;
    ibv_wr_atomic_fetch_add(qp, a->peer.rkey, a->peer.address, 2);
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)&words[0], 8);
    ibv_wr_atomic_cmp_swp(qp, a->peer.rkey, a->peer.address, 42, 50);
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)&words[1], 8);
    ibv_wr_rdma_read(qp, a->peer.rkey, a->peer.address);
    ibv_wr_set_sge_list(qp, 1, SGE(a, 16, 8));
    qp->wr_id = 2;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_send_imm(qp, 9);
    ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){ { text, 2 }, { text + 3, 2 } });
    assert_ok(ibv_wr_complete(qp));
    expect(a, 2, SUCCESS);
    assert_int_equal(expect(b, 1, SUCCESS).imm_data, 9);
    assert_memory_equal(words, ((uint64_t[]){ 40, 42, 50 }), 24);
    assert_string_equal((char *)b->data + 8, "abc");
}

static void stage_writes(struct ibv_qp_ex *qp, int count)
{
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    for (qp->wr_id = 0; qp->wr_id < (uint64_t)count; qp->wr_id++)
        ibv_wr_rdma_write(qp, 0, 0);
}

static void a_batch_is_posted_whole_or_not_at_all(void)
{
    struct end *a = END(.send_ops = IBV_QP_EX_WITH_RDMA_WRITE);
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
    join(a, END(0));
    stage_writes(qp, 2);
    ibv_wr_abort(qp);
    stage_writes(qp, DEPTH + 1);
    assert_refused(ibv_wr_complete(qp), ENOMEM, "send queue is full");
    stage_writes(qp, 2);
    assert_refused((ibv_wr_set_inline_data(qp, a->data, 65), ibv_wr_complete(qp)), ENOMEM,
                   "exceeds max_inline_data, 64");
    expect_quiet(a);
    stage_writes(qp, DEPTH);
    assert_ok(ibv_wr_complete(qp));
    for (uint64_t id = 0; id < DEPTH; id++)
        expect(a, id, SUCCESS);
}

static void an_extended_cq_gives_one_completion_at_a_time(void)
{
    struct ibv_cq_init_attr_ex attr = { .cqe = 4, .wc_flags = IBV_WC_STANDARD_FLAGS };
    struct ibv_poll_cq_attr poll = { 0 };
    struct ibv_cq_ex *cq = ibv_create_cq_ex(the_context(), &attr);
    struct end *a = END(0), *b = END(.cq = ibv_cq_ex_to_cq(cq));
    join(a, b);
    assert_int_equal(ibv_start_poll(cq, &poll), ENOENT);
    for (uint32_t id = 1; id <= 2; id++) {
        struct ibv_send_wr wr = request(a, IBV_WR_SEND_WITH_IMM, id, SGE(a, 0, id));
        wr.imm_data = 10 + id;
        post_receive(b, id, 0, 8);
        post(a, wr);
        expect(a, id, SUCCESS);
    }
    assert_ok(ibv_start_poll(cq, &poll));
    for (uint32_t id = 1; id <= 2; id++) {
        assert_int_equal(cq->wr_id, id);
        assert_int_equal(cq->status, IBV_WC_SUCCESS);
        assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
        assert_int_equal(ibv_wc_read_byte_len(cq), id);
        assert_int_equal(ibv_wc_read_imm_data(cq), 10 + id);
        assert_int_equal(ibv_wc_read_qp_num(cq), b->qp->qp_num);
        assert_int_equal(ibv_wc_read_wc_flags(cq), IBV_WC_WITH_IMM);
        assert_int_equal(ibv_next_poll(cq), id == 1 ? 0 : ENOENT);
    }
    ibv_end_poll(cq);
    destroy_qp(b);
    assert_ok(ibv_destroy_cq(b->cq));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERBS_TEST(messages_of_any_length_come_back),
        VERBS_TEST(a_target_serves_accesses_with_no_call_and_the_last_byte_lands_last),
        VERBS_TEST(two_processes_can_both_send_first),
        VERBS_TEST(atomics_of_two_processes_lose_no_update),
        VERBS_TEST(a_child_of_fork_has_objects_of_its_own),
        VERBS_TEST(two_queue_pairs_of_a_process_can_both_send_first),
        VERBS_TEST(a_queue_pair_can_be_its_own_peer),
        VERBS_TEST(a_send_waits_until_its_peer_is_ready_to_receive),
        VERBS_TEST(a_lid_alone_names_the_peer),
        VERBS_TEST(a_process_can_have_more_than_255_queue_pairs),
        VERBS_TEST(lists_of_buffers_gather_and_scatter),
        VERBS_TEST(a_write_with_an_immediate_uses_a_receive),
        VERBS_TEST(inline_data_is_copied_and_needs_no_key),
        VERBS_TEST(an_empty_operation_needs_no_key),
        VERBS_TEST(atomics_return_the_old_value),
        VERBS_TEST(a_fenced_send_carries_what_the_read_before_it_fetched),
        VERBS_TEST(an_iova_names_the_bytes_on_both_sides),
        VERBS_TEST(polling_a_completion_frees_the_slots_before_it),
        VERBS_TEST(sq_sig_all_signals_each_request),
        VERBS_TEST(a_batch_posts_each_kind_of_operation),
        VERBS_TEST(a_batch_is_posted_whole_or_not_at_all),
        VERBS_TEST(an_extended_cq_gives_one_completion_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
