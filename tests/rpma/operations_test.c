/* SPDX-License-Identifier: BSD-3-Clause */
/* What each librpma operation does when it succeeds. */
#include "fixture.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#define PERSISTENT RPMA_FLUSH_TYPE_PERSISTENT
#define VISIBILITY RPMA_FLUSH_TYPE_VISIBILITY

static void large_transfers_arrive_whole(void)
{
    const size_t size = 3 * MIB + 5;
    uint8_t *source = pattern_new(size, 1), *target = zeroes_new(2 * size);
    struct pair pair;

    pair_open(&pair, NULL);
    struct rpma_mr_local *from = new_region(&pair.client, source, size, RPMA_MR_USAGE_READ_DST);
    struct rpma_mr_local *to = new_region(&pair.server, target, 2 * size, VOLATILE_USAGE);
    struct rpma_mr_remote *remote = remote_of(to);

    /* The write is in place by the time the message behind it is received. */
    assert_ok(rpma_recv(pair.server.conn, to, size, size, id(1)));
    assert_ok(rpma_write(pair.client.conn, remote, 0, from, 0, size, ON_ERROR, NULL));
    assert_ok(rpma_send(pair.client.conn, from, 0, size, ALWAYS, id(2)));
    assert_int_equal(expect_success(pair.server.cq, 1, IBV_WC_RECV).byte_len, size);
    assert_pattern(target, size, 1);
    assert_pattern(target + size, size, 1);
    expect_success(pair.client.cq, 2, IBV_WC_SEND);

    /* A post copies what it needs of the remote region. */
    memset(source, 0, size);
    assert_ok(rpma_read(pair.client.conn, from, 0, remote, size, size, ALWAYS, id(3)));
    assert_ok(rpma_mr_remote_delete(&remote));
    expect_success(pair.client.cq, 3, IBV_WC_RDMA_READ);
    assert_pattern(source, size, 1);
    assert_ok(rpma_mr_dereg(&from));
    assert_ok(rpma_mr_dereg(&to));
    pair_close(&pair);
    free(source);
    free(target);
}

static void lengths_are_cut_to_32_bits(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    assert_ok(rpma_read(side->conn, side->mr, 0, side->remote, 0, 4 * GIB + 5, ALWAYS, id(1)));
    assert_int_equal(expect_success(side->cq, 1, IBV_WC_RDMA_READ).byte_len, 5);
    pair_close(&pair);
}

static void empty_operations_need_no_region(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(1)));
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(2)));
    assert_ok(rpma_read(side->conn, NULL, 0, NULL, 0, 0, ALWAYS, id(3)));
    assert_ok(rpma_write(side->conn, NULL, 0, NULL, 0, 0, ALWAYS, id(4)));
    assert_ok(rpma_write_with_imm(side->conn, NULL, 0, NULL, 0, 0, ALWAYS, 7, id(5)));
    assert_ok(rpma_send(side->conn, NULL, 0, 0, ALWAYS, id(6)));
    expect_success(side->cq, 3, IBV_WC_RDMA_READ);
    expect_success(side->cq, 4, IBV_WC_RDMA_WRITE);
    expect_success(side->cq, 5, IBV_WC_RDMA_WRITE);
    expect_success(side->cq, 6, IBV_WC_SEND);
    assert_int_equal(expect_success(pair.server.cq, 1, IBV_WC_RECV_RDMA_WITH_IMM).byte_len, 0);
    struct ibv_wc wc = expect_success(pair.server.cq, 2, IBV_WC_RECV);
    assert_true(wc.byte_len == 0 && wc.wc_flags == 0);
    pair_close(&pair);
}

static void immediates_arrive_in_network_order(void)
{
    struct pair pair;

    pair_open(&pair, new_cfg(2, false));
    struct side *side = &pair.client, *server = &pair.server;
    pattern_fill(side->memory, 100, 1);
    assert_ok(rpma_recv(server->conn, server->mr, 0, 200, id(1)));
    assert_ok(rpma_recv(server->conn, server->mr, 200, 1, id(2)));
    assert_ok(rpma_send_with_imm(side->conn, side->mr, 0, 100, ON_ERROR, 0x01020304, NULL));
    assert_ok(rpma_write_with_imm(side->conn, side->remote, KIB, side->mr, 0, 99, ON_ERROR,
                                  0xa0b0c0d0, NULL));

    struct ibv_wc wc = expect_success(server->rcq, 1, IBV_WC_RECV);
    assert_true(wc.wc_flags == IBV_WC_WITH_IMM && wc.byte_len == 100);
    assert_int_equal(ntohl(wc.imm_data), 0x01020304);
    assert_pattern(server->memory, 100, 1);
    wc = expect_success(server->rcq, 2, IBV_WC_RECV_RDMA_WITH_IMM);
    assert_true(wc.wc_flags == IBV_WC_WITH_IMM && wc.byte_len == 99);
    assert_int_equal(ntohl(wc.imm_data), 0xa0b0c0d0);
    assert_pattern(server->memory + KIB, 99, 1);
    assert_int_equal(server->memory[200], 0);
    expect_empty(server->cq);
    pair_close(&pair);
}

