/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The drop-in against the system's librpma, over an RDMA device. Each test runs on Weft, and starts
 * this program again without LD_LIBRARY_PATH as the other side. Both then run the same code.
 *
 * With the argument "stock-pair", both sides use the system's librpma, which tests the device.
 */
#include "fixture.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CONNECT_DATA = 56, /* what rdma_cm delivers, however little was sent */
    ACCEPT_DATA = 196,
    BLOCK = 5000, /* several packets */
    NOTE = 24,    /* fits inline */
};

/* The blocks of each side's region. An operation has the number of its block as its id. */
enum block { SOURCE, FETCHED, WRITTEN, WORD, ANNOUNCED, LONG_MESSAGE, SHORT_MESSAGE, LAST_MESSAGE };

/* One side's part in a test. The client's does the ending. */
struct part {
    bool on_weft;
    bool serves;
    bool opens_device;
    bool ends_in_fault;
    bool hangs_up; /* after the fault */
};

struct __attribute__((packed)) greeting {
    uint8_t region[DESCRIPTOR_SIZE];
    uint8_t peer_cfg;
    uint8_t pattern[NOTE];
};

struct player {
    struct part part;
    struct side side;
    struct ibv_context *device;
    int line; /* a socket to the other side, since the harness's does not survive exec */
    uint32_t seed, other_seed;
};

static size_t at(enum block block)
{
    return (size_t)block * BLOCK;
}

static void say(int line, const void *data, size_t length)
{
    assert_int_equal(send(line, data, length, MSG_NOSIGNAL), length);
}

static void hear(int line, void *data, size_t length)
{
    assert_true(is_readable_within(line, PATIENCE_US));
    assert_int_equal(recv(line, data, length, 0), length);
}

static void meet(const struct player *me)
{
    char token = 0;

    say(me->line, &token, sizeof token);
    hear(me->line, &token, sizeof token);
}

/* ---- Connecting ---- */

static struct ibv_context *open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    assert_true(devices && devices[0]);
    struct ibv_context *device = ibv_open_device(devices[0]);
    assert_non_null(device);
    ibv_free_device_list(devices);
    return device;
}

