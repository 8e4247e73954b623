/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes a port, keeps its settings, and dispatches Weft's events. */
#include "port.h"

#include "interface.h"

#include <search.h>
#include <stdlib.h>

static void dispatch_event(const weft_event *event, void *user)
{
    RMA2_Port port = user;
    RMA2_Connection *connection = event->user;

    switch (event->type) {
    case WEFT_REQUEST:
        connection_accept(port, event);
        return;
    case WEFT_SEND:
        send_complete(connection, event->status);
        receive_resume(connection);
        break;
    case WEFT_RECV:
        receive_complete(connection, event->status);
        receive_resume(connection);
        break;
    case WEFT_CLOSED:
        connection_end(connection);
        break;
    default:
        return;
    }
    condition_signal(&port->transfer_ended);
}

/* Returns a weft_status. */
static int start_listening(RMA2_Port port)
{
    const weft_queue_options queue_options = { sizeof queue_options, dispatch_event, port };
    const weft_pool_options pool_options = { .size = sizeof pool_options, .place = receive_place };
    weft_listener_info info = { .size = sizeof info };
    weft_listener *listener;
    char address[WEFT_ADDRESS_SIZE];
    int status;

    format_port_address(port, (RMA2_Nodeid)port->address, 0, address);
    if ((status = condition_open(&port->notified, port->context)) < 0 ||
        (status = condition_open(&port->transfer_ended, port->context)) < 0 ||
        (status = weft_pool_open(port->context, &pool_options, &port->pool)) < 0 ||
        (status = weft_queue_open(port->context, &queue_options, &port->queue)) < 0 ||
        (status = weft_listen(port->queue, address, NULL, &listener)) < 0 ||
        (status = weft_listener_query(listener, &info)) < 0)
        return status;
    port->vpid = (RMA2_VPID)info.port;
    return WEFT_OK;
}

static void port_free(RMA2_Port port)
{
    connection_free_all(port);
    tdestroy(port->registrations, free);
    tdestroy(port->descriptors, free);
    ring_free(&port->notifications);
    free(port);
}

RMA2_ERROR rma2_open(RMA2_Port *port)
{
    struct in_addr address;

    if (!port)
        return RMA2_ERR_WRONG_ARG;
    if (!interface_chosen(&address))
        return RMA2_ERR_NO_DEVICE;
    RMA2_Port opened = calloc(1, sizeof *opened);
    if (!opened)
        return RMA2_ERR_NO_MEM;
    opened->address = ntohl(address.s_addr);
    opened->notifications = RING_OF(RMA2_Notification);
    opened->queue_size = 64 * PAGE_BYTES;
    opened->queue_segment_size = 16 * PAGE_BYTES;
    opened->replay_mode = RMA2_REPLAY_ALL;

    int status = weft_open(NULL, &opened->context, NULL);
    if (status == WEFT_OK && (status = start_listening(opened)) < 0)
        weft_close(opened->context);
    if (status < 0)
        port_free(opened);
    else
        *port = opened;
    return error_from_weft(status);
}

RMA2_ERROR rma2_close(RMA2_Port port)
{
    if (!port || weft_close(port->context) < 0)
        return RMA2_ERR_INV_PORT;
    port_free(port);
    return RMA2_SUCCESS;
}

RMA2_Nodeid rma2_get_nodeid(RMA2_Port port)
{
    return port ? (RMA2_Nodeid)port->address : RMA2_NODEID_ANY;
}

RMA2_VPID rma2_get_vpid(RMA2_Port port)
{
    return port ? port->vpid : RMA2_VPID_ANY;
}

RMA2_Nodeid rma2_get_node_num(RMA2_Port port)
{
    return port ? UINT16_MAX : 0;
}

RMA2_VPID rma2_get_proc_num(RMA2_Port port)
{
    return port ? UINT16_MAX : 0;
}

void rma2_replay_buffer_drain(RMA2_Port port)
{
    if (port)
        weft_poll(port->queue, NULL, 0);
}

static RMA2_ERROR record_size(_Atomic uint32_t *setting, uint32_t size)
{
    if (size == 0 || size % PAGE_BYTES)
        return RMA2_ERR_INV_VALUE;
    *setting = size;
    return RMA2_SUCCESS;
}

uint32_t rma2_get_queue_size(RMA2_Port port)
{
    return port ? port->queue_size : 0;
}

RMA2_ERROR rma2_set_queue_size(RMA2_Port port, uint32_t size)
{
    return port ? record_size(&port->queue_size, size) : RMA2_ERR_INV_PORT;
}

uint32_t rma2_get_queue_segment_size(RMA2_Port port)
{
    return port ? port->queue_segment_size : 0;
}

RMA2_ERROR rma2_set_queue_segment_size(RMA2_Port port, uint32_t size)
{
    return port ? record_size(&port->queue_segment_size, size) : RMA2_ERR_INV_PORT;
}

RMA2_Replay_Buffer_Mode rma2_get_replay_buffer_mode(RMA2_Port port)
{
    return port ? port->replay_mode : RMA2_REPLAY_MANUAL;
}

void rma2_set_replay_mode(RMA2_Port port, RMA2_Replay_Buffer_Mode mode)
{
    if (port)
        port->replay_mode = mode;
}
