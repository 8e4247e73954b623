/* SPDX-License-Identifier: BSD-3-Clause */
/* Says hello to the echo server, and prints its reply. Usage: echo_client [ADDRESS] */
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", weft_strerror(status));
        exit(1);
    }
}

int main(int argc, char **argv)
{
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    weft_event event;
    char reply[64] = "";

    check(weft_open(NULL, &context, &queue));
    check(weft_dial(queue, argc > 1 ? argv[1] : "127.0.0.1:7000", &conn));
    check(weft_wait(queue, &event, 1, WEFT_FOREVER));
    check(event.status); /* connected, or why not */

    check(weft_recv(conn, reply, sizeof reply - 1, 0));
    check(weft_send(conn, "hello", 5, 0, WEFT_SILENT)); /* silent: no event unless it fails */
    check(weft_wait(queue, &event, 1, WEFT_FOREVER));
    check(event.status); /* the reply, or why the connection ended */
    check(event.type == WEFT_RECV ? WEFT_OK : WEFT_E_CLOSED);

    puts(reply);
    return weft_close(context);
}
