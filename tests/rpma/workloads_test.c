/* SPDX-License-Identifier: BSD-3-Clause */
/* Patterns of real programs, and of what librpma's users found hard, between two processes. */
#include "fixture.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ROUNDS = 100000 };

/* A busy machine plays fewer rounds, not longer. */
#define PLAYING_TIME (SECOND * 3 / 4)

enum style { ONE_QUEUE, TWO_QUEUES, SHARED_CHANNEL, SPINNING };

static struct rpma_conn_cfg *cfg_for(enum style style)
{
    return new_cfg(style == TWO_QUEUES || style == SHARED_CHANNEL, style == SHARED_CHANNEL);
}

/* One wakeup for each completion, never an empty one, and a send before the reply to it. */
static void take(struct side *side, enum style style, enum ibv_wc_opcode opcode)
{
    struct rpma_cq *cq = opcode == IBV_WC_RECV && side->rcq ? side->rcq : side->cq;
    struct rpma_cq *ready;
    struct ibv_wc wc;
    bool is_rcq;

    if (style == SPINNING) {
        while (rpma_cq_get_wc(cq, 1, &wc, NULL) == RPMA_E_NO_COMPLETION)
            continue;
    } else {
        if (style == SHARED_CHANNEL) {
            assert_ok(rpma_conn_wait(side->conn, 0, &ready, &is_rcq));
            assert_true(ready == cq && is_rcq == (opcode == IBV_WC_RECV));
        } else {
            assert_ok(rpma_cq_wait(cq));
        }
        assert_ok(rpma_cq_get_wc(cq, 1, &wc, NULL));
    }
    assert_int_equal(wc.status, IBV_WC_SUCCESS);
    assert_int_equal(wc.opcode, opcode);
}

struct ball {
    uint32_t turn;
    uint32_t is_last;
};

static void play(struct side *side, enum style style, bool starts)
{
    struct ball *received = (struct ball *)side->memory, *sent = received + 1;
    int64_t end = now_us() + PLAYING_TIME;
    bool heard_last = false;

    for (uint32_t turn = 0; !heard_last || !sent->is_last; turn++) {
        if (turn % 2 == !starts) {
            bool is_last = starts ? turn / 2 == ROUNDS || now_us() > end : heard_last;

            *sent = (struct ball){ turn, is_last };
            assert_ok(rpma_recv(side->conn, side->mr, 0, sizeof *received, NULL));
            assert_ok(
                rpma_send(side->conn, side->mr, sizeof *received, sizeof *sent, ALWAYS, NULL));
            take(side, style, IBV_WC_SEND);
        } else {
            if (turn == 0)
                assert_ok(rpma_recv(side->conn, side->mr, 0, sizeof *received, NULL));
            take(side, style, IBV_WC_RECV);
            assert_int_equal(received->turn, turn);
            heard_last = received->is_last;
        }
    }
    assert_ok(rpma_conn_disconnect(side->conn));
    side_close(side);
}

static void pong(struct peer *test, void *style)
{
    struct rpma_conn_cfg *cfg = cfg_for(*(enum style *)style);
    struct side side;

    side_serve(&side, test, cfg);
    assert_ok(rpma_conn_cfg_delete(&cfg));
    play(&side, *(enum style *)style, false);
}

static void ping(enum style style)
{
    struct peer *server = peer_start(pong, &style);
    struct rpma_conn_cfg *cfg = cfg_for(style);
    struct side side;

    side_dial(&side, server, cfg);
    assert_ok(rpma_conn_cfg_delete(&cfg));
    play(&side, style, true);
}

static void ping_pong_on_one_queue(void)
{
    ping(ONE_QUEUE);
}

static void ping_pong_with_a_receive_queue(void)
{
    ping(TWO_QUEUES);
}

static void ping_pong_on_a_shared_channel(void)
{
    ping(SHARED_CHANNEL);
}

