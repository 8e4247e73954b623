/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting a connect. */
#include "api/api.h"
#include "api/rdma_probe.h"
#include "api/sized.h"
#include "base/error.h"
#include "core/attempt.h"

static int start_connect(struct conn *conn, const char *text, const weft_connect_options *options)
{
    weft_connect_options chosen;
    struct address address;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status == 0)
        status = check_private_data(chosen.data, chosen.length);
    if (status == 0)
        status = address_parse(&address, text);
    if (status != 0)
        return status;
    if (!address.host[0] || !address.port)
        return FAIL(WEFT_E_ADDRESS,
                    "malformed address '%s': to connect it needs a host, and a port other than 0",
                    text);
    return attempt_start(conn, &address, &chosen, rdma_probe_connect);
}

int weft_connect(weft_conn *conn, const char *address, const weft_connect_options *options)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    return context_leave(self->context, start_connect(self, address, options));
}

int weft_dial(weft_queue *queue, const char *address, weft_conn **conn)
{
    struct queue *events = handle_lock(queue, HANDLE_QUEUE);
    if (!events)
        return handle_error(queue, HANDLE_QUEUE);
    struct conn *created = NULL;
    int status = conn ? conn_create(events, NULL, &created) : FAIL_NULL("conn");
    if (created) {
        status = start_connect(created, address, NULL);
        if (status < 0)
            conn_destroy(created);
        else
            *conn = created->handle;
    }
    return context_leave(events->context, status);
}
