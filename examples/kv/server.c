/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A key-value server. Usage: kv_server [ADDRESS]; SIGINT or SIGTERM shuts it down.
 *
 * Each thread has a context of its own, and they all listen on one port. A client that takes no
 * replies holds up nobody else, and costs bounded memory: its replies stop at `depth_bytes`, so its
 * requests stay in its backlog, and once those fill its share of the pool it can send no more.
 */
#include "../check.h"
#include "kv.h"
#include "store.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum { THREADS = 3, REPLY_BYTES = 1 << 20, SHUTDOWN_SECONDS = 30 };

struct worker {
    pthread_t thread;
    weft_context *context;
    weft_queue *queue;
    weft_pool *pool;
};

struct request {
    STAILQ_ENTRY(request) link;
    char *key; /* the message, lent by the pool, which puts a zero byte after it */
    size_t length;
    enum result stored; /* 0 until a put is done, which is once however often its reply is tried */
};
STAILQ_HEAD(backlog, request);

static int reply(weft_conn *conn, enum result result, const struct item *item)
{
    weft_buffer value = { .data = item ? (void *)item->value : NULL,
                          .length = item ? item->length : 0 };
    weft_op send = { WEFT_SEND, WEFT_SILENT | WEFT_COPY | WEFT_IMMEDIATE, .buffers = &value,
                     .count = 1, .immediate = result };
    return weft_post(conn, &send, 1);
}

static int answer(weft_conn *conn, struct request *request)
{
    const char *key = request->key;
    size_t key_size = strlen(key) + 1;
    if (request->length < key_size) {
        const struct item *item = store_hold(key);
        int status = reply(conn, item ? DONE : NO_SUCH_KEY, item);
        store_release();
        return status;
    }
    if (!request->stored)
        request->stored =
            store_put(key, key + key_size, request->length - key_size) ? DONE : NO_MEMORY;
    return reply(conn, request->stored, NULL);
}

static void answer_backlog(weft_pool *pool, weft_conn *conn, struct backlog *backlog)
{
    for (struct request *request; (request = STAILQ_FIRST(backlog));) {
        int status = answer(conn, request);
        if (status == WEFT_E_AGAIN)
            return; /* until WEFT_ROOM */
        if (status < 0)
            weft_disconnect(conn);
        STAILQ_REMOVE_HEAD(backlog, link);
        check(weft_pool_release(pool, request->key));
        free(request);
    }
}

static void take_request(weft_pool *pool, const weft_event *event, struct backlog *backlog)
{
    struct request *request = event->status == WEFT_OK ? malloc(sizeof *request) : NULL;
    if (request) {
        *request = (struct request){ .key = event->data, .length = event->length };
        STAILQ_INSERT_TAIL(backlog, request, link);
    } else {
        check(weft_pool_release(pool, event->data));
        weft_disconnect(event->conn);
    }
}

static void welcome(struct worker *worker, weft_request *request)
{
    struct backlog *backlog = malloc(sizeof *backlog);
    weft_conn_options options = { sizeof options, .user = backlog, .pool = worker->pool,
                                  .depth_bytes = REPLY_BYTES };
    weft_conn *conn = NULL;
    if (backlog && weft_conn_open(worker->queue, &options, &conn) == WEFT_OK &&
        weft_accept(request, conn, NULL, 0) == WEFT_OK) {
        STAILQ_INIT(backlog);
        return;
    }
    weft_reject(request, NULL, 0);
    weft_conn_close(conn);
    free(backlog);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (weft_event event = { 0 }; event.type != WEFT_SHUT_DOWN;) {
        check(weft_wait(worker->queue, &event, 1, WEFT_FOREVER));
        struct backlog *backlog = event.user;
        if (event.type == WEFT_REQUEST)
            welcome(worker, event.request);
        if (event.type == WEFT_RECV)
            take_request(worker->pool, &event, backlog);
        /* A closed connection never gives WEFT_E_AGAIN, so its backlog ends up empty. */
        if (event.type == WEFT_RECV || event.type == WEFT_ROOM || event.type == WEFT_CLOSED)
            answer_backlog(worker->pool, event.conn, backlog);
        if (event.type == WEFT_CLOSED) {
            check(weft_conn_close(event.conn));
            free(backlog);
        }
    }
    return NULL;
}

/* Fills in `bound`, which may hold the address. */
static void start(struct worker *worker, const char *address, weft_listener_info *bound)
{
    weft_pool_options fitting = { sizeof fitting, .lend_size = LONGEST_REQUEST,
                                  .lend_total = 8 * (size_t)LONGEST_REQUEST };
    weft_listen_options shared = { sizeof shared, .shared = 1 };
    weft_listener *listener;
    check(weft_open(NULL, &worker->context, &worker->queue));
    check(weft_pool_open(worker->context, &fitting, &worker->pool));
    check(weft_listen(worker->queue, address, &shared, &listener));
    check(weft_listener_query(listener, bound));
    if (pthread_create(&worker->thread, NULL, work, worker) != 0)
        errx(1, "cannot start a thread");
}

int main(int argc, char **argv)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);

    struct worker workers[THREADS];
    weft_listener_info bound = { .size = sizeof bound };
    start(&workers[0], argc > 1 ? argv[1] : "127.0.0.1:7005", &bound);
    for (int i = 1; i < THREADS; i++)
        start(&workers[i], bound.address, &bound);
    printf("Listening at %s\n", bound.address);
    fflush(stdout);

    sigwait(&stop, &(int){ 0 });
    alarm(SHUTDOWN_SECONDS); /* or a client that takes its replies slowly could keep the server */
    for (int i = 0; i < THREADS; i++)
        check(weft_shutdown(workers[i].queue)); /* replies under way are still delivered */
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        check(weft_close(workers[i].context));
    }
    return 0;
}
