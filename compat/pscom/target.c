/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The target side of RMA. A put is written to the region as it arrives. Every other operation is
 * served in a task, right before its callback, so operations take effect and get their responses in
 * the order of arrival.
 */
#include "connection.h"
#include "region.h"
#include "settings.h"

/* The memory that an RMA operation accesses, decoded from its xheader. */
struct access {
    pscom_rma_op_t operation;
    void *address;
    size_t length;
    void **token;
};

static struct access access_of(const pscom_header_net_t *header)
{
    pscom_rma_op_t operation = (pscom_rma_op_t)(header->msg_type - MESSAGE_RMA);
    pscom_rma_put_data_t *put = xheader_of(header);
    pscom_rma_get_data_t *get = xheader_of(header);

    if (operation == PSCOM_RMA_PUT || operation == PSCOM_RMA_ACCUMULATE)
        return (struct access){ operation, put->dest, header->data_len, &put->memh };
    return (struct access){ operation, get->src, get->src_len, &get->memh };
}

static bool is_well_formed(const pscom_header_net_t *header)
{
    const pscom_rma_get_data_t *get = xheader_of(header);
    bool has_get = header->xheader_len >= sizeof *get && get->src_len <= PSCOM_DATA_LEN_MASK;

    switch (header->msg_type) {
    case MESSAGE_RAW_WRITE:
        return settings.raw_rma && header->xheader_len == sizeof(pscom_xheader_rma_write_t);
    case MESSAGE_RAW_READ:
        return settings.raw_rma && header->xheader_len == sizeof(pscom_xheader_rma_read_t) &&
               !header->data_len;
    case MESSAGE_RMA + PSCOM_RMA_PUT:
    case MESSAGE_RMA + PSCOM_RMA_ACCUMULATE:
        return header->xheader_len >= sizeof(pscom_rma_put_data_t);
    case MESSAGE_RMA + PSCOM_RMA_GET:
        return has_get && !header->data_len;
    case MESSAGE_RMA + PSCOM_RMA_COMPARE_AND_SWAP:
        return has_get && header->data_len == 2 * get->src_len;
    default:
        return has_get && header->data_len == get->src_len;
    }
}

/*
 * Returns the region, or breaks the connection. The origin checks the range too, so a failure here
 * means a stale key or a faulty peer.
 */
static struct PSCOM_memh *authorise_access(struct connection *con, const struct access *access)
{
    struct PSCOM_memh *region = region_find(*access->token);

    if (region &&
        key_covers(&region->key, access->address, extent_of(access->operation, access->length)))
        return region;
    connection_break(con, region ? "the peer reached outside a region"
                                 : "the peer used the key of a region that is not registered");
    return NULL;
}

/* ---- Tasks ---- */

/* Runs the region's callback for a served operation, and frees the request. */
static void run_target_callback(struct request *request)
{
    struct access access = access_of(&request->public.header);
    struct PSCOM_memh *region = region_find(*access.token);
    void (*callback)(pscom_request_t *) = region ? region->callbacks[access.operation] : NULL;

    if (callback && pscom_req_successful(&request->public)) {
        *access.token = region;
        library_unlock();
        callback(&request->public);
        library_lock();
    }
    request_destroy(request);
}

/*
 * Creates the response to `command`, with `room` user bytes. If out of memory, breaks the
 * connection and returns null.
 */
static struct request *create_response(const struct request *command, size_t room)
{
    struct request *response = request_create(NULL, 0, room);

    if (!response) {
        connection_break(connection_of(command->public.connection), "no memory for an answer");
        return NULL;
    }
    response->public.connection = command->public.connection;
    response->finish = request_destroy;
    return response;
}

static void finish_get(struct request *response)
{
    struct request *command = *(struct request **)response->public.user;

    request_mark(command, response->public.state & PSCOM_REQ_STATE_ERROR);
    request_destroy(response);
    run_target_callback(command);
}

