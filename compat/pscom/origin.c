/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The origin side of RMA. Operations travel as messages, and not as Weft's writes and reads,
 * because the target's callback must see each operation in order with the other messages.
 */
#include "connection.h"
#include "log.h"
#include "region.h"

/*
 * Starts an RMA operation that returns data. A temporary request sends the command: the extended
 * header of `requester`, and `data`. `requester` completes when the response is in `result`.
 */
static void send_command(struct request *requester, enum message_type type, weft_buffer data,
                         void *result)
{
    pscom_request_t *public = &requester->public;
    bool swaps = type == MESSAGE_RMA + PSCOM_RMA_COMPARE_AND_SWAP;
    struct request *command = NULL;

    public->data = result;
    request_set_state(requester, PSCOM_REQ_STATE_RMA_READ_REQUEST | PSCOM_REQ_STATE_POSTED);
    if (request_is_valid(requester))
        command =
            request_create(&public->xheader, public->xheader_len, swaps ? 2 * data.length : 0);
    if (!command) {
        refuse_request(requester);
        return;
    }
    if (swaps && data.data && public->rma.compare_addr) {
        char *both = (char *)command->public.user;
        memcpy(both, public->rma.compare_addr, data.length);
        memcpy(both + data.length, data.data, data.length);
        data = (weft_buffer){ .data = both, .length = 2 * data.length };
    } else if (swaps) {
        data.data = NULL; /* an operand is missing, so make send_post() refuse it */
    }
    pscom_req_prepare(&command->public, public->connection, data.data, data.length, NULL,
                      public->xheader_len);
    command->requester = requester;
    command->finish = request_destroy;
    send_post(command, type);
}

static void start_rma(pscom_request_t *public, pscom_rma_op_t operation)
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
        send_command(request_of(public), type, (weft_buffer){ 0 }, rma->origin_addr);
    else
        send_command(request_of(public), type,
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

static void default_to_free_on_completion(pscom_request_t *request)
{
    if (!request->ops.io_done)
        request->ops.io_done = pscom_request_free;
}

static void post_rma(pscom_request_t *request, pscom_rma_op_t operation, const char *call)
{
    if (!request_may_post(request, call))
        return;
    library_lock();
    if (is_in_range(request, operation, call)) {
        default_to_free_on_completion(request);
        start_rma(request, operation);
    } else if (operation == PSCOM_RMA_PUT || operation == PSCOM_RMA_GET) {
        refuse_silently(request_of(request));
    } else {
        default_to_free_on_completion(request);
        request_set_state(request_of(request), PSCOM_REQ_STATE_POSTED);
        refuse_request(request_of(request));
    }
    library_leave();
}

void pscom_post_rma_put(pscom_request_t *request)
{
    post_rma(request, PSCOM_RMA_PUT, __func__);
}

void pscom_post_rma_get(pscom_request_t *request)
{
    post_rma(request, PSCOM_RMA_GET, __func__);
}

void pscom_post_rma_accumulate(pscom_request_t *request)
{
    post_rma(request, PSCOM_RMA_ACCUMULATE, __func__);
}

void pscom_post_rma_get_accumulate(pscom_request_t *request)
{
    post_rma(request, PSCOM_RMA_GET_ACCUMULATE, __func__);
}

void pscom_post_rma_fetch_op(pscom_request_t *request)
{
    post_rma(request, PSCOM_RMA_FETCH_AND_OP, __func__);
}

void pscom_post_rma_compare_swap(pscom_request_t *request)
{
    post_rma(request, PSCOM_RMA_COMPARE_AND_SWAP, __func__);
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
    send_command(request_of(request), MESSAGE_RAW_READ, (weft_buffer){ 0 }, request->data);
    library_leave();
}
