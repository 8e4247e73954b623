/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection requests, outgoing and incoming. */
#include "conn.h"
#include "device.h"

/* A server may be busy with another client for this long; rdma_cm has a similar timeout. */
enum { SHORTEST_TIMEOUT_MS = 60 * 1000 };

int rpma_conn_req_new(struct rpma_peer *peer, const char *addr, const char *port,
                      const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req_ptr)
{
    if (!peer || !addr || !port || !req_ptr)
        return RPMA_E_INVAL;

    char address[WEFT_ADDRESS_SIZE];
    int error = device_find_address(addr, port, false, address);
    if (!error)
        error = conn_open(peer, cfg, req_ptr);
    if (!error)
        snprintf((*req_ptr)->address, sizeof address, "%s", address);
    return error;
}

int request_from_event(struct rpma_peer *peer, const weft_event *event,
                       const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req_ptr)
{
    int error = conn_open(peer, cfg, req_ptr);
    if (error) {
        weft_reject(event->request, NULL, 0);
        return error;
    }
    (*req_ptr)->incoming = event->request;
    conn_store_private_data(&(*req_ptr)->conn, event->data, event->length);
    return 0;
}

int rpma_conn_req_delete(struct rpma_conn_req **req_ptr)
{
    if (!req_ptr)
        return RPMA_E_INVAL;
    struct rpma_conn_req *req = *req_ptr;
    if (!req)
        return 0;

    struct rpma_conn *conn = &req->conn;
    *req_ptr = NULL;
    if (req->incoming)
        weft_reject(req->incoming, NULL, 0);
    return rpma_conn_delete(&conn);
}

static int connect_or_accept(struct rpma_conn_req *req, const void *data, size_t length)
{
    int64_t timeout_ms =
        req->timeout_ms > SHORTEST_TIMEOUT_MS ? req->timeout_ms : SHORTEST_TIMEOUT_MS;
    const weft_connect_options options = {
        .size = sizeof options,
        .data = data,
        .length = length,
        .timeout_us = timeout_ms * 1000,
    };

    int status = req->incoming ? weft_accept(req->incoming, req->conn.native, data, length)
                               : weft_connect(req->conn.native, req->address, &options);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}

int rpma_conn_req_connect(struct rpma_conn_req **req_ptr,
                          const struct rpma_conn_private_data *pdata, struct rpma_conn **conn_ptr)
{
    if (!req_ptr || !*req_ptr)
        return RPMA_E_INVAL;
    struct rpma_conn_req *req = *req_ptr;

    int error = RPMA_E_INVAL;
    if (conn_ptr && !pdata)
        error = connect_or_accept(req, NULL, 0);
    else if (conn_ptr && pdata->ptr && pdata->len)
        error = connect_or_accept(req, pdata->ptr, pdata->len);
    if (error) {
        rpma_conn_req_delete(req_ptr);
        return error;
    }
    *req_ptr = NULL;
    *conn_ptr = &req->conn;
    return 0;
}

int rpma_conn_req_get_private_data(const struct rpma_conn_req *req,
                                   struct rpma_conn_private_data *pdata)
{
    return req ? rpma_conn_get_private_data(&req->conn, pdata) : RPMA_E_INVAL;
}

int rpma_conn_req_recv(struct rpma_conn_req *req, struct rpma_mr_local *dst, size_t offset,
                       size_t len, const void *op_context)
{
    return req && dst ? rpma_recv(&req->conn, dst, offset, len, op_context) : RPMA_E_INVAL;
}
