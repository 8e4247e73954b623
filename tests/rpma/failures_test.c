/* SPDX-License-Identifier: BSD-3-Clause */
/* Operations that fail: the status of each fault, and what it does to the rest. */
#include "fixture.h"

#include <string.h>

enum { FAULTY = 2 };

/* Surrounds an unsignalled operation that must fail, as FAULTY, with others. */
static void check_fault(int (*post_faulty)(struct pair *), enum ibv_wc_status status)
{
    struct pair pair;
    uint32_t qp_num;

    pair_open(&pair, new_cfg(1, false));
    struct side *side = &pair.client;
    memset(side->memory, 1, SIDE_MEMORY);
    assert_ok(rpma_recv(side->conn, NULL, 0, 0, id(10)));
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(20)));
    assert_ok(rpma_write(side->conn, side->remote, 0, side->mr, 0, 8, ALWAYS, id(1)));
    assert_ok(post_faulty(&pair));
    assert_ok(rpma_write(side->conn, side->remote, 8, side->mr, 0, 8, ON_ERROR, id(3)));

    assert_ok(rpma_conn_get_qp_num(side->conn, &qp_num));
    expect_success(side->cq, 1, IBV_WC_RDMA_WRITE);
    assert_int_equal(expect_failure(side->cq, FAULTY, status).qp_num, qp_num);
    assert_ok(rpma_send(side->conn, NULL, 0, 0, ON_ERROR, id(4)));
    assert_ok(rpma_recv(side->conn, NULL, 0, 0, id(11)));
    expect_failure(side->cq, 3, IBV_WC_WR_FLUSH_ERR);
    expect_failure(side->cq, 4, IBV_WC_WR_FLUSH_ERR);
    expect_failure(side->rcq, 10, IBV_WC_WR_FLUSH_ERR);
    expect_failure(side->rcq, 11, IBV_WC_WR_FLUSH_ERR);
    expect_failure(pair.server.rcq, 20, IBV_WC_WR_FLUSH_ERR);
    assert_filled(pair.server.memory, 8, 1);
    assert_filled(pair.server.memory + 8, SIDE_MEMORY - 8, 0);

    assert_ok(rpma_conn_disconnect(side->conn));
    expect_event(side->conn, RPMA_CONN_CLOSED);
    expect_event(pair.server.conn, RPMA_CONN_CLOSED);
    pair_close(&pair);
}

static int write_past_the_end(struct pair *pair)
{
    struct side *side = &pair->client;
    return rpma_write(side->conn, side->remote, SIDE_MEMORY - 7, side->mr, 0, 8, ON_ERROR,
                      id(FAULTY));
}

static int read_at_an_offset_that_wraps(struct pair *pair)
{
    struct side *side = &pair->client;
    return rpma_read(side->conn, side->mr, 0, side->remote, SIZE_MAX, 8, ON_ERROR, id(FAULTY));
}

static int atomic_write_past_the_end(struct pair *pair)
{
    struct side *side = &pair->client;
    return rpma_atomic_write(side->conn, side->remote, SIDE_MEMORY, "1234567", ON_ERROR,
                             id(FAULTY));
}

static int flush_past_the_end(struct pair *pair)
{
    struct side *side = &pair->client;
    return rpma_flush(side->conn, side->remote, SIDE_MEMORY + 8, 8, RPMA_FLUSH_TYPE_VISIBILITY,
                      ON_ERROR, id(FAULTY));
}

static int write_to_a_deregistered_region(struct pair *pair)
{
    struct rpma_mr_local *gone =
        new_region(&pair->server, pair->server.memory + KIB, 8, VOLATILE_USAGE);
    struct rpma_mr_remote *remote = remote_of(gone);

    assert_ok(rpma_mr_dereg(&gone));
    int result =
        rpma_write(pair->client.conn, remote, 0, pair->client.mr, 0, 8, ON_ERROR, id(FAULTY));
    assert_ok(rpma_mr_remote_delete(&remote));
    return result;
}

static void a_remote_fault_is_an_access_error_and_flushes_both_sides(void)
{
    check_fault(write_past_the_end, IBV_WC_REM_ACCESS_ERR);
    check_fault(read_at_an_offset_that_wraps, IBV_WC_REM_ACCESS_ERR);
    check_fault(atomic_write_past_the_end, IBV_WC_REM_ACCESS_ERR);
    check_fault(flush_past_the_end, IBV_WC_REM_ACCESS_ERR);
    check_fault(write_to_a_deregistered_region, IBV_WC_REM_ACCESS_ERR);
}

static int send_past_the_local_end(struct pair *pair)
{
    return rpma_send(pair->client.conn, pair->client.mr, SIDE_MEMORY, 1, ON_ERROR, id(FAULTY));
}

static int read_to_a_local_offset_that_wraps(struct pair *pair)
{
    struct side *side = &pair->client;
    return rpma_read(side->conn, side->mr, SIZE_MAX, side->remote, 0, 8, ON_ERROR, id(FAULTY));
}

static int write_from_the_region_of_another_peer(struct pair *pair)
{
    struct side *side = &pair->client;
    return rpma_write(side->conn, side->remote, 16, pair->server.mr, 0, 8, ON_ERROR, id(FAULTY));
}

static void a_local_fault_is_a_protection_error_in_its_turn(void)
{
    check_fault(send_past_the_local_end, IBV_WC_LOC_PROT_ERR);
    check_fault(read_to_a_local_offset_that_wraps, IBV_WC_LOC_PROT_ERR);
    check_fault(write_from_the_region_of_another_peer, IBV_WC_LOC_PROT_ERR);
}

