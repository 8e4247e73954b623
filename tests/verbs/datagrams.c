/* SPDX-License-Identifier: BSD-3-Clause */
/* The unreliable queue pairs, UD and UC. Their sends succeed whatever happens at the peer. */
#include "fixture.h"

#include <arpa/inet.h>
#include <netinet/ip.h>

enum { MTU = 4096 };

static struct end *new_ud(void)
{
    struct end *end = END(.type = IBV_QPT_UD);
    advance(end, IBV_QPS_RTS);
    return end;
}

static void post_datagram(struct end *from, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey,
                          size_t length)
{
    struct ibv_send_wr wr = request(from, IBV_WR_SEND, 1, SGE(from, 0, length));
    wr.wr.ud.ah = ah;
    wr.wr.ud.remote_qpn = qpn;
    wr.wr.ud.remote_qkey = qkey;
    post(from, wr);
}

static struct ibv_ah *new_ah(void)
{
    struct ibv_ah_attr address = own_address();
    struct ibv_ah *ah = ibv_create_ah(the_pd(), &address);
    assert_non_null(ah);
    return ah;
}

static void send_datagram(struct end *from, uint32_t qpn, uint32_t qkey, size_t length)
{
    struct ibv_ah *ah = new_ah();
    post_datagram(from, ah, qpn, qkey, length);
    expect(from, 1, SUCCESS);
    assert_ok(ibv_destroy_ah(ah));
}

/* ---- UD ---- */

static void answer_the_sender(struct peer *parent)
{
    struct end *end = END(.type = IBV_QPT_UD);
    advance(end, IBV_QPS_INIT);
    post_receive(end, 2, 100, GRH + MTU);
    join_peer(end, parent);
    struct ibv_wc wc = expect(end, 2, SUCCESS);
    assert_int_equal(wc.byte_len, GRH + MTU);
    assert_int_equal(wc.src_qp, end->peer.qpn);
    assert_pattern(end->data + 100 + GRH, MTU, 1);

    struct ibv_ah *ah = ibv_create_ah_from_wc(the_pd(), &wc, (void *)(end->data + 100), 1);
    assert_non_null(ah);
    pattern_fill(end->data, 10, 2);
    post_datagram(end, ah, wc.src_qp, QKEY, 10);
    expect(end, 1, SUCCESS);
    assert_ok(ibv_destroy_ah(ah));
}

static void a_receiver_can_answer_from_the_completion_and_exit(void)
{
    struct peer *peer = start_peer(answer_the_sender);
    struct end *end = END(.type = IBV_QPT_UD);
    join_peer(end, peer);
    pattern_fill(end->data, MTU, 1);
    peer_stop(peer);
    struct ibv_ah *ah = new_ah();
    post_receive(end, 2, MTU, GRH + 10);
    post_datagram(end, ah, end->peer.qpn, QKEY, MTU);
    peer_resume(peer);
    for (int i = 0; i < 2; i++)
        assert_int_equal(next_completion(end->cq, HERE).status, IBV_WC_SUCCESS);
    assert_pattern(end->data + MTU + GRH, 10, 2);
    assert_ok(ibv_destroy_ah(ah));
    peer_finish(peer);
}

static void the_header_is_that_of_roce_v2_and_may_span_buffers(void)
{
    struct end *a = new_ud(), *b = new_ud();
    struct ibv_sge parts[] = { *SGE(b, 0, 30), *SGE(b, 30, 10), *SGE(b, 100, 5) };
    struct ibv_recv_wr receive = { 2, NULL, parts, 3 }, *bad;
    struct iphdr ip;
    uint32_t sum = 0;
    assert_ok(ibv_post_recv(b->qp, &receive, &bad));
    memcpy(a->data, "hello", 6);
    send_datagram(a, b->qp->qp_num, QKEY, 5);
    struct ibv_wc wc = expect(b, 2, SUCCESS);
    assert_int_equal(wc.byte_len, GRH + 5);
    assert_int_equal(wc.wc_flags, IBV_WC_GRH);
    assert_int_equal(wc.src_qp, a->qp->qp_num);
    assert_string_equal((char *)b->data + 100, "hello");
    memcpy(&ip, b->data + 20, sizeof ip);
    assert_int_equal(ip.version, 4);
    assert_int_equal(ntohl(ip.saddr), INADDR_LOOPBACK);
    assert_int_equal(ntohl(ip.daddr), INADDR_LOOPBACK);
    for (size_t i = 20; i < GRH; i += 2)
        sum += (uint32_t)(b->data[i] << 8 | b->data[i + 1]);
    assert_int_equal(sum % UINT16_MAX, 0);
}