static void early_receives_are_filled_before_the_program_has_seen_the_connection(void)
{
    struct pair pair;

    pair_listen(&pair);
    struct side *sides[] = { &pair.client, &pair.server };
    for (size_t i = 0; i < 2; i++) {
        struct rpma_conn_req *req =
            i ? side_next_request(sides[i], NULL) : side_request(sides[i], pair.port, NULL);
        pattern_fill(sides[i]->memory, 10, i);
        assert_ok(rpma_conn_req_recv(req, sides[i]->mr, 10, 10, id(i)));
        side_connect(sides[i], req);
    }
    for (size_t i = 0; i < 2; i++) {
        side_await_established(sides[i]);
        assert_ok(rpma_send(sides[i]->conn, sides[i]->mr, 0, 10, ON_ERROR, NULL));
        expect_success(sides[!i]->cq, !i, IBV_WC_RECV);
        assert_pattern(sides[!i]->memory + 10, 10, i);
    }
    pair_close(&pair);
}

static void a_message_and_what_follows_it_wait_for_a_receive(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    memset(side->memory, 1, 8);
    assert_ok(rpma_send(side->conn, side->mr, 0, 8, ALWAYS, id(1)));
    assert_ok(rpma_write(side->conn, side->remote, 8, side->mr, 0, 8, ALWAYS, id(2)));
    sleep_us(A_WHILE);
    expect_empty(side->cq);
    assert_int_equal(peek_byte(pair.server.memory + 8), 0);

    assert_ok(rpma_recv(pair.server.conn, pair.server.mr, 0, 8, id(3)));
    expect_success(side->cq, 1, IBV_WC_SEND);
    expect_success(side->cq, 2, IBV_WC_RDMA_WRITE);
    expect_success(pair.server.cq, 3, IBV_WC_RECV);
    assert_filled(pair.server.memory, 16, 1);
    pair_close(&pair);
}

static struct rpma_srq *new_srq(struct side *side, uint32_t rcq_size, struct rpma_conn_cfg *user)
{
    struct rpma_srq_cfg *cfg;
    struct rpma_srq *srq;

    assert_ok(rpma_srq_cfg_new(&cfg));
    assert_ok(rpma_srq_cfg_set_rcq_size(cfg, rcq_size));
    assert_ok(rpma_srq_new(side->peer, cfg, &srq));
    assert_ok(rpma_srq_cfg_delete(&cfg));
    assert_ok(rpma_conn_cfg_set_srq(user, srq));
    return srq;
}

static void shared_receives_complete_on_the_nearest_queue(void)
{
    static const uint32_t sizes[][2] = { { 1, 1 }, { 0, 1 }, { 0, 0 } }; /* SRQ's, connection's */

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct rpma_conn_cfg *cfg = new_cfg(sizes[i][1], false);
        struct rpma_cq *srq_cq;
        struct pair pair;

        pair_listen(&pair);
        struct rpma_srq *srq = new_srq(&pair.server, sizes[i][0], cfg);
        pair_connect(&pair, NULL, cfg);
        assert_ok(rpma_srq_get_rcq(srq, &srq_cq));
        assert_int_equal(srq_cq != NULL, i == 0);
        assert_int_equal(pair.server.rcq != NULL, i == 1);
        assert_int_equal(rpma_recv(pair.server.conn, NULL, 0, 0, NULL), RPMA_E_PROVIDER);

        struct rpma_cq *cq = (struct rpma_cq *[]){ srq_cq, pair.server.rcq, pair.server.cq }[i];
        assert_ok(rpma_srq_recv(srq, NULL, 0, 0, id(1)));
        assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ON_ERROR, NULL));
        assert_ok(rpma_cq_wait(cq));
        expect_success(cq, 1, IBV_WC_RECV);
        side_hang_up(&pair.server);
        assert_ok(rpma_srq_delete(&srq));
        assert_ok(rpma_conn_cfg_delete(&cfg));
        pair_close(&pair);
    }
}