static void expect_devices_own_paging(struct ibv_context *device)
{
    struct ibv_device_attr_ex attr;
    int capable = -1;

    assert_ok(ibv_query_device_ex(device, NULL, &attr));
    assert_ok(rpma_utils_ibv_context_is_odp_capable(device, &capable));
    assert_int_equal(capable, (attr.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0);
}

static void open_side(struct player *me, const char *address)
{
    struct side *side = &me->side;

    /* The device's name shows which library this process has loaded. */
    assert_ok(rpma_utils_get_ibv_context(address, RPMA_UTIL_IBV_CONTEXT_LOCAL, &me->device));
    assert_int_equal(strcmp(ibv_get_device_name(me->device->device), "weft") == 0,
                     me->part.on_weft);
    if (me->part.opens_device) {
        me->device = open_device();
        expect_devices_own_paging(me->device);
    }
    assert_ok(rpma_peer_new(me->device, &side->peer));
    side->memory = zeroes_new(SIDE_MEMORY);
    pattern_fill(side->memory + at(SOURCE), BLOCK, me->seed);
    side->mr = new_region(side, side->memory, SIDE_MEMORY,
                          VOLATILE_USAGE | RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT);
}

static void check_greeting(const struct player *me, struct rpma_conn_private_data data)
{
    const struct greeting *greeting = data.ptr;

    assert_int_equal(data.len, me->part.serves ? CONNECT_DATA : ACCEPT_DATA);
    assert_pattern(greeting->pattern, NOTE, me->other_seed);
    assert_filled(greeting + 1, data.len - sizeof *greeting, 0);
}

static struct rpma_conn_req *get_request(struct player *me, const char *address)
{
    struct rpma_conn_cfg *cfg = new_cfg(LAST_MESSAGE, false);
    struct rpma_conn_private_data data;
    struct rpma_conn_req *req;
    struct port port;

    if (me->part.serves) {
        port = reserve_port();
        assert_ok(rpma_ep_listen(me->side.peer, address, port.text, &me->side.ep));
        say(me->line, &port, sizeof port);
        req = side_next_request(&me->side, cfg);
        assert_ok(rpma_conn_req_get_private_data(req, &data));
        check_greeting(me, data);
    } else {
        hear(me->line, &port, sizeof port);
        assert_ok(rpma_conn_req_new(me->side.peer, address, port.text, cfg, &req));
    }
    assert_ok(rpma_conn_cfg_delete(&cfg));
    return req;
}

static void greet(struct player *me, struct rpma_conn_req *req)
{
    struct side *side = &me->side;
    struct greeting greeting;
    const struct rpma_conn_private_data data = { &greeting, sizeof greeting };
    struct rpma_peer_cfg *cfg;

    assert_ok(rpma_mr_get_descriptor(side->mr, greeting.region));
    assert_ok(rpma_peer_cfg_new(&cfg));
    assert_ok(rpma_peer_cfg_set_direct_write_to_pmem(cfg, true));
    assert_ok(rpma_peer_cfg_get_descriptor(cfg, &greeting.peer_cfg));
    assert_ok(rpma_peer_cfg_delete(&cfg));
    pattern_fill(greeting.pattern, NOTE, me->seed);

    for (enum block block = ANNOUNCED; block <= LAST_MESSAGE; block++)
        assert_ok(rpma_conn_req_recv(req, side->mr, at(block), BLOCK, id(block)));
    assert_ok(rpma_conn_req_connect(&req, &data, &side->conn));
    assert_ok(rpma_conn_get_cq(side->conn, &side->cq));
    assert_ok(rpma_conn_get_rcq(side->conn, &side->rcq));
}

static void take_greeting(struct player *me)
{
    struct rpma_conn_private_data data;
    struct rpma_peer_cfg *cfg;

    side_await_established(&me->side); /* reads the descriptor, padding and all */
    assert_ok(rpma_conn_get_private_data(me->side.conn, &data));
    check_greeting(me, data);
    assert_ok(rpma_peer_cfg_from_descriptor(&((struct greeting *)data.ptr)->peer_cfg, 1, &cfg));
    assert_ok(rpma_conn_apply_remote_peer_cfg(me->side.conn, cfg));
    assert_ok(rpma_peer_cfg_delete(&cfg));
}

/* ---- Traffic, in both directions at once ---- */

static void flush(struct side *side, enum block block, enum rpma_flush_type type)
{
    assert_ok(rpma_flush(side->conn, side->remote, at(block), BLOCK, type, ALWAYS, id(block)));
    expect_success(side->cq, block, IBV_WC_RDMA_READ);
}

static void read_write_and_flush(struct player *me)
{
    struct side *side = &me->side;

    /* A region without remote rights, to which Soft-RoCE gives no key. */
    struct rpma_mr_local *sink =
        new_region(side, side->memory + at(FETCHED), BLOCK, RPMA_MR_USAGE_READ_DST);
    assert_ok(rpma_read(side->conn, sink, 0, side->remote, at(SOURCE), BLOCK, ALWAYS, id(FETCHED)));
    expect_success(side->cq, FETCHED, IBV_WC_RDMA_READ);
    assert_pattern(side->memory + at(FETCHED), BLOCK, me->other_seed);
    assert_ok(rpma_mr_dereg(&sink));

    assert_ok(rpma_write(side->conn, side->remote, at(WRITTEN), side->mr, at(SOURCE), BLOCK,
                         ON_ERROR, id(WRITTEN)));
    flush(side, WRITTEN, RPMA_FLUSH_TYPE_VISIBILITY);
    meet(me);
    assert_pattern(side->memory + at(WRITTEN), BLOCK, me->other_seed);

    assert_ok(rpma_atomic_write(side->conn, side->remote, at(WORD),
                                (char *)side->memory + at(SOURCE), ON_ERROR, id(WORD)));
    flush(side, WORD, RPMA_FLUSH_TYPE_PERSISTENT);
    meet(me);
    assert_pattern(side->memory + at(WORD), sizeof(uint64_t), me->other_seed);
    assert_filled(side->memory + at(WORD) + sizeof(uint64_t), BLOCK - sizeof(uint64_t), 0);
}

static void expect_arrival(struct player *me, enum block block, size_t length)
{
    bool has_immediate = block == ANNOUNCED || block == SHORT_MESSAGE;
    struct ibv_wc wc = expect_success(me->side.rcq, block,
                                      block == ANNOUNCED ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);

    assert_int_equal(wc.byte_len, length);
    assert_pattern(me->side.memory + at(block), length, me->other_seed);
    assert_int_equal((wc.wc_flags & IBV_WC_WITH_IMM) != 0, has_immediate);
    if (has_immediate)
        assert_int_equal(ntohl(wc.imm_data), me->other_seed + block);
}

static void trade_messages(struct player *me)
{
    struct side *side = &me->side;

    assert_ok(rpma_write_with_imm(side->conn, side->remote, at(ANNOUNCED), side->mr, at(SOURCE),
                                  BLOCK, ALWAYS, me->seed + ANNOUNCED, id(ANNOUNCED)));
    assert_ok(rpma_send(side->conn, side->mr, at(SOURCE), BLOCK, ALWAYS, id(LONG_MESSAGE)));
    assert_ok(rpma_send_with_imm(side->conn, side->mr, at(SOURCE), NOTE, ALWAYS,
                                 me->seed + SHORT_MESSAGE, id(SHORT_MESSAGE)));
    expect_success(side->cq, ANNOUNCED, IBV_WC_RDMA_WRITE);
    expect_success(side->cq, LONG_MESSAGE, IBV_WC_SEND);
    expect_success(side->cq, SHORT_MESSAGE, IBV_WC_SEND);

    expect_arrival(me, ANNOUNCED, BLOCK);
    expect_arrival(me, LONG_MESSAGE, BLOCK);
    expect_arrival(me, SHORT_MESSAGE, NOTE);
    meet(me);
}

/* ---- Ending ---- */

/* Weft delivers a send that a disconnect follows at once. Stock librpma has to wait for it. */
static void end_in_order(struct player *me)
{
    struct side *side = &me->side;

    if (me->part.serves) {
        expect_arrival(me, LAST_MESSAGE, BLOCK);
        expect_event(side->conn, RPMA_CONN_CLOSED);
        assert_ok(rpma_conn_disconnect(side->conn));
        return;
    }
    assert_ok(rpma_send(side->conn, side->mr, at(SOURCE), BLOCK,
                        me->part.on_weft ? ON_ERROR : ALWAYS, id(LAST_MESSAGE)));
    if (!me->part.on_weft)
        expect_success(side->cq, LAST_MESSAGE, IBV_WC_SEND);
    assert_ok(rpma_conn_disconnect(side->conn));
    expect_event(side->conn, RPMA_CONN_CLOSED);
    expect_failure(side->rcq, LAST_MESSAGE, IBV_WC_WR_FLUSH_ERR);
}

static void end_in_fault(struct player *me)
{
    struct side *side = &me->side;

    if (!me->part.serves) {
        assert_ok(rpma_read(side->conn, side->mr, at(FETCHED), side->remote, SIDE_MEMORY, NOTE,
                            ALWAYS, id(FETCHED)));
        expect_failure(side->cq, FETCHED, IBV_WC_REM_ACCESS_ERR);
    }
    expect_failure(side->rcq, LAST_MESSAGE, IBV_WC_WR_FLUSH_ERR);
    if (me->part.hangs_up) /* a side on Weft disconnects by itself */
        assert_ok(rpma_conn_disconnect(side->conn));
    expect_event(side->conn, RPMA_CONN_CLOSED);
}

static void play(struct part part, int line)
{
    const uint32_t seeds[] = { 0x01020300, 0x0a0b0c00 }; /* as immediates, they show byte order */
    const char *address = getenv("RDMA_ADDR");
    struct player me = {
        .part = part, .line = line, .seed = seeds[part.serves], .other_seed = seeds[!part.serves]
    };

    open_side(&me, address);
    greet(&me, get_request(&me, address));
    take_greeting(&me);
    read_write_and_flush(&me);
    trade_messages(&me);
    if (part.ends_in_fault)
        end_in_fault(&me);
    else
        end_in_order(&me);
    side_close(&me.side);
    if (part.opens_device)
        assert_ok(ibv_close_device(me.device));
}

/* ---- The tests ---- */

#define STOCK_SIDE "stock-side"
#define STOCK_PAIR "stock-pair"

static void become_stock_side(struct peer *test, void *line)
{
    (void)test;
    assert_int_equal(dup2(*(int *)line, STDIN_FILENO), STDIN_FILENO);
    assert_ok(unsetenv("LD_LIBRARY_PATH"));
    execl("/proc/self/exe", "rpma_stock", STOCK_SIDE, (char *)NULL);
    fail_msg("cannot run this program again");
}

static void play_against_stock(struct part mine)
{
    const struct part other = { .serves = !mine.serves, .ends_in_fault = mine.ends_in_fault };
    int lines[2];

    if (!getenv("RDMA_ADDR"))
        skip_because("RDMA_ADDR does not name an RDMA device's address; use make test-rdma");
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, lines));
    struct peer *stock = peer_start(become_stock_side, &lines[1]);
    close(lines[1]);
    say(lines[0], &other, sizeof other);
    play(mine, lines[0]);
    peer_finish(stock);
}