/* The data are sent straight from the region, so the callback runs after the send completes. */
static void serve_get(struct request *command, const struct access *access,
                      struct PSCOM_memh *region)
{
    struct request *response = create_response(command, sizeof(struct request *));

    if (!response) {
        request_destroy(command);
        return;
    }
    *(struct request **)response->public.user = command;
    response->public.data = command->public.data = access->address;
    response->public.data_len = command->public.data_len = access->length;
    response->finish = finish_get;
    region_hold(response, region);
    send_post(response, MESSAGE_RESPONSE);
}

/* Serves an operation that returns the old value. The program's callback does any arithmetic. */
static void serve_update(struct request *command, const struct access *access)
{
    struct request *response = create_response(command, access->length);
    const char *operands = command->public.data;

    if (!response) {
        request_destroy(command);
        return;
    }
    response->public.data = response->public.user;
    response->public.data_len = access->length;
    copy_bytes(response->public.data, access->address, access->length);
    if (access->operation == PSCOM_RMA_COMPARE_AND_SWAP &&
        memcmp(response->public.data, operands, access->length) == 0)
        copy_bytes(access->address, operands + access->length, access->length);
    send_post(response, MESSAGE_RESPONSE);
    run_target_callback(command);
}

static void serve_rma(struct request *request)
{
    struct access access = access_of(&request->public.header);
    struct PSCOM_memh *region = NULL;

    /* An earlier callback may have deregistered the region. */
    if (pscom_req_successful(&request->public))
        region = authorise_access(connection_of(request->public.connection), &access);
    if (!region)
        request_destroy(request);
    else if (access.operation == PSCOM_RMA_ACCUMULATE)
        run_target_callback(request);
    else if (access.operation == PSCOM_RMA_GET)
        serve_get(request, &access, region);
    else
        serve_update(request, &access);
}

static void serve_raw_read(struct request *command)
{
    struct request *response = create_response(command, 0);

    if (response) {
        response->public.data = command->public.xheader.rma_read.src;
        response->public.data_len = command->public.xheader.rma_read.src_len;
        /* The origin matches responses by their order, so none may be skipped. */
        if (request_is_valid(response)) {
            send_post(response, MESSAGE_RESPONSE);
        } else {
            connection_break(connection_of(response->public.connection),
                             "a raw read is impossible");
            request_destroy(response);
        }
    }
    request_destroy(command);
}

/* ---- Arrival ---- */

/*
 * Creates the request that receives an operation. The data go to `place` or, if that is null, to a
 * buffer inside the request.
 */
static struct request *create_passive(struct connection *con, const pscom_header_net_t *header,
                                      void *place, void (*finish)(struct request *))
{
    struct request *request =
        request_create(NULL, header->xheader_len, place ? 0 : header->data_len);

    if (!request) {
        connection_break(con, "no memory for an operand");
        return NULL;
    }
    request->public.state = PSCOM_REQ_STATE_RMA_WRITE_REQUEST | PSCOM_REQ_STATE_PASSIVE_SIDE;
    request->public.data = place ? place : request->public.user;
    request->public.data_len = header->data_len;
    request->finish = finish;
    return request;
}

struct request *target_accept(struct connection *con, const pscom_header_net_t *header)
{
    const pscom_xheader_rma_write_t *raw = xheader_of(header);

    if (!is_well_formed(header)) {
        connection_break(con, "the peer asked for remote memory in a way that is not allowed");
        return NULL;
    }
    if (header->msg_type == MESSAGE_RAW_WRITE)
        return create_passive(con, header, raw->dest, request_destroy);
    if (header->msg_type == MESSAGE_RAW_READ)
        return create_passive(con, header, NULL, serve_raw_read);

    struct access access = access_of(header);
    struct PSCOM_memh *region = authorise_access(con, &access);
    if (!region)
        return NULL;
    if (access.operation != PSCOM_RMA_PUT)
        return create_passive(con, header, NULL, serve_rma);
    struct request *request = create_passive(con, header, access.address, run_target_callback);
    if (request)
        region_hold(request, region);
    return request;
}
