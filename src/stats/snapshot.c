/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking a snapshot of a context's listeners, links and connections. */
#include "stats/snapshot.h"

#include "base/error.h"
#include "base/text.h"
#include "core/conn.h"
#include "core/listener.h"

static weft_stat *add_row(struct snapshot *snapshot, enum weft_stat_kind kind)
{
    if (snapshot->count == snapshot->capacity) {
        weft_stat *grown = reallocarray(snapshot->rows, 2 * snapshot->count + 1, sizeof *grown);
        if (!grown)
            return NULL;
        snapshot->rows = grown;
        snapshot->capacity = 2 * snapshot->count + 1;
    }
    weft_stat *row = &snapshot->rows[snapshot->count++];
    *row = (weft_stat){ .size = sizeof *row, .kind = kind };
    return row;
}

static void add_counters(weft_stat *row, const struct counters *counters)
{
    row->operations += counters->operations;
    row->bytes += counters->bytes;
    row->received += counters->received;
    row->received_bytes += counters->received_bytes;
}

static void set_accessed(weft_stat *row, struct access_counters accessed)
{
    row->peer_read_bytes = accessed.read;
    row->peer_written_bytes = accessed.written;
}

int snapshot_add_route(struct snapshot *snapshot, struct route *route)
{
    if (route->snapshot == snapshot->number)
        return 0;
    weft_stat *row = add_row(snapshot, WEFT_STAT_LINK);
    if (!row)
        return fail_with(WEFT_E_NO_MEMORY);
    route->snapshot = snapshot->number;
    route->row = snapshot->count - 1;
    text_copy(row->transport, sizeof row->transport, route->transport);
    text_copy(row->local, sizeof row->local, route->local);
    text_copy(row->peer, sizeof row->peer, route->peer);
    text_copy(row->failure, sizeof row->failure, route->failure);
    add_counters(row, &route->past);
    set_accessed(row, route->accessed);
    row->errors = route->errors;
    return 0;
}

static void add_conn(weft_stat *row, const struct conn *conn)
{
    add_counters(row, &conn->counters);
    row->connections += conn_is_live(conn);
    row->unfinished += conn->posted;
    row->waiting += conn->waiting;
}

static int count_conns(struct context *context, struct snapshot *snapshot)
{
    LIST_FOR_EACH (node, &context->conns) {
        const struct conn *conn = CONTAINER_OF(node, struct conn, member);
        add_conn(snapshot->rows, conn);
        if (!conn->route || !conn->route->transport)
            continue;
        if (snapshot_add_route(snapshot, conn->route) < 0)
            return WEFT_E_NO_MEMORY;
        add_conn(&snapshot->rows[conn->route->row], conn);
    }
    return 0;
}

static int count_listeners(struct context *context, struct snapshot *snapshot)
{
    LIST_FOR_EACH (node, &context->listeners) {
        weft_stat *row = add_row(snapshot, WEFT_STAT_LISTENER);
        if (!row)
            return fail_with(WEFT_E_NO_MEMORY);
        endpoint_format(&CONTAINER_OF(node, struct listener, member)->bound, row->local);
    }
    return 0;
}

static int count_context(const struct context *context, struct snapshot *snapshot)
{
    weft_stat *row = add_row(snapshot, WEFT_STAT_CONTEXT);
    if (!row)
        return fail_with(WEFT_E_NO_MEMORY);
    add_counters(row, &context->past);
    row->served = context->regions.accesses;
    row->errors = context->errors;
    text_copy(row->failure, sizeof row->failure, context->latest_error);
    return 0;
}

static int count_links(struct context *context, struct snapshot *snapshot)
{
    int status = 0;
    for (size_t i = 0; i < context->transport_count && status == 0; i++)
        if (context->transports[i]->ops->add_routes_to_snapshot)
            status = context->transports[i]->ops->add_routes_to_snapshot(context->transports[i],
                                                                         snapshot);
    set_accessed(snapshot->rows, context->regions.accessed); /* the loop above has updated it */
    return status;
}

int snapshot_take(struct context *context, struct snapshot *snapshot)
{
    *snapshot = (struct snapshot){ .number = ++context->snapshots };
    int status = count_context(context, snapshot);
    if (status == 0)
        status = count_listeners(context, snapshot);
    if (status == 0)
        status = count_links(context, snapshot);
    if (status == 0)
        status = count_conns(context, snapshot);
    if (status == 0 && !add_row(snapshot, SNAPSHOT_END))
        status = fail_with(WEFT_E_NO_MEMORY);
    return status;
}
