/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests of network.c through Weft, with no setting but the depth of a connection. */
#include "../native.h"
#include "network.h"

#include <stdio.h>

enum {
    DEPTH = BLOCKS,
    STREAM_BYTES = 16 * MIB, /* posted at once: twice what the longest path holds */
    BULK_WRITES = 2,         /* posted on each bulk connection */
    EVENT_BATCH = 64,
};

static const struct job *job;
static weft_context *context;
static weft_queue *queue;
static weft_conn *conn; /* the one that is measured */
static weft_remote remote;
static uint64_t completions; /* on `conn`, not yet counted by a step */

/* ---- Connecting ---- */

struct offer {
    weft_listener_info bound;
    weft_remote remote;
};

static void listen_and_send_offer(void)
{
    char address[WEFT_ADDRESS_SIZE];
    weft_listener *listener;
    weft_region *region;
    weft_region_info info = { .size = sizeof info };
    struct offer offer = { .bound.size = sizeof offer.bound };
    snprintf(address, sizeof address, "%s:0", job->server);
    must(weft_listen(queue, address, NULL, &listener));
    must(weft_listener_query(listener, &offer.bound));
    must(weft_region_register(context, job->memory, job->length, WEFT_ALLOW_READ | WEFT_ALLOW_WRITE,
                              NULL, &region));
    must(weft_region_query(region, &info));
    offer.remote = info.remote;
    send_to_peer(&offer, sizeof offer);
}

/* Dials `address` or, if that is null, accepts the next connection request. */
static weft_conn *open_connection(const char *address)
{
    weft_conn_options options = { .size = sizeof options, .depth = DEPTH };
    weft_conn *opened;
    must(weft_conn_open(queue, &options, &opened));
    if (address) {
        must(weft_connect(opened, address, NULL));
        return opened;
    }
    for (weft_event event = { 0 };;) {
        must(weft_wait(queue, &event, 1, WEFT_FOREVER));
        must_succeed(&event);
        if (event.type == WEFT_REQUEST) {
            must(weft_accept(event.request, opened, NULL, 0));
            return opened;
        }
    }
}

/* ---- Streams: each operation that completes is posted again ---- */

static void post_one(weft_conn *on, int type, size_t size)
{
    weft_buffer buffer = { .data = job->memory, .length = size };
    weft_op op = { .type = (uint32_t)type, .buffers = &buffer, .count = 1 };
    if (type == WEFT_WRITE || type == WEFT_READ)
        op.remote = remote;
    must(weft_post(on, &op, 1));
}

static void start_stream(int type)
{
    for (size_t i = 0; i < DEPTH && (i < 2 || i * job->size < STREAM_BYTES); i++)
        post_one(conn, type, job->size);
}

static void handle_completions(void)
{
    weft_event events[EVENT_BATCH];
    int count = must(weft_wait(queue, events, EVENT_BATCH, WEFT_FOREVER));
    for (const weft_event *event = events; event < events + count; event++) {
        must_succeed(event);
        if (event->type >= WEFT_REQUEST)
            continue;
        completions += event->conn == conn;
        if (event->conn != conn || is_stream(job->test))
            post_one(event->conn, event->type, event->length);
    }
}

static void await_completion(void)
{
    while (completions == 0)
        handle_completions();
    completions--;
}

/* ---- One transfer at a time ---- */

static void read_once(void)
{
    must(weft_read(conn, job->memory + BULK_SIZE, job->size, remote, 0, 0));
    await_completion();
}

static void native_move_blocks(void)
{
    static weft_buffer buffers[BLOCKS];
    static weft_op ops[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        char *data = job->blocks[i].iov_base;
        buffers[i] = (weft_buffer){ .data = data, .length = job->blocks[i].iov_len };
        ops[i] = (weft_op){
            .type = job->test == PULL ? WEFT_READ : WEFT_WRITE,
            .flags = i + 1 < BLOCKS ? WEFT_SILENT : 0,
            .buffers = &buffers[i],
            .count = 1,
            .remote = { remote.address + (uint64_t)(data - job->memory), remote.key, 0 },
        };
    }
    for (int posted = 0; posted < BLOCKS;)
        posted += must(weft_post(conn, ops + posted, BLOCKS - posted));
    await_completion();
}

/* ---- The two sides ---- */

static _Noreturn void native_serve(void)
{
    listen_and_send_offer();
    conn = open_connection(NULL);
    for (int i = 0; i < BULK_CONNECTIONS && job->test == BESIDE_BULK; i++)
        open_connection(NULL);
    if (job->test == SEND)
        start_stream(WEFT_SEND);
    for (;;)
        handle_completions();
}

static void native_start_bulk(const char *address)
{
    for (int i = 0; i < BULK_CONNECTIONS; i++) {
        weft_conn *bulk = open_connection(address);
        for (int j = 0; j < BULK_WRITES; j++)
            post_one(bulk, WEFT_WRITE, BULK_SIZE);
    }
}

/*
 * In the SEND test the client, which measures, is the receiver: a send completes before its bytes
 * have crossed the path.
 */
step_fn *start_weft(const struct job *given)
{
    job = given;
    must(weft_open(NULL, &context, &queue));
    if (!job->is_client)
        native_serve();

    struct offer offer;
    receive_from_peer(&offer, sizeof offer);
    remote = offer.remote;
    conn = open_connection(offer.bound.address);
    switch (job->test) {
    case PULL:
    case PUSH:
        return native_move_blocks;
    case BESIDE_BULK:
        native_start_bulk(offer.bound.address);
        return read_once;
    default:
        start_stream(job->test == WRITE ? WEFT_WRITE : job->test == READ ? WEFT_READ : WEFT_RECV);
        return await_completion;
    }
}