static enum ibv_wc_status try_access(struct pair *pair, bool reads, int local_usage, int far_usage)
{
    struct side *side = &pair->client;
    struct rpma_mr_local *local = new_region(side, side->memory, 8, local_usage);
    struct rpma_mr_local *far = new_region(&pair->server, pair->server.memory, 8, far_usage);
    struct rpma_mr_remote *remote = remote_of(far);

    pair_connect(pair, NULL, NULL);
    assert_ok(reads ? rpma_read(side->conn, local, 0, remote, 0, 8, ALWAYS, NULL)
                    : rpma_write(side->conn, remote, 0, local, 0, 8, ALWAYS, NULL));
    enum ibv_wc_status status = next_completion(side->cq).status;
    side_hang_up(side);
    side_hang_up(&pair->server);
    assert_ok(rpma_mr_remote_delete(&remote));
    assert_ok(rpma_mr_dereg(&far));
    assert_ok(rpma_mr_dereg(&local));
    return status;
}

static void each_usage_bit_grants_what_it_does_on_infiniband(void)
{
    const int readable = RPMA_MR_USAGE_READ_SRC | RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY |
                         RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT;
    const int locally_writable = RPMA_MR_USAGE_READ_DST | RPMA_MR_USAGE_WRITE_SRC |
                                 RPMA_MR_USAGE_WRITE_DST | RPMA_MR_USAGE_RECV;
    struct pair pair;

    pair_listen(&pair);
    for (int bit = 1; bit <= RPMA_MR_USAGE_RECV; bit <<= 1) {
        assert_int_equal(try_access(&pair, true, VOLATILE_USAGE, bit),
                         bit & readable ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
        assert_int_equal(try_access(&pair, false, VOLATILE_USAGE, bit),
                         bit == RPMA_MR_USAGE_WRITE_DST ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
        assert_int_equal(try_access(&pair, true, bit, VOLATILE_USAGE),
                         bit & locally_writable ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
        assert_int_equal(try_access(&pair, false, bit, VOLATILE_USAGE), IBV_WC_SUCCESS);
    }
    pair_close(&pair);
}

/* Sends 9 bytes to the receive that the server has posted as 1. */
static void check_failed_receive(struct pair *pair, enum ibv_wc_status status)
{
    memset(pair->client.memory, 1, 9);
    expect_empty(pair->server.cq);
    assert_ok(rpma_recv(pair->server.conn, NULL, 0, 0, id(2)));
    assert_ok(rpma_send(pair->client.conn, pair->client.mr, 0, 9, ON_ERROR, id(3)));
    expect_failure(pair->server.cq, 1, status);
    expect_failure(pair->server.cq, 2, IBV_WC_WR_FLUSH_ERR);
    struct ibv_wc wc = next_completion(pair->client.cq);
    assert_int_equal(wc.wr_id, 3);
    assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
    if (status == IBV_WC_LOC_LEN_ERR)
        assert_int_equal(wc.status, IBV_WC_REM_INV_REQ_ERR);
    assert_filled(pair->server.memory + 8, SIDE_MEMORY - 8, 0);
    pair_close(pair);
}

static void a_message_too_long_for_its_receive_fails_on_both_sides(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(rpma_recv(pair.server.conn, pair.server.mr, 0, 8, id(1)));
    check_failed_receive(&pair, IBV_WC_LOC_LEN_ERR);
}

static void a_receive_outside_its_region_fails_when_its_message_comes(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(rpma_recv(pair.server.conn, pair.server.mr, SIDE_MEMORY - 1, 100, id(1)));
    check_failed_receive(&pair, IBV_WC_LOC_PROT_ERR);
}

static void a_receive_does_not_outlive_its_region(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(rpma_recv(pair.server.conn, pair.server.mr, 100, 100, id(1)));
    assert_ok(rpma_mr_dereg(&pair.server.mr));
    check_failed_receive(&pair, IBV_WC_LOC_PROT_ERR);
}

static void a_peer_or_queue_deleted_too_soon_says_so_and_keeps_its_users_working(void)
{
    struct rpma_conn_cfg *cfg = new_cfg(0, false);
    struct rpma_srq *srq;
    struct pair pair;

    pair_listen(&pair);
    assert_ok(rpma_srq_new(pair.server.peer, NULL, &srq));
    assert_ok(rpma_conn_cfg_set_srq(cfg, srq));
    pair_connect(&pair, NULL, cfg);
    assert_ok(rpma_srq_recv(srq, NULL, 0, 0, NULL));
    assert_int_equal(rpma_srq_delete(&srq), RPMA_E_PROVIDER);
    assert_int_equal(rpma_peer_delete(&pair.server.peer), RPMA_E_PROVIDER);
    assert_true(!srq && !pair.server.peer);

    assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ALWAYS, id(1)));
    expect_success(pair.client.cq, 1, IBV_WC_SEND);
    assert_ok(rpma_conn_cfg_delete(&cfg));
    pair_close(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_remote_fault_is_an_access_error_and_flushes_both_sides),
        ISOLATED_TEST(a_local_fault_is_a_protection_error_in_its_turn),
        ISOLATED_TEST(each_usage_bit_grants_what_it_does_on_infiniband),
        ISOLATED_TEST(a_message_too_long_for_its_receive_fails_on_both_sides),
        ISOLATED_TEST(a_receive_outside_its_region_fails_when_its_message_comes),
        ISOLATED_TEST(a_receive_does_not_outlive_its_region),
        ISOLATED_TEST(a_peer_or_queue_deleted_too_soon_says_so_and_keeps_its_users_working),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
