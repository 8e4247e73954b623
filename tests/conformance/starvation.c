/* SPDX-License-Identifier: BSD-3-Clause */
/* On a link, no kind of traffic, and no slowness of the network, may starve another. */
#include "fixture.h"

#include <stdatomic.h>

enum { FLOOD_DEPTH = 4 };

/* Keeps writes under way for as long as it is told to, by posting from a handler. */
struct flood {
    weft_conn *conn;
    weft_remote target;
    uint8_t *bytes;
    size_t length;
    atomic_bool stop;
    atomic_int under_way;
};

static void post_flood(struct flood *flood)
{
    flood->under_way++;
    assert_ok(weft_write(flood->conn, flood->bytes, flood->length, flood->target, 0, 0));
}

static void keep_flooding(const weft_event *event, void *user)
{
    struct flood *flood = user;
    assert_ok(event->status);
    if (event->type == WEFT_WRITE && !flood->stop)
        post_flood(flood);
    flood->under_way -= event->type == WEFT_WRITE;
}

/* The client floods the server, whose own write on the same connection must still end. */
static void write_against_a_flood(size_t length)
{
    static struct flood flood;
    weft_queue *handled;
    assert_ok(weft_queue_open(me.context, OPTIONS(queue, .handler = keep_flooding, .user = &flood),
                              &handled));
    struct area target = share(length, ALLOW_ALL);
    weft_conn *conn = establish(OPTIONS(conn, .send_queue = me.is_client ? handled : NULL));
    uint8_t *word = scratch(1);
    if (me.is_client) {
        weft_region *region;
        weft_region_info info = { .size = sizeof info };
        assert_ok(weft_region_register(me.context, word, 1, ALLOW_ALL, NULL, &region));
        assert_ok(weft_region_query(region, &info));
        flood.conn = conn;
        flood.target = target.remote;
        flood.bytes = scratch(length);
        flood.length = length;
        for (int i = 0; i < FLOOD_DEPTH; i++)
            post_flood(&flood);
        peer_send(me.peer, &info.remote, sizeof info.remote);
        await("written");
        flood.stop = true;
        WAIT_UNTIL(flood.under_way == 0);
        assert_int_equal(peek_byte(word), 'x');
    } else {
        weft_remote remote;
        peer_receive(me.peer, &remote, sizeof remote);
        assert_ok(weft_write(conn, "x", 1, remote, 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
        tell("written");
    }
    meet("over");
}

static void a_handler_that_posts_for_ever_lets_other_work_in(void)
{
    write_against_a_flood(8);
}

static void long_writes_do_not_hold_back_acknowledgements(void)
{
    write_against_a_flood(BULK);
}

/* The send is what asks for the write's acknowledgement, and it finds no receive. */
static void a_send_behind_a_silent_write_ends_without_its_receive(void)
{
    struct area area = share(8, WEFT_ALLOW_WRITE);
    if (me.is_client) {
        assert_ok(weft_write(me.conn, "x", 1, area.remote, 1, WEFT_SILENT));
        assert_ok(weft_send(me.conn, "y", 1, 2, 0));
        expect_op(WEFT_SEND, 2, WEFT_OK);
        tell("sent");
    } else {
        await("sent");
        assert_ok(weft_recv(me.conn, scratch(1), 1, 3));
        expect_op(WEFT_RECV, 3, WEFT_OK);
    }
}

/* The whole write fits the socket's buffer, and takes twice the close timeout to leave it. */
static void a_disconnect_waits_for_a_slow_network(void)
{
    side_split(false);
    network_isolate();
    network_join(me.peer, me.is_client);
    side_open(&(weft_options){ .size = sizeof(weft_options), .transports = "tcp" });
    side_listen(NETWORK_FAR ":0");
    me.conn = establish(NULL);
    struct area area = share(MIB, WEFT_ALLOW_WRITE);
    if (me.is_client) {
        uint8_t *bytes = scratch_pattern(MIB, 1);
        for (int round = 0; round < 16; round++) { /* so that the kernel enlarges the buffer */
            assert_ok(weft_write(me.conn, scratch(MIB), MIB, area.remote, 0, 0));
            expect(WEFT_WRITE, WEFT_OK);
        }
        network_slow_down("4mbit");
        assert_ok(weft_write(me.conn, bytes, MIB, area.remote, 0, 0));
        assert_ok(weft_disconnect(me.conn));
        expect(WEFT_WRITE, WEFT_OK);
    }
    expect(WEFT_CLOSED, WEFT_OK);
    if (!me.is_client)
        assert_pattern(area.data, MIB, 1);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(a_handler_that_posts_for_ever_lets_other_work_in),
        REGION_TESTS(long_writes_do_not_hold_back_acknowledgements),
        CONNECTED_TEST(a_send_behind_a_silent_write_ends_without_its_receive),
    };
    const struct CMUnitTest network_tests[] = {
        ISOLATED_TEST(a_disconnect_waits_for_a_slow_network),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (transport_is("tcp") || transport_is("tls"))
        failed += cmocka_run_group_tests(network_tests, NULL, NULL);
    return failed;
}