static void a_queue_pair_talks_to_many_and_to_itself(void)
{
    struct end *ends[] = { new_ud(), new_ud(), new_ud() };
    for (size_t i = 0; i < 18; i++) {
        struct end *from = ends[i / 3 % 3], *to = ends[i % 3];
        struct ibv_ah *ah = new_ah();
        post_receive(to, 2, 100, 100);
        post_datagram(from, ah, to->qp->qp_num, QKEY, i);
        struct ibv_wc first = next_completion(from->cq, HERE), wc = next_completion(to->cq, HERE);
        assert_int_equal(first.status | wc.status, IBV_WC_SUCCESS);
        wc = first.opcode == IBV_WC_RECV ? first : wc;
        assert_int_equal(wc.src_qp, from->qp->qp_num);
        assert_int_equal(wc.byte_len, GRH + i);
        assert_ok(ibv_destroy_ah(ah));
    }
}

static void a_datagram_needs_the_qkey(void)
{
    struct end *a = new_ud(), *b = new_ud();
    post_receive(b, 2, 0, 100);
    capture_log();
    send_datagram(a, b->qp->qp_num, 0x4321, 1);
    await_log(b, "the Q_Key 0x4321 is dropped; the QP's is 0x1234");
    send_datagram(a, b->qp->qp_num, UINT32_C(1) << 31, 2); /* that stands for the sender's own */
    assert_int_equal(expect(b, 2, SUCCESS).byte_len, GRH + 2);
}

static void a_datagram_with_no_receive_is_dropped(void)
{
    struct end *a = new_ud(), *b = new_ud();
    capture_log();
    send_datagram(a, b->qp->qp_num, QKEY, 1);
    await_log(b, "1 bytes found no receive, and is dropped");
    post_receive(b, 2, 0, 100);
    send_datagram(a, b->qp->qp_num, QKEY, 2);
    assert_int_equal(expect(b, 2, SUCCESS).byte_len, GRH + 2);
}

static void a_datagram_to_no_queue_pair_harms_nothing(void)
{
    struct end *a = new_ud(), *b = new_ud(), *gone = new_ud();
    uint32_t qpn = gone->qp->qp_num;
    post_receive(gone, 2, 0, 100);
    send_datagram(a, qpn, QKEY, 1);
    expect(gone, 2, SUCCESS);
    destroy_qp(gone);
    for (int i = 0; i < 2 * DEPTH; i++)
        send_datagram(a, qpn, QKEY, 1);
    post_receive(b, 2, 0, 100);
    send_datagram(a, b->qp->qp_num, QKEY, 1);
    expect(b, 2, SUCCESS);
}

static void a_datagram_must_fit_the_mtu_and_the_receive(void)
{
    struct end *a = new_ud(), *b = new_ud();
    struct ibv_ah *ah = new_ah();
    post_receive(b, 2, 0, GRH + 7);
    send_datagram(a, b->qp->qp_num, QKEY, 8);
    expect(b, 2, LOC_LEN_ERR);
    assert_refused(try_post(a, request(a, IBV_WR_SEND, 1, NULL)), EINVAL, "address handle");
    assert_refused(try_post(a, request(a, IBV_WR_RDMA_WRITE, 1, NULL)), EINVAL, "this type of QP");
    capture_log();
    post_datagram(a, ah, b->qp->qp_num, QKEY, MTU + 1);
    assert_logged("4097 bytes, but takes at most 4096");
    expect(a, 1, LOC_LEN_ERR);
    assert_ok(ibv_destroy_ah(ah));
}

static void a_batch_can_address_a_datagram(void)
{
    struct end *a = END(.type = IBV_QPT_UD, .send_ops = IBV_QP_EX_WITH_SEND), *b = new_ud();
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
    struct ibv_ah *ah = new_ah();
    advance(a, IBV_QPS_RTS);
    post_receive(b, 2, 0, 100);
    ibv_wr_start(qp);
    ibv_wr_send(qp);
    ibv_wr_set_ud_addr(qp, ah, b->qp->qp_num, QKEY);
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->data, 3);
    assert_ok(ibv_wr_complete(qp));
    assert_int_equal(expect(b, 2, SUCCESS).byte_len, GRH + 3);
    assert_ok(ibv_destroy_ah(ah));
}

