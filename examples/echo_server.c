/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends each message back, for any number of clients. Usage: echo_server [ADDRESS]
 *
 * One queue brings every event. Each client has one buffer, which is by turns received into and
 * sent from. While it is busy the client's next message waits, so a client that does not take its
 * replies holds up nobody but itself.
 */
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

enum { LONGEST_MESSAGE = 65536 };

static void welcome(weft_queue *queue, weft_request *request)
{
    /* The buffer comes back as `user` in each event of this connection. */
    weft_conn_options options = { .size = sizeof options, .user = malloc(LONGEST_MESSAGE) };
    weft_conn *conn = NULL;

    if (options.user && weft_conn_open(queue, &options, &conn) == WEFT_OK &&
        weft_accept(request, conn, NULL, 0) == WEFT_OK)
        return;
    weft_reject(request, NULL, 0);
    if (conn)
        weft_conn_close(conn);
    free(options.user);
}

static void handle(weft_queue *queue, const weft_event *event)
{
    void *buffer = event->user;
    int error = event->status;

    switch (event->type) {
    case WEFT_REQUEST:
        welcome(queue, event->request);
        return;
    case WEFT_CONNECTED:
    case WEFT_SEND:
        if (!error)
            error = weft_recv(event->conn, buffer, LONGEST_MESSAGE, 0);
        break;
    case WEFT_RECV:
        if (!error)
            error = weft_send(event->conn, buffer, event->length, 0, 0);
        break;
    case WEFT_CLOSED:
        /* However a connection ends, this event comes exactly once: the place to clean up. */
        if (error)
            fprintf(stderr, "echo_server: lost a client: %s\n", weft_strerror(error));
        weft_conn_close(event->conn);
        free(buffer);
        return;
    }
    if (error)
        weft_disconnect(event->conn);
}

int main(int argc, char **argv)
{
    const char *address = argc > 1 ? argv[1] : "127.0.0.1:7000";
    weft_context *context = NULL;
    weft_queue *queue;
    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };

    if (weft_open(NULL, &context, &queue) == WEFT_OK &&
        weft_listen(queue, address, NULL, &listener) == WEFT_OK &&
        weft_listener_query(listener, &bound) == WEFT_OK) {
        printf("Listening at %s\n", bound.address);
        fflush(stdout);

        weft_event event;
        while (weft_wait(queue, &event, 1, WEFT_FOREVER) == 1)
            handle(queue, &event);
    }
    fprintf(stderr, "echo_server: %s\n", weft_last_error());
    weft_close(context);
    return 1;
}
