/* SPDX-License-Identifier: BSD-3-Clause */
/* The ping-pong and the stream through any endpoint, and the endpoint for Weft. */
#include "traffic.h"

#include "native.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { THINK_NS = 500, EVENT_BATCH = 16 };

static bool is_client, is_stream, thinks;
static char *outbox, *inbox;
static size_t window, stride; /* the window is a power of two */

/* ---- Weft ---- */

static weft_queue *queue;
static weft_conn *conn;

static void send_by_weft(struct endpoint *endpoint, void *data, size_t length)
{
    (void)endpoint;
    must(weft_send(conn, data, length, 0, 0));
}

static void receive_by_weft(struct endpoint *endpoint, void *data, size_t length)
{
    (void)endpoint;
    must(weft_recv(conn, data, length, 0));
}

static void poll_weft(struct endpoint *endpoint)
{
    weft_event events[EVENT_BATCH];
    int count = must(weft_poll(queue, events, EVENT_BATCH));
    for (int i = 0; i < count; i++) {
        must_succeed(&events[i]);
        endpoint->sent += events[i].type == WEFT_SEND;
        endpoint->received += events[i].type == WEFT_RECV;
    }
}

struct endpoint *open_weft(bool dials)
{
    static struct endpoint endpoint = { send_by_weft, receive_by_weft, poll_weft };
    conn = connect_native(dials, &queue);
    return &endpoint;
}

/* ---- Messages. Each cache line of message n begins with n. ---- */

static uint64_t scramble(uint64_t n)
{
    n = (n ^ n >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    return n ^ n >> 29;
}

static size_t message_size(const struct traffic *traffic, uint64_t n)
{
    size_t spread = traffic->largest - traffic->smallest;
    return traffic->smallest + (spread ? scramble(n) % (spread + 1) : 0);
}

static char *buffer_slot(char *box, uint64_t index)
{
    return box + (index & (window - 1)) * stride;
}

static void send_numbered(const struct traffic *traffic, uint64_t n)
{
    struct endpoint *endpoint = traffic->endpoint;
    while (endpoint->sends - endpoint->sent >= window)
        endpoint->progress(endpoint);
    char *data = buffer_slot(outbox, endpoint->sends++);
    size_t length = message_size(traffic, n);
    for (size_t at = 0; at < length; at += CACHE_LINE)
        memcpy(data + at, &n, sizeof n);
    endpoint->send(endpoint, data, length);
}

static void post_receive(const struct traffic *traffic, uint64_t n)
{
    struct endpoint *endpoint = traffic->endpoint;
    size_t length = endpoint->is_byte_stream ? message_size(traffic, n) : traffic->largest;
    endpoint->receive(endpoint, buffer_slot(inbox, endpoint->receives++), length);
}

/* Waits for message n, and checks its contents. Its receive is the `behind`-th latest posted. */
static void await_and_check(const struct traffic *traffic, uint64_t n, uint64_t behind)
{
    struct endpoint *endpoint = traffic->endpoint;
    uint64_t index = endpoint->receives - behind;
    while (endpoint->received <= index)
        endpoint->progress(endpoint);

    const char *data = buffer_slot(inbox, index);
    size_t length = message_size(traffic, n);
    size_t at = 0;
    uint64_t wrong = 0;
    for (uint64_t word; at + sizeof word <= length; at += CACHE_LINE) {
        memcpy(&word, data + at, sizeof word);
        wrong |= word ^ n;
    }
    if (wrong || (at < length && data[at] != (char)n))
        errx(1, "a message of %zu bytes arrived damaged", length);
}

/* Spins for a random time of up to THINK_NS, and returns the nanoseconds spent. */
static uint64_t think(uint64_t seed)
{
    uint64_t start = now_ns();
    uint64_t spent;
    do
        spent = now_ns() - start;
    while (spent < scramble(~seed) % THINK_NS);
    return spent;
}

/* ---- Turns ---- */

static uint64_t ping_pong_turn(const struct traffic *traffic, uint64_t count)
{
    uint64_t thought = 0;
    for (uint64_t n = 0; n < count; n++) {
        post_receive(traffic, n);
        if (is_client)
            send_numbered(traffic, n);
        await_and_check(traffic, n, 1);
        if (thinks)
            thought += think(2 * n + is_client);
        if (!is_client)
            send_numbered(traffic, n);
    }
    return thought;
}

/* The server replies with one byte when all messages have arrived. */
static void stream_turn(const struct traffic *traffic, uint64_t count)
{
    const struct traffic reply = { traffic->endpoint, 1, 1 };
    if (is_client) {
        for (uint64_t n = 0; n < count; n++)
            send_numbered(traffic, n);
        post_receive(&reply, count);
        await_and_check(&reply, count, 1);
        return;
    }
    for (uint64_t n = 0, posted = 0; n < count; n++) {
        for (; posted < count && posted < n + window; posted++)
            post_receive(traffic, posted);
        await_and_check(traffic, n, posted - n);
    }
    send_numbered(&reply, count);
}

static void progress_endpoint(void *state)
{
    struct endpoint *endpoint = ((struct traffic *)state)->endpoint;
    endpoint->progress(endpoint);
}

static uint64_t run_traffic_turn(void *state, uint64_t count)
{
    const struct traffic *traffic = state;
    uint64_t thought = 0;
    if (is_stream)
        stream_turn(traffic, count);
    else
        thought = ping_pong_turn(traffic, count);
    while (traffic->endpoint->sent < traffic->endpoint->sends)
        progress_endpoint(state);
    return thought;
}

struct contender contender_for(const char *name, struct traffic *traffic)
{
    return (struct contender){ name, run_traffic_turn, progress_endpoint, traffic };
}

/* ---- Setting up ---- */

enum { SMALL = 64 * KIB, MEDIUM = MIB, MEDIUM_WINDOW = 4, LEAST_WINDOW = 2 };

void shape_traffic(size_t size, struct contest *contest)
{
    window = !is_stream || size > MEDIUM ? LEAST_WINDOW : size > SMALL ? MEDIUM_WINDOW : MAX_WINDOW;
    stride = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    contest->least_count = is_stream ? window : 1;
    contest->messages = is_stream ? 1 : 2;
}

bool start_traffic(const char *test, size_t largest)
{
    is_stream = strcmp(test, "stream") == 0;
    thinks = strcmp(test, "ping-think") == 0;
    if (!is_stream && !thinks && strcmp(test, "ping") != 0)
        errx(2, "there is no test '%s'; choose ping, ping-think or stream", test);
    is_client = fork_for_turns();
    size_t size = MAX_WINDOW * SMALL + LEAST_WINDOW * (largest + CACHE_LINE);
    outbox = map_populated(size, MAP_PRIVATE);
    inbox = map_populated(size, MAP_PRIVATE);
    return is_client;
}

struct traffic parse_sizes(const char *text)
{
    char *end;
    struct traffic traffic = { .smallest = strtoul(text, &end, 10) };
    traffic.largest = *end == '-' ? strtoul(end + 1, &end, 10) : traffic.smallest;
    if (*end || traffic.smallest < 1 || traffic.smallest > traffic.largest ||
        traffic.largest > (size_t)KIB * MIB)
        errx(2, "'%s' is neither a size from 1 byte to 1 GiB nor a range, such as 8-256", text);
    return traffic;
}
