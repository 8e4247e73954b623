/* SPDX-License-Identifier: BSD-3-Clause */
/* Connects a pair of processes through Weft's own API. */
#include "native.h"

weft_conn *connect_native(bool is_client, weft_queue **queue)
{
    weft_context *context;
    weft_conn *conn;
    weft_listener_info bound = { .size = sizeof bound };
    must(weft_open(NULL, &context, queue));
    must(weft_conn_open(*queue, NULL, &conn));
    if (is_client) {
        receive_from_peer(bound.address, sizeof bound.address);
        must(weft_connect(conn, bound.address, NULL));
    } else {
        weft_listener *listener;
        must(weft_listen(*queue, "127.0.0.1:0", NULL, &listener));
        must(weft_listener_query(listener, &bound));
        send_to_peer(bound.address, sizeof bound.address);
    }
    for (weft_event event = { 0 }; event.type != WEFT_CONNECTED;) {
        must(weft_wait(*queue, &event, 1, WEFT_FOREVER));
        must_succeed(&event);
        if (event.type == WEFT_REQUEST)
            must(weft_accept(event.request, conn, NULL, 0));
    }
    return conn;
}
