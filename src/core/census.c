/* SPDX-License-Identifier: BSD-3-Clause */
/* Counting a context's listeners, links and connections. */
#include "core/census.h"

#include "base/error.h"
#include "base/text.h"
#include "core/conn.h"
#include "core/listener.h"

static weft_stat *add_row(struct census *census, enum weft_stat_kind kind)
{
    if (census->count == census->capacity) {
        weft_stat *grown = reallocarray(census->rows, 2 * census->count + 1, sizeof *grown);
        if (!grown)
            return NULL;
        census->rows = grown;
        census->capacity = 2 * census->count + 1;
    }
    weft_stat *row = &census->rows[census->count++];
    *row = (weft_stat){ .size = sizeof *row, .kind = kind };
    return row;
}

static void add_tally(weft_stat *row, const struct tally *tally)
{
    row->operations += tally->operations;
    row->bytes += tally->bytes;
    row->received += tally->received;
    row->received_bytes += tally->received_bytes;
}

static void set_accessed(weft_stat *row, struct accessed accessed)
{
    row->peer_read_bytes = accessed.read;
    row->peer_written_bytes = accessed.written;
}

int census_add_route(struct census *census, struct route *route)
{
    if (route->census == census->number)
        return 0;
    weft_stat *row = add_row(census, WEFT_STAT_LINK);
    if (!row)
        return fail_with(WEFT_E_NO_MEMORY);
    route->census = census->number;
    route->row = census->count - 1;
    text_copy(row->transport, sizeof row->transport, route->transport);
    text_copy(row->local, sizeof row->local, route->local);
    text_copy(row->peer, sizeof row->peer, route->peer);
    text_copy(row->failure, sizeof row->failure, route->failure);
    add_tally(row, &route->past);
    set_accessed(row, route->accessed);
    row->errors = route->errors;
    return 0;
}

static void add_conn(weft_stat *row, const struct conn *conn)
{
    add_tally(row, &conn->tally);
    row->connections += conn_is_live(conn);
    row->unfinished += conn->posted;
    row->waiting += conn->waiting;
}

static int count_conns(struct context *context, struct census *census)
{
    LIST_FOR_EACH (node, &context->conns) {
        const struct conn *conn = CONTAINER_OF(node, struct conn, member);
        add_conn(census->rows, conn);
        if (!conn->route || !conn->route->transport)
            continue;
        if (census_add_route(census, conn->route) < 0)
            return WEFT_E_NO_MEMORY;
        add_conn(&census->rows[conn->route->row], conn);
    }
    return 0;
}

static int count_listeners(struct context *context, struct census *census)
{
    LIST_FOR_EACH (node, &context->listeners) {
        weft_stat *row = add_row(census, WEFT_STAT_LISTENER);
        if (!row)
            return fail_with(WEFT_E_NO_MEMORY);
        endpoint_format(&CONTAINER_OF(node, struct listener, member)->bound, row->local);
    }
    return 0;
}

static int count_context(const struct context *context, struct census *census)
{
    weft_stat *row = add_row(census, WEFT_STAT_CONTEXT);
    if (!row)
        return fail_with(WEFT_E_NO_MEMORY);
    add_tally(row, &context->past);
    row->served = context->regions.accesses;
    row->errors = context->errors;
    text_copy(row->failure, sizeof row->failure, context->latest_error);
    return 0;
}

static int count_links(struct context *context, struct census *census)
{
    int status = 0;
    for (size_t i = 0; i < context->transport_count && status == 0; i++)
        if (context->transports[i]->ops->count_routes)
            status = context->transports[i]->ops->count_routes(context->transports[i], census);
    set_accessed(census->rows,
                 context->regions.accessed); /* the links have brought it up to date */
    return status;
}

int census_take(struct context *context, struct census *census)
{
    *census = (struct census){ .number = ++context->censuses };
    int status = count_context(context, census);
    if (status == 0)
        status = count_listeners(context, census);
    if (status == 0)
        status = count_links(context, census);
    if (status == 0)
        status = count_conns(context, census);
    if (status == 0 && !add_row(census, CENSUS_END))
        status = fail_with(WEFT_E_NO_MEMORY);
    return status;
}
