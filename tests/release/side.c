/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Connects the two sides, and runs the scenarios.
 *
 *     release_traffic TRANSPORT [ADDRESS]
 *
 * Without an address it listens. Each connection must report that transport.
 */
#include "side.h"

#include <stdio.h>
#include <stdlib.h>

weft_context *context;
weft_queue *sends, *receives;
weft_conn *conn;

static const char *expected_transport, *address;
static weft_queue *requests, *changes, *control_queue;
static weft_conn *control;

void expect_closed(int status)
{
    expect_on(changes, WEFT_CLOSED, status);
    assert_ok(weft_conn_close(conn));
    conn = NULL;
}

void await_waiting(void)
{
    WAIT_UNTIL(weft_poll(receives, NULL, 0) == 0 && conn_info(conn).waiting > 0);
}

void tell(const void *data, size_t length)
{
    assert_ok(weft_send(control, data, length, 0, WEFT_SILENT | WEFT_COPY));
}

void hear(void *data, size_t length)
{
    assert_ok(weft_recv(control, data, length, 0));
    assert_int_equal(expect_on(control_queue, WEFT_RECV, WEFT_OK).length, length);
}

void meet(void)
{
    tell(NULL, 0);
    hear(NULL, 0);
}

size_t nth_size(size_t index)
{
    if (index < SMALL_SIZES)
        return index;
    index -= SMALL_SIZES;
    return ((size_t)512 << index / 3) + index % 3 - 1;
}

void cut(void *data, size_t length, weft_buffer *buffers, uint32_t count)
{
    uint8_t *next = data;
    for (uint32_t left = count; left > 0; left--) {
        size_t piece = left == 1 ? length : scramble(length + left) % (2 * length / left + 1);
        *buffers++ = (weft_buffer){ .data = next, .length = piece };
        next += piece;
        length -= piece;
    }
}

/* ---- Connecting, with the most private data each way ---- */

enum { REQUEST_SEED = 1, ANSWER_SEED };

static void check_private_data(weft_event event, uint64_t seed)
{
    assert_int_equal(event.length, WEFT_MAX_PRIVATE_DATA);
    assert_pattern(event.data, event.length, seed);
}

/* The listener accepts, or rejects if `status` is WEFT_E_REJECTED. */
static weft_conn *join(weft_queue *queue, const weft_conn_options *options, int status)
{
    uint8_t data[WEFT_MAX_PRIVATE_DATA];
    weft_conn *joined;
    pattern_fill(data, sizeof data, address ? REQUEST_SEED : ANSWER_SEED);
    assert_ok(weft_conn_open(queue, options, &joined));
    if (address) {
        weft_connect_options how = { sizeof how, data, sizeof data, .timeout_us = PATIENCE_US };
        assert_ok(weft_connect(joined, address, &how));
        check_private_data(expect_on(queue, status ? WEFT_CLOSED : WEFT_CONNECTED, status),
                           ANSWER_SEED);
        return joined;
    }
    weft_event event = expect_on(requests, WEFT_REQUEST, WEFT_OK);
    check_private_data(event, REQUEST_SEED);
    if (status == WEFT_E_REJECTED) {
        assert_ok(weft_reject(event.request, data, sizeof data));
    } else {
        assert_ok(weft_accept(event.request, joined, data, sizeof data));
        expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    }
    return joined;
}

static void start_listening(void)
{
    weft_listener *listener;
    assert_ok(weft_listen(requests, LOOPBACK ":0", NULL, &listener));
    weft_listener_info bound = listener_info(listener);
    printf("Listening at %s\n", bound.address);
}

/* ---- Running ---- */

weft_conn *join_another(void)
{
    weft_conn_options options = { .size = sizeof options,
                                  .send_queue = sends,
                                  .recv_queue = receives,
                                  .close_timeout_us = PATIENCE_US };
    return join(changes, &options, WEFT_OK);
}

static void take_part(const struct scenario *scenario, bool initiates)
{
    printf("%s: %s\n", scenario->name, initiates ? "initiating" : "responding");
    conn = join_another();
    assert_string_equal(conn_info(conn).transport, expected_transport);
    (initiates ? scenario->initiate : scenario->respond)(scenario->variant);
    meet();
    if (conn && initiates)
        assert_ok(weft_disconnect(conn));
    if (conn)
        expect_closed(WEFT_OK);
}

static void run(const struct scenario *scenarios)
{
    for (; scenarios->name; scenarios++) {
        take_part(scenarios, address != NULL);
        take_part(scenarios, address == NULL);
    }
}

int main(int argc, char **argv)
{
    /* Outside a cmocka test, only this makes a failed assertion print its message. */
    setenv("CMOCKA_TEST_ABORT", "1", true);
    setvbuf(stdout, NULL, _IOLBF, 0);
    assert_in_range(argc, 2, 3);
    expected_transport = argv[1];
    address = argv[2];
    side_name = address ? "dialler" : "listener";

    weft_queue **queues[] = { &sends, &receives, &changes, &control_queue };
    assert_ok(weft_open(NULL, &context, &requests));
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        assert_ok(weft_queue_open(context, NULL, queues[i]));
    if (!address)
        start_listening();
    control = join(control_queue, NULL, WEFT_OK);
    assert_ok(weft_conn_close(join(changes, NULL, WEFT_E_REJECTED)));

    run(message_scenarios);
    run(memory_scenarios);
    run(closing_scenarios);
    run(newer_scenarios);
    meet();
    assert_ok(weft_close(context));
    puts("All scenarios passed.");
    return 0;
}
