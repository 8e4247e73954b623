/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The service on Weft. It uses only the API of release 0.1.0, so it can measure that release too.
 */
#include "native.h"
#include "service.h"

#include <poll.h>
#include <string.h>

enum { BATCH = 16, RECEIVES = 2 };

struct worker {
    weft_queue *queue;
    weft_pool *pool; /* null if receives are posted */
    int accepted;
    char buffers[CLIENTS][RECEIVES][MESSAGE_SIZE];
};

static weft_context *open_context(const struct setup *setup)
{
    weft_options options = { .size = sizeof options, .transports = setup->transport };
    weft_context *context;
    must(weft_open(&options, &context, NULL));
    return context;
}

/* ---- The server ---- */

static void native_accept(struct worker *worker, weft_request *request)
{
    weft_conn_options options = { .size = sizeof options, .pool = worker->pool };
    weft_conn *conn;
    must(weft_conn_open(worker->queue, &options, &conn));
    for (int i = 0; i < RECEIVES && !worker->pool; i++)
        must(weft_recv(conn, worker->buffers[worker->accepted][i], MESSAGE_SIZE, 0));
    worker->accepted++;
    must(weft_accept(request, conn, NULL, 0));
}

static void native_echo(struct worker *worker, const weft_event *event)
{
    must(weft_send(event->conn, event->data, event->length, 0, WEFT_SILENT | WEFT_COPY));
    must(worker->pool ? weft_pool_release(worker->pool, event->data)
                      : weft_recv(event->conn, event->data, MESSAGE_SIZE, 0));
}

static void handle_events(struct worker *worker, const weft_event *events, int count)
{
    for (const weft_event *event = events; event < events + count; event++) {
        must_succeed(event);
        if (event->type == WEFT_RECV)
            native_echo(worker, event);
        else if (event->type == WEFT_REQUEST)
            native_accept(worker, event->request);
    }
}

static void *work_in_wait(void *argument)
{
    struct worker *worker = argument;
    weft_event events[BATCH];
    for (;;)
        handle_events(worker, events, must(weft_wait(worker->queue, events, BATCH, WEFT_FOREVER)));
    return NULL;
}

static void *work_in_poll(void *argument)
{
    struct worker *worker = argument;
    struct pollfd ready = { .fd = must(weft_queue_fd(worker->queue)), .events = POLLIN };
    weft_event events[BATCH];
    for (;;) {
        handle_events(worker, events, must(weft_poll(worker->queue, events, BATCH)));
        must(weft_queue_arm(worker->queue));
        check_system(poll(&ready, 1, -1) == 1, "poll");
    }
    return NULL;
}

static void native_listen(weft_queue *queue, union endpoint *endpoint)
{
    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };
    must(weft_listen(queue, "127.0.0.1:0", NULL, &listener));
    must(weft_listener_query(listener, &bound));
    memcpy(endpoint->text, bound.address, sizeof bound.address);
}

static void native_serve(const struct setup *setup, union endpoint endpoints[WORKERS])
{
    static struct worker workers[WORKERS];
    weft_pool_options lending = { .size = sizeof lending, .lend_size = MESSAGE_SIZE };
    weft_context *context = NULL;
    for (int i = 0; i < WORKERS; i++) {
        if (!context || !setup->one_context)
            context = open_context(setup);
        must(weft_queue_open(context, NULL, &workers[i].queue));
        if (!setup->posted)
            must(weft_pool_open(context, &lending, &workers[i].pool));
        native_listen(workers[i].queue, &endpoints[i]);
        start_thread(setup->event_loop ? work_in_poll : work_in_wait, &workers[i]);
    }
}

/* ---- The client ---- */

static weft_queue *client_queue;
static weft_conn *client_conn;

static weft_event next_event(void)
{
    weft_event event;
    must(weft_wait(client_queue, &event, 1, WEFT_FOREVER));
    must_succeed(&event);
    return event;
}

static void native_connect(const struct setup *setup, const union endpoint *endpoint)
{
    must(weft_queue_open(open_context(setup), NULL, &client_queue));
    must(weft_dial(client_queue, endpoint->text, &client_conn));
    next_event();
}

static void native_call(const void *message, void *reply)
{
    must(weft_recv(client_conn, reply, MESSAGE_SIZE, 0));
    must(weft_send(client_conn, message, MESSAGE_SIZE, 0, WEFT_SILENT));
    next_event();
}

const struct service weft_service = {
    .name = "weft",
    .serve = native_serve,
    .connect = native_connect,
    .call = native_call,
};