static void shared_receives_name_their_connection_and_outlive_it(void)
{
    struct rpma_conn_cfg *cfg = new_cfg(0, false);
    struct rpma_conn_req *req;
    struct rpma_cq *cq;
    struct pair pair;
    uint32_t qp_nums[2];

    pair_listen(&pair);
    struct rpma_srq *srq = new_srq(&pair.server, 2, cfg);
    assert_ok(rpma_srq_get_rcq(srq, &cq));
    for (size_t i = 0; i < 2; i++)
        assert_ok(rpma_srq_recv(srq, pair.server.mr, 10 * i, 10, id(i)));
    for (size_t i = 0; i < 2; i++) {
        pair_connect(&pair, NULL, cfg);
        assert_ok(rpma_conn_get_qp_num(pair.server.conn, &qp_nums[i]));
        pattern_fill(pair.client.memory, 10, i);
        assert_ok(rpma_send(pair.client.conn, pair.client.mr, 0, 10, ALWAYS, id(9)));
        expect_success(pair.client.cq, 9, IBV_WC_SEND);
        assert_int_equal(expect_success(cq, i, IBV_WC_RECV).qp_num, qp_nums[i]);
        assert_pattern(pair.server.memory + 10 * i, 10, i);
        assert_ok(rpma_conn_disconnect(pair.server.conn));
        side_hang_up(&pair.server);
        side_hang_up(&pair.client);
        expect_empty(cq);
    }
    assert_int_not_equal(qp_nums[0], qp_nums[1]);

    assert_int_equal(rpma_conn_req_new(pair.client.peer, LOOPBACK, pair.port.text, cfg, &req),
                     RPMA_E_PROVIDER);
    assert_ok(rpma_conn_cfg_set_compl_channel(cfg, true));
    assert_int_equal(rpma_conn_req_new(pair.server.peer, LOOPBACK, pair.port.text, cfg, &req),
                     RPMA_E_INVAL);
    assert_ok(rpma_srq_delete(&srq));
    assert_ok(rpma_conn_cfg_delete(&cfg));
    pair_close(&pair);
}

static void an_atomic_write_is_copied_at_the_call_and_follows_earlier_reads(void)
{
    const size_t size = 2 * MIB;
    uint8_t *near = zeroes_new(size), *far = zeroes_new(size);
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    struct rpma_mr_local *local = new_region(side, near, size, RPMA_MR_USAGE_READ_DST);

    /* Only the offset must be aligned, not the region. */
    for (size_t shift = 0; shift < 2; shift++) {
        const size_t last_word = size - 16;
        char word[8] = "1234567";

        memset(far, 0, size);
        struct rpma_mr_local *target =
            new_region(&pair.server, far + shift, size - 8, VOLATILE_USAGE);
        struct rpma_mr_remote *remote = remote_of(target);
        assert_ok(rpma_read(side->conn, local, 0, remote, 0, size - 8, ON_ERROR, NULL));
        assert_ok(rpma_atomic_write(side->conn, remote, last_word, word, ALWAYS, id(1)));
        memset(word, 'x', sizeof word);
        expect_success(side->cq, 1, IBV_WC_RDMA_WRITE);
        assert_ok(rpma_mr_dereg(&target));
        assert_filled(near, size, 0);
        assert_string_equal(far + shift + last_word, "1234567");
        assert_ok(rpma_mr_remote_delete(&remote));
    }
    assert_ok(rpma_mr_dereg(&local));
    pair_close(&pair);
    free(near);
    free(far);
}

static void a_flush_needs_its_usage_bit_and_a_persistent_one_direct_write(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    const char *log = capture_log();
    struct rpma_mr_local *heap =
        new_region(&pair.server, pair.server.memory, 8, RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT);
    struct rpma_mr_remote *remote = remote_of(heap);
    assert_contains(log, "2: a persistent flush will make this region visible, no more");

    assert_int_equal(rpma_flush(side->conn, remote, 0, 8, PERSISTENT, ALWAYS, NULL), RPMA_E_NOSUPP);
    allow_persistent_flush(side->conn);
    assert_int_equal(rpma_flush(side->conn, remote, 0, 8, VISIBILITY, ALWAYS, NULL), RPMA_E_NOSUPP);
    assert_int_equal(rpma_flush(side->conn, side->remote, 0, 8, PERSISTENT, ALWAYS, NULL),
                     RPMA_E_NOSUPP);
    assert_ok(rpma_flush(side->conn, remote, 0, 8, PERSISTENT, ALWAYS, id(1)));
    expect_success(side->cq, 1, IBV_WC_RDMA_READ);

    /* A flush bit allows reads. */
    assert_ok(rpma_read(side->conn, side->mr, 0, remote, 0, 8, ALWAYS, id(2)));
    expect_success(side->cq, 2, IBV_WC_RDMA_READ);
    assert_ok(rpma_mr_remote_delete(&remote));
    assert_ok(rpma_mr_dereg(&heap));
    pair_close(&pair);
}