static void ping_pong_that_spins_without_yielding(void)
{
    ping(SPINNING);
}

static void a_gibibyte_is_registered_with_no_locked_memory(void)
{
    const struct rlimit limit = { 64 * KIB, 64 * KIB };
    uint8_t *memory =
        mmap(NULL, GIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct pair pair;

    assert_ok(setrlimit(RLIMIT_MEMLOCK, &limit));
    pair_open(&pair, NULL);
    struct rpma_mr_local *mr = new_region(&pair.server, memory, GIB, VOLATILE_USAGE);
    struct rpma_mr_remote *remote = remote_of(mr);
    assert_ok(rpma_atomic_write(pair.client.conn, remote, GIB - 8, "the end", ALWAYS, id(1)));
    expect_success(pair.client.cq, 1, IBV_WC_RDMA_WRITE);
    /* The limit does not bind root, so look as well. */
    assert_int_equal(proc_number("/proc/self/status", "VmLck"), 0);
    assert_int_equal(proc_number("/proc/self/status", "VmPin"), 0);
    assert_ok(rpma_mr_dereg(&mr));
    assert_string_equal(memory + GIB - 8, "the end");
    assert_ok(rpma_mr_remote_delete(&remote));
    pair_close(&pair);
}

static void wait_for_the_end(struct peer *test, void *unused)
{
    struct side side;

    (void)unused;
    side_serve(&side, test, NULL);
    expect_event(side.conn, RPMA_CONN_CLOSED);
    side_close(&side);
}

static void one_signalled_read_proves_many_small_unsignalled_writes(void)
{
    enum { PIECE = 64, PASSES = UNDER_SANITIZER ? 16 : 128 };
    const size_t half = SIDE_MEMORY / 2;
    struct peer *server = peer_start(wait_for_the_end, NULL);
    struct side side;

    side_dial(&side, server, NULL);
    pattern_fill(side.memory, half, 1);
    /* Only the last pass puts each piece in its place. */
    for (size_t pass = PASSES; pass--;) {
        for (size_t at = 0; at < half; at += PIECE)
            assert_ok(rpma_write(side.conn, side.remote, (at + pass * PIECE) % half, side.mr, at,
                                 PIECE, ON_ERROR, NULL));
    }
    assert_ok(rpma_read(side.conn, side.mr, half, side.remote, 0, half, ALWAYS, id(1)));
    expect_success(side.cq, 1, IBV_WC_RDMA_READ);
    assert_pattern(side.memory + half, half, 1);
    side_close(&side);
}

static void wakeups_never_outnumber_completions(void)
{
    enum { WINDOW = 32, WRITES = 10000 };
    struct peer *server = peer_start(wait_for_the_end, NULL);
    struct ibv_wc wc[WINDOW];
    struct side side;
    int posted = 0, done = 0, wakeups = 0, count;

    side_dial(&side, server, NULL);
    for (; done < WRITES; wakeups++) {
        for (; posted < done + WINDOW; posted++)
            assert_ok(rpma_write(side.conn, side.remote, 0, side.mr, 0, 64, ALWAYS, NULL));
        assert_ok(rpma_cq_wait(side.cq));
        if (rpma_cq_get_wc(side.cq, WINDOW, wc, &count) == 0)
            done += count;
    }
    assert_in_range(wakeups, 1, done);
    side_close(&side);
}

enum { BLOCK = KIB, BLOCKS = 64, DEEPEST = 32 };

/* The target of GPSPM: each message names a block, which must be in place by then. */
static void confirm_blocks(struct peer *test, void *style)
{
    struct rpma_conn_cfg *cfg = new_cfg(1, false);
    struct side side;

    side_serve(&side, test, cfg);
    assert_ok(rpma_conn_cfg_delete(&cfg));
    for (size_t block = 0; block < BLOCKS; block++)
        assert_ok(rpma_recv(side.conn, NULL, 0, 0, NULL));
    for (size_t block = 0; block < BLOCKS; block++) {
        take(&side, *(enum style *)style, IBV_WC_RECV);
        assert_pattern(side.memory + block * BLOCK, BLOCK, block);
        assert_ok(rpma_send(side.conn, NULL, 0, 0, ON_ERROR, NULL));
    }
    expect_event(side.conn, RPMA_CONN_CLOSED);
    side_close(&side);
}

/* Writes the side's memory to `target`, with `depth` blocks awaiting their confirmation. */
static void write_blocks(struct side *side, struct rpma_mr_remote *target, size_t depth,
                         bool by_message)
{
    for (size_t block = 0; block < BLOCKS + depth; block++) {
        size_t at = block * BLOCK;

        if (block >= depth)
            expect_success(side->cq, block - depth, by_message ? IBV_WC_RECV : IBV_WC_RDMA_READ);
        if (block >= BLOCKS)
            continue;
        pattern_fill(side->memory + at, BLOCK, block);
        assert_ok(rpma_write(side->conn, target, at, side->mr, at, BLOCK, ON_ERROR, NULL));
        if (by_message) {
            assert_ok(rpma_recv(side->conn, NULL, 0, 0, id(block)));
            assert_ok(rpma_send(side->conn, NULL, 0, 0, ON_ERROR, NULL));
        } else {
            assert_ok(rpma_flush(side->conn, target, at, BLOCK, RPMA_FLUSH_TYPE_PERSISTENT, ALWAYS,
                                 id(block)));
        }
    }
}

static void a_target_that_spins_or_waits_confirms_writes_by_message(void)
{
    enum style styles[] = { SPINNING, TWO_QUEUES };
    struct peer *targets[] = { peer_start(confirm_blocks, &styles[0]),
                               peer_start(confirm_blocks, &styles[1]) };

    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct side side;

        side_dial(&side, targets[i], NULL);
        write_blocks(&side, side.remote, DEEPEST, true);
        side_close(&side);
    }
}

