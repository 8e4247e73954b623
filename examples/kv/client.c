/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A client of the key-value server. It sends its requests without waiting for the replies.
 *
 *   kv_client ADDRESS put KEY... <VALUE
 *   kv_client ADDRESS get KEY... >VALUES
 */
#include "../check.h"
#include "kv.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Input that fills it makes too long a request, so a value is never stored cut short. */
static char value[LONGEST_REQUEST];

/* Returns false if there is no room for the request yet. */
static bool ask(weft_conn *conn, char *key, bool put, size_t length)
{
    weft_buffer parts[] = { { .data = key, .length = strlen(key) + put },
                            { .data = value, .length = length } };
    weft_op send = { WEFT_SEND, WEFT_SILENT, .buffers = parts, .count = 2 };
    int status = weft_post(conn, &send, 1);
    if (status != WEFT_E_AGAIN)
        check_post(status);
    return status > 0;
}

static weft_event await_reply(weft_queue *queue, weft_conn *conn, size_t room)
{
    weft_event event;
    check_post(weft_recv(conn, value, room, 0));
    do
        check(weft_wait(queue, &event, 1, WEFT_FOREVER));
    while (event.type != WEFT_CLOSED && (event.type != WEFT_RECV || event.status != WEFT_OK));
    if (event.type == WEFT_CLOSED)
        errx(1, "%s", event.status ? weft_strerror(event.status) : "the server has shut down");
    return event;
}

int main(int argc, char **argv)
{
    bool put = argc > 3 && strcmp(argv[2], "put") == 0;
    if (!put && (argc <= 3 || strcmp(argv[2], "get") != 0)) {
        fputs("Usage: kv_client ADDRESS put|get KEY...\n", stderr);
        return 2;
    }
    size_t length = put ? fread(value, 1, sizeof value, stdin) : 0;
    if (ferror(stdin))
        err(1, "cannot read the value");

    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    check(weft_open(NULL, &context, &queue));
    check(weft_dial(queue, argv[1], &conn));
    for (char **asked = argv + 3, **key = asked; *key; key++) {
        while (*asked && ask(conn, *asked, put, length))
            asked++;
        weft_event reply = await_reply(queue, conn, put ? 0 : sizeof value);
        if (reply.immediate != DONE)
            errx(1, "%s: %s", *key, put ? "the server is out of memory" : "no such key");
        if (fwrite(value, 1, reply.length, stdout) != reply.length || fflush(stdout) != 0)
            err(1, "cannot write the value");
    }
    check(weft_close(context));
    return 0;
}