static void a_flush_covers_all_earlier_writes_whatever_its_range(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    pattern_fill(side->memory, 32 * KIB, 1);
    assert_ok(rpma_write(side->conn, side->remote, 0, side->mr, 0, 32 * KIB, ON_ERROR, NULL));
    assert_ok(rpma_flush(side->conn, side->remote, 48 * KIB, GIB, VISIBILITY, ALWAYS, id(1)));
    expect_success(side->cq, 1, IBV_WC_RDMA_READ);
    assert_ok(rpma_mr_dereg(&pair.server.mr));
    assert_pattern(pair.server.memory, 32 * KIB, 1);
    pair_close(&pair);
}

static bool is_dirty_after(struct side *side, struct rpma_mr_remote *remote, const void *file,
                           enum rpma_flush_type type)
{
    assert_ok(rpma_write(side->conn, remote, 0, side->mr, 0, KIB, ON_ERROR, NULL));
    assert_ok(rpma_write(side->conn, remote, MIB - KIB, side->mr, 0, KIB, ON_ERROR, NULL));
    assert_ok(rpma_atomic_write(side->conn, remote, MIB / 4, "1234567", ON_ERROR, NULL));
    assert_ok(rpma_flush(side->conn, remote, MIB / 2, 8, type, ALWAYS, id(1)));
    expect_success(side->cq, 1, IBV_WC_RDMA_READ);
    return dirty_bytes(file) > 0;
}

static void only_a_persistent_flush_writes_a_mapped_file_to_storage(void)
{
    uint8_t *file = map_shared(storage_file(MIB), MIB);
    struct pair pair;

    pair_open(&pair, NULL);
    const char *log = capture_log();
    struct rpma_mr_local *mr = new_region(&pair.server, file, MIB, 0xff);
    struct rpma_mr_remote *remote = remote_of(mr);
    assert_string_equal(log, "");
    assert_ok(
        rpma_mr_advise(mr, 0, MIB, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH));
    allow_persistent_flush(pair.client.conn);
    pattern_fill(pair.client.memory, KIB, 1);

    /* The kernel may clean the pages by itself, now and then. */
    WAIT_UNTIL(is_dirty_after(&pair.client, remote, file, VISIBILITY));
    assert_false(is_dirty_after(&pair.client, remote, file, PERSISTENT));
    assert_ok(rpma_mr_remote_delete(&remote));
    assert_ok(rpma_mr_dereg(&mr));
    assert_pattern(file + MIB - KIB, KIB, 1);
    pair_close(&pair);
}

static void a_persistent_flush_covers_what_another_registration_wrote(void)
{
    uint8_t *file = map_shared(storage_file(MIB), MIB);
    struct pair pair;

    pair_open(&pair, NULL);
    struct rpma_mr_local *mrs[] = {
        new_region(&pair.server, file, MIB, RPMA_MR_USAGE_WRITE_DST),
        new_region(&pair.server, file, MIB, RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT),
    };
    struct rpma_mr_remote *remotes[] = { remote_of(mrs[0]), remote_of(mrs[1]) };
    struct side *side = &pair.client;
    allow_persistent_flush(side->conn);

    assert_ok(rpma_write(side->conn, remotes[0], MIB / 2 - 1, side->mr, 0, KIB, ON_ERROR, NULL));
    assert_ok(rpma_flush(side->conn, remotes[1], MIB / 2 - 1, KIB, PERSISTENT, ALWAYS, id(1)));
    expect_success(side->cq, 1, IBV_WC_RDMA_READ);
    assert_int_equal(dirty_bytes(file), 0);
    for (size_t i = 0; i < COUNT_OF(mrs); i++) {
        assert_ok(rpma_mr_remote_delete(&remotes[i]));
        assert_ok(rpma_mr_dereg(&mrs[i]));
    }
    pair_close(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(large_transfers_arrive_whole),
        ISOLATED_TEST(lengths_are_cut_to_32_bits),
        ISOLATED_TEST(empty_operations_need_no_region),
        ISOLATED_TEST(immediates_arrive_in_network_order),
        ISOLATED_TEST(early_receives_are_filled_before_the_program_has_seen_the_connection),
        ISOLATED_TEST(a_message_and_what_follows_it_wait_for_a_receive),
        ISOLATED_TEST(shared_receives_complete_on_the_nearest_queue),
        ISOLATED_TEST(shared_receives_name_their_connection_and_outlive_it),
        ISOLATED_TEST(an_atomic_write_is_copied_at_the_call_and_follows_earlier_reads),
        ISOLATED_TEST(a_flush_needs_its_usage_bit_and_a_persistent_one_direct_write),
        ISOLATED_TEST(a_flush_covers_all_earlier_writes_whatever_its_range),
        ISOLATED_TEST(only_a_persistent_flush_writes_a_mapped_file_to_storage),
        ISOLATED_TEST(a_persistent_flush_covers_what_another_registration_wrote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