static void small_persistent_writes_reach_the_file_at_any_depth(void)
{
    static const size_t depths[] = { 1, DEEPEST };
    uint8_t stored[BLOCK];
    struct pair pair;

    pair_open(&pair, NULL);
    allow_persistent_flush(pair.client.conn);
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        int file = storage_file(SIDE_MEMORY);
        struct rpma_mr_local *mr =
            new_region(&pair.server, map_shared(file, SIDE_MEMORY), SIDE_MEMORY, 0xff);
        struct rpma_mr_remote *remote = remote_of(mr);

        write_blocks(&pair.client, remote, depths[i], false);
        for (size_t block = 0; block < BLOCKS; block++) {
            assert_int_equal(read(file, stored, BLOCK), BLOCK);
            assert_pattern(stored, BLOCK, block);
        }
        assert_ok(rpma_mr_remote_delete(&remote));
        assert_ok(rpma_mr_dereg(&mr));
    }
    pair_close(&pair);
}

/* A log in a file: a count of records, then the records. */
enum { RECORD = KIB, RECORDS = 64, LOG_SIZE = RECORD * (RECORDS + 1) };

struct log_server {
    int file;
    struct port port;
};

static void serve_log(struct peer *test, void *arg)
{
    const struct log_server *log = arg;

    peer_await(test, "start");
    struct side side = { .peer = new_peer() };
    side.mr = new_region(&side, map_shared(log->file, LOG_SIZE), LOG_SIZE, 0xff);
    assert_ok(rpma_ep_listen(side.peer, LOOPBACK, log->port.text, &side.ep));
    side_connect(&side, side_next_request(&side, NULL));
    await_death();
}

