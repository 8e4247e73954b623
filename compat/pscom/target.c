/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Remote memory, at the target. A put lands as it arrives. Everything else happens in a task, right
 * before its callback, so operations take effect, and are answered, in the order of their arrival.
 */
#include "connection.h"
#include "region.h"
#include "settings.h"

/* What an operation's xheader names. */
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

/* The origin has checked the range too, so a failure here is not an ordinary one. */
static struct PSCOM_memh *authorise(struct connection *con, const struct access *access)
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

/* Ends a request whose header is the origin's. */
static void call_back(struct request *request)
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

/* An answer to `question`, with `room` bytes of its own; null if it broke the connection. */
static struct request *create_answer(const struct request *question, size_t room)
{
    struct request *answer = request_create(NULL, 0, room);

    if (!answer) {
        connection_break(connection_of(question->public.connection), "no memory for an answer");
        return NULL;
    }
    answer->public.connection = question->public.connection;
    answer->finish = request_destroy;
    return answer;
}

static void after_get(struct request *answer)
{
    struct request *question = *(struct request **)answer->public.user;

    request_mark(question, answer->public.state & PSCOM_REQ_STATE_ERROR);
    request_destroy(answer);
    call_back(question);
}

/* The data leave straight from the region, so the callback waits until they have. */
static void serve_get(struct request *question, const struct access *access,
                      struct PSCOM_memh *region)
{
    struct request *answer = create_answer(question, sizeof(struct request *));

    if (!answer) {
        request_destroy(question);
        return;
    }
    *(struct request **)answer->public.user = question;
    answer->public.data = question->public.data = access->address;
    answer->public.data_len = question->public.data_len = access->length;
    answer->finish = after_get;
    region_hold(answer, region);
    send_post(answer, MESSAGE_ANSWER);
}

static void serve_update(struct request *question, const struct access *access)
{
    struct request *answer = create_answer(question, access->length);
    const char *operands = question->public.data;

    if (!answer) {
        request_destroy(question);
        return;
    }
    answer->public.data = answer->public.user;
    answer->public.data_len = access->length;
    copy(answer->public.data, access->address, access->length);
    if (access->operation == PSCOM_RMA_COMPARE_AND_SWAP &&
        memcmp(answer->public.data, operands, access->length) == 0)
        copy(access->address, operands + access->length, access->length);
    send_post(answer, MESSAGE_ANSWER);
    call_back(question);
}

static void serve(struct request *request)
{
    struct access access = access_of(&request->public.header);
    struct PSCOM_memh *region = NULL;

    /* An earlier callback may have deregistered the region. */
    if (pscom_req_successful(&request->public))
        region = authorise(connection_of(request->public.connection), &access);
    if (!region)
        request_destroy(request);
    else if (access.operation == PSCOM_RMA_ACCUMULATE)
        call_back(request);
    else if (access.operation == PSCOM_RMA_GET)
        serve_get(request, &access, region);
    else
        serve_update(request, &access);
}

static void serve_raw_read(struct request *question)
{
    struct request *answer = create_answer(question, 0);

    if (answer) {
        answer->public.data = question->public.xheader.rma_read.src;
        answer->public.data_len = question->public.xheader.rma_read.src_len;
        /* The origin takes answers in order, so none may be left out. */
        if (request_is_sound(answer)) {
            send_post(answer, MESSAGE_ANSWER);
        } else {
            connection_break(connection_of(answer->public.connection), "a raw read is impossible");
            request_destroy(answer);
        }
    }
    request_destroy(question);
}

/* ---- Arrival ---- */

/* The data go to `place` or, if that is null, to a buffer of the request's own. */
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
    struct PSCOM_memh *region = authorise(con, &access);
    if (!region)
        return NULL;
    if (access.operation != PSCOM_RMA_PUT)
        return create_passive(con, header, NULL, serve);
    struct request *request = create_passive(con, header, access.address, call_back);
    if (request)
        region_hold(request, region);
    return request;
}
