/* SPDX-License-Identifier: BSD-3-Clause */
/* Sustained traffic: long enough to wrap every ring and window, from many connections and peers. */
#include "fixture.h"

enum { LANES = 4, IN_FLIGHT = 32 };
#define MESSAGES ((uint64_t)SCALED(UNDER_TSAN ? 1000 : 5000, 300))
#define LONGEST SCALED(300 * KIB, 20 * KIB)

/* One connection, on which both sides send the same sequence of messages. */
struct lane {
    weft_conn *conn;
    uint64_t seed;
    uint64_t sent, completed, offered, received;
    uint8_t *rooms[IN_FLIGHT];
};

/* Mostly small, sometimes pages, and now and then more than a window. */
static size_t length_of(const struct lane *lane, uint64_t index)
{
    uint64_t dice = scramble(lane->seed + index);
    size_t most = dice % 128 == 0 ? LONGEST : dice % 4 == 0 ? 9000 : 100;
    return (dice >> 8) % (most + 1);
}

static const uint8_t *text_of(const uint8_t *source, uint64_t index)
{
    return source + index % 1000;
}

static void top_up(struct lane *lane, const uint8_t *source)
{
    static const uint32_t flags[] = { 0, 0, WEFT_DELIVERED, WEFT_COPY, WEFT_IMMEDIATE };
    for (; lane->sent < MESSAGES && lane->sent - lane->completed < IN_FLIGHT; lane->sent++)
        assert_ok(weft_send(lane->conn, text_of(source, lane->sent), length_of(lane, lane->sent),
                            lane->sent, flags[lane->sent % COUNT_OF(flags)]));

    /* Receives come in bursts, so that some messages find one and others wait. */
    if (lane->offered != lane->received)
        return;
    uint64_t burst = 1 + scramble(lane->offered) % IN_FLIGHT;
    for (; lane->offered < MESSAGES && burst > 0; lane->offered++, burst--)
        assert_ok(weft_recv(lane->conn, lane->rooms[burst - 1], LONGEST, lane->offered));
}

static void run_lanes(struct lane *lanes, size_t count)
{
    const uint8_t *source = scratch_pattern(LONGEST + 1000, 1);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < IN_FLIGHT; j++)
            lanes[i].rooms[j] = scratch(LONGEST);
        top_up(&lanes[i], source);
    }
    for (size_t left = 2 * count * MESSAGES; left > 0; left--) {
        weft_event event = next_event(me.queue);
        struct lane *lane = event.user;
        bool is_send = event.type == WEFT_SEND;
        check_event(event, is_send ? WEFT_SEND : WEFT_RECV, WEFT_OK, HERE);
        check_id(event, is_send ? lane->completed++ : lane->received++, HERE);
        assert_int_equal(event.length, length_of(lane, event.id));
        assert_true(is_send || memcmp(event.data, text_of(source, event.id), event.length) == 0);
        top_up(lane, source);
    }
}

static void open_lane(struct lane *lane, uint64_t number)
{
    *lane = (struct lane){ .seed = number * MESSAGES };
    lane->conn = establish(OPTIONS(conn, .user = lane));
}

static void connections_stream_both_ways_on_one_link(void)
{
    struct lane lanes[LANES];
    for (size_t i = 0; i < LANES; i++)
        open_lane(&lanes[i], i);
    run_lanes(lanes, LANES);
}

static void stream_as_a_client(struct peer *server, void *number)
{
    struct lane lane;
    me.is_client = true;
    me.peer = server;
    side_open(NULL);
    peer_receive(server, me.address, sizeof(me.address));
    open_lane(&lane, *(size_t *)number);
    await("go");
    run_lanes(&lane, 1);
    await("stop");
    me.peer = NULL;
    side_finish();
}

static void one_server_streams_with_several_processes(void)
{
    struct peer *clients[LANES];
    struct lane lanes[LANES];
    for (size_t i = 0; i < LANES; i++)
        clients[i] = peer_start(stream_as_a_client, &i);
    side_open(NULL);
    side_listen(any_port());
    for (size_t i = 0; i < LANES; i++) {
        me.peer = clients[i];
        peer_send(me.peer, me.address, sizeof(me.address));
        open_lane(&lanes[i], i);
    }
    me.peer = NULL;
    for (size_t i = 0; i < LANES; i++)
        peer_tell(clients[i], "go");
    run_lanes(lanes, LANES);
    for (size_t i = 0; i < LANES; i++) {
        peer_tell(clients[i], "stop");
        assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).conn, lanes[i].conn);
    }
    side_finish();
}

/* Each side is a busy initiator and a target at once, so that requests and replies interleave. */
static void both_sides_write_and_read_each_other(void)
{
    struct lane lane = { .seed = me.is_client };
    const uint8_t *source = scratch_pattern(LONGEST + 1000, 1);
    uint8_t *copies = scratch(IN_FLIGHT * LONGEST);
    weft_remote remote = area_new(IN_FLIGHT * LONGEST, ALLOW_ALL, NULL).remote;
    peer_send(me.peer, &remote, sizeof(remote));
    peer_receive(me.peer, &remote, sizeof(remote));

    for (uint64_t first = 0; first + IN_FLIGHT <= MESSAGES; first += IN_FLIGHT) {
        for (uint64_t i = first; i < first + IN_FLIGHT; i++) {
            size_t offset = (i - first) * LONGEST;
            size_t length = length_of(&lane, i);
            assert_ok(weft_write(me.conn, text_of(source, i), length, at(remote, offset), i,
                                 WEFT_SILENT));
            assert_ok(weft_read(me.conn, copies + offset, length, at(remote, offset), i, 0));
        }
        for (uint64_t i = first; i < first + IN_FLIGHT; i++) {
            weft_event event = expect_op(WEFT_READ, i, WEFT_OK);
            assert_int_equal(memcmp(event.data, text_of(source, i), length_of(&lane, i)), 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(connections_stream_both_ways_on_one_link),
        ISOLATED_TEST(one_server_streams_with_several_processes),
        REGION_TESTS(both_sides_write_and_read_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
