/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Remote memory, at the origin. Operations are messages rather than Weft's writes and reads,
 * because the target's callback must see each one, in order with the other messages.
 */
#include "connection.h"
#include "log.h"
#include "region.h"

/* Sends the xheader and `data` in a request of its own; `asker` takes the answer into `result`. */
static void ask(struct request *asker, enum message_type type, weft_buffer data, void *result)
{
    pscom_request_t *public = &asker->public;
    bool swaps = type == MESSAGE_RMA + PSCOM_RMA_COMPARE_AND_SWAP;
    struct request *question = NULL;

    public->data = result;
    request_set_state(asker, PSCOM_REQ_STATE_RMA_READ_REQUEST | PSCOM_REQ_STATE_POSTED);
    if (request_is_sound(asker))
        question =
            request_create(&public->xheader, public->xheader_len, swaps ? 2 * data.length : 0);
    if (!question) {
        refuse(asker);
        return;
    }
    if (swaps && data.data && public->rma.compare_addr) {
        char *both = (char *)question->public.user;
        memcpy(both, public->rma.compare_addr, data.length);
        memcpy(both + data.length, data.data, data.length);
        data = (weft_buffer){ .data = both, .length = 2 * data.length };
    } else if (swaps) {
        data.data = NULL; /* so that the send fails */
    }
    pscom_req_prepare(&question->public, public->connection, data.data, data.length, NULL,
                      public->xheader_len);
    question->asker = asker;
    question->finish = request_destroy;
    send_post(question, type);
}

static void start(pscom_request_t *public, pscom_rma_op_t operation)
{
    struct PSCOM_request_rma *rma = &public->rma;
    enum message_type type = (enum message_type)(MESSAGE_RMA + operation);
    void *token = (void *)rma->rkey->token;

    if (operation == PSCOM_RMA_PUT || operation == PSCOM_RMA_ACCUMULATE) {
        public->xheader.rma_put.common = (pscom_rma_put_data_t){ rma->target_addr, token };
        public->xheader_len = pscom_max(public->xheader_len, sizeof(pscom_rma_put_data_t));
        public->data = rma->origin_addr;
        send_post(request_of(public), type);
        return;
    }
    public->xheader.rma_get.common = (pscom_rma_get_data_t){ .src = rma->target_addr,
                                                             .src_len = public->data_len,
                                                             .memh = token };
    public->xheader_len = pscom_max(public->xheader_len, sizeof(pscom_rma_get_data_t));
    if (operation == PSCOM_RMA_GET)
        ask(request_of(public), type, (weft_buffer){ 0 }, rma->origin_addr);
    else
        ask(request_of(public), type,
            (weft_buffer){ .data = rma->origin_addr, .length = public->data_len },
            rma->result_addr);
}

static bool is_in_range(const pscom_request_t *request, pscom_rma_op_t operation, const char *call)
{
    const struct PSCOM_rkey *key = request->rma.rkey;
    size_t length = extent_of(operation, request->data_len);

    if (!key)
        log_line(LOG_ERROR, "%s() failed: the request has no rkey", call);
    else if (!key_covers(key, request->rma.target_addr, length))
        log_line(LOG_ERROR, "%s() failed: %zu bytes at %p lie outside the region, %zu bytes at %p",
                 call, request->data_len, request->rma.target_addr, (size_t)key->length,
                 (void *)key->start);
    else
        return true;
    return false;
}

static void free_unless_awaited(pscom_request_t *request)
{
    if (!request->ops.io_done)
        request->ops.io_done = pscom_request_free;
}

static void post(pscom_request_t *request, pscom_rma_op_t operation, const char *call)
{
    if (!request_may_post(request, call))
        return;
    library_lock();
    if (is_in_range(request, operation, call)) {
        free_unless_awaited(request);
        start(request, operation);
    } else if (operation == PSCOM_RMA_PUT || operation == PSCOM_RMA_GET) {
        refuse_silently(request_of(request));
    } else {
        free_unless_awaited(request);
        request_set_state(request_of(request), PSCOM_REQ_STATE_POSTED);
        refuse(request_of(request));
    }
    library_leave();
}

void pscom_post_rma_put(pscom_request_t *request)
{
    post(request, PSCOM_RMA_PUT, __func__);
}

void pscom_post_rma_get(pscom_request_t *request)
{
    post(request, PSCOM_RMA_GET, __func__);
}

void pscom_post_rma_accumulate(pscom_request_t *request)
{
    post(request, PSCOM_RMA_ACCUMULATE, __func__);
}

void pscom_post_rma_get_accumulate(pscom_request_t *request)
{
    post(request, PSCOM_RMA_GET_ACCUMULATE, __func__);
}

void pscom_post_rma_fetch_op(pscom_request_t *request)
{
    post(request, PSCOM_RMA_FETCH_AND_OP, __func__);
}

void pscom_post_rma_compare_swap(pscom_request_t *request)
{
    post(request, PSCOM_RMA_COMPARE_AND_SWAP, __func__);
}

/* ---- Raw addresses ---- */

void pscom_post_rma_write(pscom_request_t *request)
{
    if (!request_may_post(request, __func__))
        return;
    request->xheader_len = sizeof request->xheader.rma_write;
    library_lock();
    send_post(request_of(request), MESSAGE_RAW_WRITE);
    library_leave();
}

void pscom_post_rma_read(pscom_request_t *request)
{
    if (!request_may_post(request, __func__))
        return;
    request->xheader_len = sizeof request->xheader.rma_read;
    if (!request->xheader.rma_read.src_len)
        request->xheader.rma_read.src_len = request->data_len;
    library_lock();
    ask(request_of(request), MESSAGE_RAW_READ, (weft_buffer){ 0 }, request->data);
    library_leave();
}