static void connect_with_retries(struct side *side, struct port port)
{
    enum rpma_conn_event event = RPMA_CONN_REJECTED;
    struct rpma_conn_private_data data;

    for (int64_t began = now_us(); event == RPMA_CONN_REJECTED;) {
        wait_a_moment(began, "the server listens", __FILE__, __LINE__);
        side_hang_up(side);
        side_connect(side, side_request(side, port, NULL));
        assert_ok(rpma_conn_next_event(side->conn, &event));
    }
    assert_int_equal(event, RPMA_CONN_ESTABLISHED);
    assert_ok(rpma_conn_get_private_data(side->conn, &data));
    assert_ok(rpma_mr_remote_from_descriptor(data.ptr, data.len, &side->remote));
    allow_persistent_flush(side->conn);
}

/* Appends until the log has `total` records, with all of them in flight at once. */
static void append_records(struct side *side, uint64_t total)
{
    const enum rpma_flush_type type = RPMA_FLUSH_TYPE_PERSISTENT;
    uint64_t count;

    assert_ok(rpma_read(side->conn, side->mr, 0, side->remote, 0, sizeof count, ALWAYS, id(0)));
    expect_success(side->cq, 0, IBV_WC_RDMA_READ);
    memcpy(&count, side->memory, sizeof count);
    assert_int_equal(count, total - RECORDS / 2);
    while (count++ < total) {
        size_t from = count % (RECORDS / 2) * RECORD, to = count * RECORD;

        pattern_fill(side->memory + from, RECORD, count);
        assert_ok(rpma_write(side->conn, side->remote, to, side->mr, from, RECORD, ON_ERROR, NULL));
        assert_ok(rpma_flush(side->conn, side->remote, to, RECORD, type, ON_ERROR, NULL));
        assert_ok(rpma_atomic_write(side->conn, side->remote, 0, (char *)&count, ON_ERROR, NULL));
    }
    assert_ok(rpma_flush(side->conn, side->remote, 0, sizeof count, type, ALWAYS, id(1)));
    assert_ok(rpma_cq_wait(side->cq));
    expect_success(side->cq, 1, IBV_WC_RDMA_READ);
}

static void a_client_resumes_its_log_when_the_killed_server_is_back(void)
{
    struct log_server log = { storage_file(LOG_SIZE), reserve_port() };
    struct peer *servers[] = { peer_start(serve_log, &log), peer_start(serve_log, &log) };
    uint8_t record[RECORD];
    struct side side;

    side_open(&side);
    for (size_t life = 0; life < 2; life++) {
        peer_tell(servers[life], "start");
        connect_with_retries(&side, log.port);
        append_records(&side, (life + 1) * RECORDS / 2);
        /* It dies with an update under way, which must fail and leave no trace. */
        peer_stop(servers[life]);
        assert_ok(rpma_atomic_write(side.conn, side.remote, 0, "garbage", ON_ERROR, id(2)));
        peer_kill(servers[life]);
        expect_failure(side.cq, 2, IBV_WC_RETRY_EXC_ERR);
        expect_event(side.conn, RPMA_CONN_CLOSED);
        assert_ok(rpma_conn_disconnect(side.conn));
    }
    for (uint64_t i = 1; i <= RECORDS; i++) {
        assert_int_equal(pread(log.file, record, RECORD, (off_t)(i * RECORD)), RECORD);
        assert_pattern(record, RECORD, i);
    }
    side_close(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(ping_pong_on_one_queue),
        ISOLATED_TEST(ping_pong_with_a_receive_queue),
        ISOLATED_TEST(ping_pong_on_a_shared_channel),
        ISOLATED_TEST(ping_pong_that_spins_without_yielding),
        ISOLATED_TEST(a_gibibyte_is_registered_with_no_locked_memory),
        ISOLATED_TEST(one_signalled_read_proves_many_small_unsignalled_writes),
        ISOLATED_TEST(wakeups_never_outnumber_completions),
        ISOLATED_TEST(a_target_that_spins_or_waits_confirms_writes_by_message),
        ISOLATED_TEST(small_persistent_writes_reach_the_file_at_any_depth),
        ISOLATED_TEST(a_client_resumes_its_log_when_the_killed_server_is_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
