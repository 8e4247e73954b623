/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps the second copy of a log. Usage: log_replica ADDRESS FILE
 *
 * It maps the file, tells log_append where that is, and sleeps. It sees no event for any record.
 */
#include "../check.h"
#include "log.h"

#include <stdio.h>

struct replica {
    weft_context *context;
    weft_queue *queue;
    struct log *log;
    weft_region *region;
    weft_conn *writer; /* or null */
};

static void expose_log(struct replica *replica)
{
    check(weft_region_register(replica->context, replica->log, sizeof *replica->log,
                               WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_DURABLE, NULL,
                               &replica->region));
}

/*
 * Writes of a writer that was killed can still be on their way, and an old `length` must never land
 * on a newer one. Closing the region shuts them out, and the next writer gets a new key.
 */
static void dismiss_writer(struct replica *replica)
{
    if (!replica->writer)
        return;
    check(weft_conn_close(replica->writer));
    replica->writer = NULL;
    check(weft_region_close(replica->region));
    expose_log(replica);
}

/* The newest writer wins: if its host has crashed, the old one may not be known to be dead yet. */
static void answer(struct replica *replica, const weft_event *event)
{
    const uint64_t *magic = event->data;
    if (event->length < sizeof *magic || *magic != LOG_MAGIC) {
        check(weft_reject(event->request, NULL, 0));
        return;
    }
    dismiss_writer(replica);

    weft_region_info file = { .size = sizeof file };
    check(weft_region_query(replica->region, &file));
    check(weft_conn_open(replica->queue, NULL, &replica->writer));
    check(weft_accept(event->request, replica->writer, &file.remote, sizeof file.remote));
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: log_replica ADDRESS FILE\n", stderr);
        return 2;
    }
    struct replica replica = { .log = log_open(argv[2]) };
    check(weft_open(NULL, &replica.context, &replica.queue));
    expose_log(&replica);

    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };
    check(weft_listen(replica.queue, argv[1], NULL, &listener));
    check(weft_listener_query(listener, &bound));
    printf("Listening at %s\n", bound.address);
    fflush(stdout);

    for (;;) {
        weft_event event;
        check(weft_wait(replica.queue, &event, 1, WEFT_FOREVER));
        if (event.type == WEFT_REQUEST)
            answer(&replica, &event);
        else if (event.type == WEFT_CLOSED)
            dismiss_writer(&replica);
    }
}
