/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates, fills, completes and cancels requests. */
#include "request.h"

#include <errno.h>
#include <stdlib.h>

#include "connection.h"
#include "log.h"
#include "region.h"

/*
 * MPI frees one request and creates another between each arrival and its reply, so the last freed
 * request is cached if it is small.
 */
#ifdef __SANITIZE_ADDRESS__
enum { MAX_RECYCLED_SIZE = 0 }; /* the cache would hide a use after free */
#else
enum { MAX_RECYCLED_SIZE = 1024 };
#endif

static struct request *allocate_request(size_t size)
{
    struct request *spare = library.spare_request;

    if (library.threaded || !spare || spare->recyclable_size != size)
        return malloc(size);
    library.spare_request = NULL;
    return spare;
}

pscom_request_t *pscom_request_create(size_t max_xheader_len, size_t user_size)
{
    if (max_xheader_len > SIZE_MAX / 4 || user_size > SIZE_MAX / 4) {
        errno = ENOMEM;
        return NULL;
    }
    size_t room = pscom_max((max_xheader_len + 7) & ~(size_t)7, sizeof(pscom_xheader_t));
    size_t size = sizeof(struct request) - sizeof(pscom_xheader_t) + room;
    size_t total = size + user_size;
    struct request *request = allocate_request(total);
    if (!request)
        return NULL;
    /* A struct initialiser would compile to x86's slow `rep stos`, once per MPI message. */
    memset(request, 0, size);
    request->recyclable_size = total <= MAX_RECYCLED_SIZE ? (uint32_t)total : 0;
    request->public.state = PSCOM_REQ_STATE_DONE;
    request->public.xheader_len = max_xheader_len;
    request->public.user_size = user_size;
    request->public.max_xheader_len = room;
    request->public.user = (void *)((char *)&request->public.xheader + room);
    return &request->public;
}

struct request *request_create(const void *xheader, size_t xheader_length, size_t user_size)
{
    pscom_request_t *public = pscom_request_create(xheader_length, user_size);
    if (!public) {
        log_line(LOG_ERROR, "no memory for a request of %zu bytes", xheader_length + user_size);
        return NULL;
    }
    if (xheader)
        memcpy(&public->xheader, xheader, xheader_length);
    return request_of(public);
}

void request_destroy(struct request *request)
{
    if (library.threaded || !request->recyclable_size) {
        free(request);
        return;
    }
    struct request *older = library.spare_request;
    library.spare_request = request;
    if (older)
        free(older);
}

/*
 * A put or get outside its region fails without a callback. Freeing or reposting the request shows
 * that the program has seen the error.
 */
static COLD void acknowledge_refusal(struct request *request)
{
    request->unacknowledged = false;
    __atomic_sub_fetch(&library.unacknowledged, 1, __ATOMIC_RELAXED);
}

bool request_is_idle(pscom_request_t *request, const char *call)
{
    if (LIKELY(request && pscom_req_is_done(request))) {
        if (request_of(request)->unacknowledged)
            acknowledge_refusal(request_of(request));
        return true;
    }
    log_line(LOG_ALWAYS, "%s() was ignored: %s", call,
             request ? "the request is still in use; wait for it or cancel it first"
                     : "the request is null");
    return false;
}

void pscom_request_free(pscom_request_t *request)
{
    if (request && request_is_idle(request, __func__))
        request_destroy(request_of(request));
}

bool request_is_valid(const struct request *request)
{
    const pscom_request_t *public = &request->public;
    size_t room = pscom_min(public->max_xheader_len, (size_t)MAX_XHEADER);

    if (public->xheader_len > room)
        log_line(LOG_ERROR, "a request failed: its xheader_len is %zu, but at most %zu fit",
                 public->xheader_len, room);
    else if (public->data_len > PSCOM_DATA_LEN_MASK)
        log_line(LOG_ERROR, "a request failed: its data_len is %zu, but must be under 2^40",
                 public->data_len);
    else if (public->data_len && !public->data)
        log_line(LOG_ERROR, "a request failed: its data are null, but its data_len is not 0");
    else
        return true;
    return false;
}