static void weft_serves_stock_with_default_settings(void)
{
    assert_ok(unsetenv("WEFT_TRANSPORT"));
    play_against_stock((struct part){ .on_weft = true, .serves = true });
}

static void weft_dials_stock_with_default_settings(void)
{
    assert_ok(unsetenv("WEFT_TRANSPORT"));
    play_against_stock((struct part){ .on_weft = true, .serves = false });
}

static void a_context_that_the_program_opened_selects_the_device(void)
{
    assert_ok(setenv("WEFT_DEVICE", "absent", 1));
    play_against_stock((struct part){ .on_weft = true, .opens_device = true });
}

static void weft_refuses_a_read_out_of_range(void)
{
    play_against_stock((struct part){ .on_weft = true, .serves = true, .ends_in_fault = true });
}

static void weft_reports_a_read_that_stock_refuses(void)
{
    play_against_stock((struct part){ .on_weft = true, .serves = false, .ends_in_fault = true });
}

static void stock_serves_stock(void)
{
    play_against_stock((struct part){ .serves = true });
}

static void stock_refuses_a_read_out_of_range(void)
{
    play_against_stock((struct part){ .ends_in_fault = true, .hangs_up = true });
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(weft_serves_stock_with_default_settings),
        ISOLATED_TEST(weft_dials_stock_with_default_settings),
        ISOLATED_TEST(a_context_that_the_program_opened_selects_the_device),
        ISOLATED_TEST(weft_refuses_a_read_out_of_range),
        ISOLATED_TEST(weft_reports_a_read_that_stock_refuses),
    };
    const struct CMUnitTest pair_tests[] = {
        ISOLATED_TEST(stock_serves_stock),
        ISOLATED_TEST(stock_refuses_a_read_out_of_range),
    };
    struct part part;

    if (argc == 2 && strcmp(argv[1], STOCK_PAIR) == 0)
        return cmocka_run_group_tests(pair_tests, NULL, NULL);
    if (argc != 2 || strcmp(argv[1], STOCK_SIDE) != 0)
        return cmocka_run_group_tests(tests, NULL, NULL);
    hear(STDIN_FILENO, &part, sizeof part);
    play(part, STDIN_FILENO);
    return 0;
}
