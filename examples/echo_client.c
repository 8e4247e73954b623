/* SPDX-License-Identifier: BSD-3-Clause */
/* Says hello to the echo server, and prints its reply. Usage: echo_client [ADDRESS] */
#include <stdio.h>
#include <weft.h>

int main(int argc, char **argv)
{
    weft_context *context = NULL;
    weft_queue *queue;
    weft_conn *conn;
    weft_event event = { 0 };
    char reply[64] = "";

    int error = weft_open(NULL, &context, &queue);
    if (!error && !(error = weft_dial(queue, argc > 1 ? argv[1] : "127.0.0.1:7000", &conn))) {
        weft_recv(conn, reply, sizeof reply - 1, 0); /* both start once the server accepts */
        weft_send(conn, "hello", 5, 0, WEFT_SILENT); /* silent: no event unless it fails */
        while (event.type != WEFT_CLOSED && (event.type != WEFT_RECV || event.status))
            weft_wait(queue, &event, 1, WEFT_FOREVER); /* until the reply, or the end and why */
        error = event.status || event.type == WEFT_RECV ? event.status : WEFT_E_CLOSED;
    }
    fprintf(error ? stderr : stdout, "%s\n", error ? weft_strerror(error) : reply);
    weft_close(context);
    return error ? 1 : 0;
}
