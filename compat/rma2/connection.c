/* SPDX-License-Identifier: BSD-3-Clause */
/* Handles, and the Weft connections behind them. */
#include "port.h"

#include <stdlib.h>

/* The private data of a request. Another layout of the messages needs another name. */
struct hello {
    char protocol[8];
    RMA2_Nodeid node;
    RMA2_VPID vpid;
};
#define PROTOCOL_NAME "rma2 v1"

static RMA2_Connection *connection_new(RMA2_Port port, RMA2_Nodeid node, RMA2_VPID vpid,
                                       bool outgoing)
{
    RMA2_Connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;

    *connection = (RMA2_Connection){ .node = node,
                                     .vpid = vpid,
                                     .port = port,
                                     .outgoing = outgoing,
                                     .arrivals = RING_OF(struct transfer),
                                     .awaited = RING_OF(struct command) };
    STAILQ_INIT(&connection->departures);
    LIST_INSERT_HEAD(&port->connections, connection, member);
    return connection;
}

static void connection_free(RMA2_Connection *connection)
{
    LIST_REMOVE(connection, member);
    ring_free(&connection->arrivals);
    ring_free(&connection->awaited);
    free(connection);
}

static int open_weft_conn(RMA2_Connection *connection)
{
    /* Responses to failed puts are outside the initiator's window, so the depth is far above it. */
    const weft_conn_options options = { .size = sizeof options,
                                        .user = connection,
                                        .pool = connection->port->pool,
                                        .depth = 64 * COMMAND_WINDOW };

    return weft_conn_open(connection->port->queue, &options, &connection->conn);
}

static void fail_transfers(RMA2_Connection *connection)
{
    while (connection->departure_count > 0)
        send_complete(connection, WEFT_E_CLOSED);
    while (connection->arrivals.count > 0)
        receive_complete(connection, WEFT_E_CLOSED);
    for (struct command *command; (command = ring_pop(&connection->awaited));) {
        command->error = RMA2_ERROR_REQ;
        notify_outcome(connection, command);
    }
}

void connection_end(RMA2_Connection *connection)
{
    if (connection->conn)
        weft_conn_close(connection->conn);
    connection->conn = NULL;
    connection->failed = true;
    fail_transfers(connection);
    if (!connection->outgoing)
        connection_free(connection);
}

void connection_free_all(RMA2_Port port)
{
    for (RMA2_Connection *next, *each = LIST_FIRST(&port->connections); each; each = next) {
        next = LIST_NEXT(each, member);
        fail_transfers(each);
        connection_free(each);
    }
}

void format_port_address(RMA2_Port port, RMA2_Nodeid node, RMA2_VPID vpid,
                         char address[WEFT_ADDRESS_SIZE])
{
    snprintf(address, WEFT_ADDRESS_SIZE, "%u.%u.%u.%u:%u", port->address >> 24,
             port->address >> 16 & UINT8_MAX, node >> 8, node & UINT8_MAX, vpid);
}

int connection_dial(RMA2_Connection *connection)
{
    if (connection->failed)
        return WEFT_E_CLOSED;
    if (connection->conn)
        return WEFT_OK;

    RMA2_Port port = connection->port;
    const struct hello hello = { PROTOCOL_NAME, (RMA2_Nodeid)port->address, port->vpid };
    const weft_connect_options options = { sizeof options, &hello, sizeof hello };
    char address[WEFT_ADDRESS_SIZE];
    format_port_address(port, (RMA2_Nodeid)connection->node, (RMA2_VPID)connection->vpid, address);

    int status = open_weft_conn(connection);
    if (status == WEFT_OK)
        status = weft_connect(connection->conn, address, &options);
    if (status < 0)
        connection_end(connection);
    return status;
}

void connection_accept(RMA2_Port port, const weft_event *request)
{
    const struct hello *hello = request->data;
    RMA2_Connection *connection = NULL;

    if (request->length == sizeof *hello &&
        memcmp(hello->protocol, PROTOCOL_NAME, sizeof hello->protocol) == 0)
        connection = connection_new(port, hello->node, hello->vpid, false);
    if (connection && open_weft_conn(connection) == WEFT_OK &&
        weft_accept(request->request, connection->conn, NULL, 0) == WEFT_OK)
        return;
    weft_reject(request->request, NULL, 0);
    if (connection)
        connection_end(connection);
}

static RMA2_ERROR open_handle(RMA2_Port port, RMA2_Nodeid node, RMA2_VPID vpid, RMA2_Handle *handle)
{
    RMA2_Connection *found = LIST_FIRST(&port->connections);

    while (found && !(found->outgoing && found->node == node && found->vpid == vpid))
        found = LIST_NEXT(found, member);
    if (!found && !(found = connection_new(port, node, vpid, true)))
        return RMA2_ERR_NO_MEM;
    found->references++;
    found->failed = false;
    *handle = found;
    return RMA2_SUCCESS;
}

RMA2_ERROR rma2_connect(RMA2_Port port, RMA2_Nodeid node, RMA2_VPID vpid,
                        RMA2_Connection_Options options, RMA2_Handle *handle)
{
    const unsigned mode = options & ~(unsigned)RMA2_CONN_TC3;

    if (!handle)
        return RMA2_ERR_WRONG_ARG;
    if (mode > (RMA2_CONN_TE | RMA2_CONN_IRQ | RMA2_CONN_RRA) || node == RMA2_NODEID_ANY ||
        vpid == RMA2_VPID_ANY)
        return RMA2_ERR_INV_VALUE;
    if (mode != RMA2_CONN_TE)
        return RMA2_ERR_NOT_YET;
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    return port_leave(port, open_handle(port, node, vpid, handle));
}

RMA2_ERROR rma2_disconnect(RMA2_Port port, RMA2_Handle handle)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (!handle_is_valid(port, handle))
        return port_leave(port, RMA2_ERR_INV_HANDLE);
    handle->references--;
    while (handle->departure_count > 0)
        port_await_transfer(port);
    return port_leave(port, RMA2_SUCCESS);
}

RMA2_Nodeid rma2_handle_get_node(RMA2_Handle handle)
{
    return handle ? (RMA2_Nodeid)handle->node : RMA2_NODEID_ANY;
}

RMA2_VPID rma2_handle_get_vpid(RMA2_Handle handle)
{
    return handle ? (RMA2_VPID)handle->vpid : RMA2_VPID_ANY;
}

static RMA2_ERROR refuse_card_feature(RMA2_Port port, RMA2_Handle handle)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    return port_leave(port, handle_is_valid(port, handle) ? RMA2_ERR_NOT_YET : RMA2_ERR_INV_HANDLE);
}

RMA2_ERROR rma2_request_interrupt(RMA2_Port port, RMA2_Handle handle)
{
    return refuse_card_feature(port, handle);
}

RMA2_ERROR rma2_request_rra(RMA2_Port port, RMA2_Handle handle)
{
    return refuse_card_feature(port, handle);
}

RMA2_ERROR rma2_request_physical_access(RMA2_Port port, RMA2_Handle handle)
{
    return refuse_card_feature(port, handle);
}