/* ---- Receiving a message ---- */

void request_copy_headers(struct request *request, struct connection *con,
                          const pscom_header_net_t *header)
{
    pscom_request_t *public = &request->public;
    size_t room = pscom_min(public->xheader_len, public->max_xheader_len);

    public->connection = &con->public;
    public->header = *header;
    copy_bytes(&public->xheader, xheader_of(header), pscom_min(room, (size_t)header->xheader_len));
    if (header->data_len > public->data_len)
        request_mark(request, PSCOM_REQ_STATE_TRUNCATED);
}

void request_begin_receive(struct request *request, struct connection *con,
                           const pscom_header_net_t *header)
{
    pscom_request_t *public = &request->public;

    /*
     * Checked here and not at posting, because the program's recv_accept callback may set the
     * buffer.
     */
    if (!public->data && public->data_len && header->data_len) {
        log_line(LOG_ERROR, "a receive dropped its message: its data are null");
        public->data_len = 0;
    }
    request_copy_headers(request, con, header);
    request_mark(request, PSCOM_REQ_STATE_IO_STARTED);
}

void request_deliver(struct request *request, struct connection *con,
                     const pscom_header_net_t *header, const void *data)
{
    pscom_request_t *public = &request->public;

    request_begin_receive(request, con, header);
    copy_bytes(public->data, data, pscom_min(public->data_len, (size_t)header->data_len));
    request_complete(request, 0);
}

/* ---- Completing ---- */

static void run_completion_callback(struct task *task)
{
    struct request *request = OWNER_OF(task, struct request, task);
    void (*finish)(struct request *) = request->finish;
    void (*io_done)(pscom_request_t *) = request->public.ops.io_done;

    request_mark(request, PSCOM_REQ_STATE_DONE);
    if (finish) {
        finish(request);
    } else if (io_done) {
        library_unlock();
        io_done(&request->public);
        library_lock();
    }
}

void request_complete(struct request *request, pscom_req_state_t bits)
{
    request->cancel_from = NULL;
    if (request->region)
        region_release(request);
    if (request->finish || request->public.ops.io_done) {
        request_mark(request, bits | PSCOM_REQ_STATE_IO_DONE);
        library_defer(&request->task, run_completion_callback);
    } else {
        request_mark(request, bits | PSCOM_REQ_STATE_IO_DONE | PSCOM_REQ_STATE_DONE);
        library_notify();
    }
}

void request_fail_all(struct requests *list)
{
    for (struct request *request = NULL; (request = TAILQ_FIRST(list));) {
        TAILQ_REMOVE(list, request, link);
        request_fail(request);
    }
}

void request_fail(struct request *request)
{
    if (request->requester)
        request_complete(request->requester, PSCOM_REQ_STATE_ERROR);
    request_complete(request, PSCOM_REQ_STATE_ERROR);
}

/* ---- Cancelling ---- */

static int cancel_request(pscom_request_t *public, pscom_req_state_t kinds)
{
    if (!public)
        return 0;
    struct request *request = request_of(public);

    library_lock();
    bool possible = request->cancel_from && public->state & kinds;
    if (possible) {
        TAILQ_REMOVE(request->cancel_from, request, link);
        request_complete(request, PSCOM_REQ_STATE_CANCELED);
    }
    library_leave();
    return possible;
}

int pscom_cancel_send(pscom_request_t *request)
{
    return cancel_request(request, PSCOM_REQ_STATE_SEND_REQUEST);
}

int pscom_cancel_recv(pscom_request_t *request)
{
    return cancel_request(request, PSCOM_REQ_STATE_RECV_REQUEST);
}

int pscom_cancel(pscom_request_t *request)
{
    return cancel_request(request, PSCOM_REQ_STATE_SEND_REQUEST | PSCOM_REQ_STATE_RECV_REQUEST);
}