/* ---- UC ---- */

static void uc_sends_and_writes_but_does_not_read(void)
{
    struct end *a = END(.type = IBV_QPT_UC), *b = END(.type = IBV_QPT_UC);
    join(a, b);
    deliver(a, b);
    deliver(b, a);
    pattern_fill(a->data, AREA, 1);
    assert_ok(try_receive(b, 2, NULL));
    post_op(a, IBV_WR_RDMA_WRITE_WITH_IMM, 1, AREA);
    assert_int_equal(expect(b, 2, SUCCESS).byte_len, AREA);
    expect(a, 1, SUCCESS);
    assert_pattern(b->data, AREA, 1);
    assert_refused(try_post(a, request(a, IBV_WR_RDMA_READ, 1, NULL)), EINVAL, "this type of QP");
}

static void uc_drops_what_finds_no_receive(void)
{
    const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
    struct end *a = END(.type = IBV_QPT_UC), *b = END(.type = IBV_QPT_UC);
    join(a, b);
    for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
        capture_log();
        post_op(a, opcodes[i], 1, AREA);
        expect(a, 1, SUCCESS);
        await_log(b, "found no receive, and is dropped");
        deliver(a, b);
    }
}

static void uc_survives_a_bad_rkey(void)
{
    struct end *a = END(.type = IBV_QPT_UC), *b = END(.type = IBV_QPT_UC);
    join(a, b);
    a->peer.rkey = ~a->peer.rkey;
    post_op(a, IBV_WR_RDMA_WRITE, 1, 8);
    expect(a, 1, SUCCESS);
    deliver(a, b);

    post_receive(b, 2, 0, 8);
    post_op(a, IBV_WR_RDMA_WRITE_WITH_IMM, 1, 8);
    expect(a, 1, SUCCESS);
    post_op(a, IBV_WR_SEND, 1, 5);
    assert_int_equal(expect(b, 2, SUCCESS).byte_len, 5);
    expect(a, 1, SUCCESS);
    expect_no_async();
}

/* UCX finds a datagram's addresses by `sl`, in which 2 stands for an IPv4 header. */
static void a_completion_names_the_kind_of_header(void)
{
    struct end *from = new_ud(), *to = new_ud();
    post_receive(to, 2, 0, GRH + 8);
    send_datagram(from, to->qp->qp_num, QKEY, 8);
    assert_int_equal(expect(to, 2, SUCCESS).sl, 2);
}

static void a_cq_cannot_shrink_below_the_datagrams_in_flight(void)
{
    enum { SENDS = 6 };
    struct end *from = new_ud(), *to = new_ud();
    struct ibv_ah *ah = new_ah();
    for (int i = 0; i < SENDS; i++)
        post_datagram(from, ah, to->qp->qp_num, QKEY, 8);
    assert_int_equal(ibv_resize_cq(from->cq, SENDS - 1), EINVAL);
    for (int i = 0; i < SENDS; i++)
        expect(from, 1, SUCCESS);
    assert_ok(ibv_destroy_ah(ah));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERBS_TEST(a_completion_names_the_kind_of_header),
        VERBS_TEST(a_cq_cannot_shrink_below_the_datagrams_in_flight),
        VERBS_TEST(a_receiver_can_answer_from_the_completion_and_exit),
        VERBS_TEST(the_header_is_that_of_roce_v2_and_may_span_buffers),
        VERBS_TEST(a_queue_pair_talks_to_many_and_to_itself),
        VERBS_TEST(a_datagram_needs_the_qkey),
        VERBS_TEST(a_datagram_with_no_receive_is_dropped),
        VERBS_TEST(a_datagram_to_no_queue_pair_harms_nothing),
        VERBS_TEST(a_datagram_must_fit_the_mtu_and_the_receive),
        VERBS_TEST(a_batch_can_address_a_datagram),
        VERBS_TEST(uc_sends_and_writes_but_does_not_read),
        VERBS_TEST(uc_drops_what_finds_no_receive),
        VERBS_TEST(uc_survives_a_bad_rkey),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
