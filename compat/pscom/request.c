/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of a request: making, ending and cancelling it. */
#include "request.h"

#include <errno.h>
#include <stdlib.h>

#include "connection.h"
#include "log.h"

/* MPI frees a request and makes another between each arrival and its reply, so one is kept. */
#ifdef __SANITIZE_ADDRESS__
enum { MAX_RECYCLED_SIZE = 0 }; /* it would hide a use after free */
#else
enum { MAX_RECYCLED_SIZE = 1024 };
#endif

static struct request *allocate(size_t size)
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
    struct request *request = allocate(total);
    if (!request)
        return NULL;
    /* MPI makes one for each message, and an initialiser would become x86's slow `rep stos`. */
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

bool request_is_idle(pscom_request_t *request, const char *call)
{
    if (LIKELY(request && pscom_req_is_done(request))) {
        if (request_of(request)->unheeded)
            refusal_heed(request_of(request));
        return true;
    }
    log_line(LOG_ALWAYS, "%s() was ignored: %s", call,
             request ? "the request is still in use; wait for it or cancel it first"
                     : "the request is null");
    return false;
}

bool request_may_post(pscom_request_t *request, const char *call)
{
    if (request_is_idle(request, call))
        return true;
    library_lock();
    refusal_escalate();
    library_unlock();
    return false;
}

void pscom_request_free(pscom_request_t *request)
{
    if (request && request_is_idle(request, __func__))
        request_destroy(request_of(request));
}

bool request_is_sound(const struct request *request)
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

/* ---- Ending ---- */

static void report(struct task *task)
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
        library_defer(&request->task, report);
    } else {
        request_mark(request, bits | PSCOM_REQ_STATE_IO_DONE | PSCOM_REQ_STATE_DONE);
        library_announce();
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
    if (request->asker)
        request_complete(request->asker, PSCOM_REQ_STATE_ERROR);
    request_complete(request, PSCOM_REQ_STATE_ERROR);
}

/* ---- Cancelling ---- */

static int cancel(pscom_request_t *public, pscom_req_state_t kinds)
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
    return cancel(request, PSCOM_REQ_STATE_SEND_REQUEST);
}

int pscom_cancel_recv(pscom_request_t *request)
{
    return cancel(request, PSCOM_REQ_STATE_RECV_REQUEST);
}

int pscom_cancel(pscom_request_t *request)
{
    return cancel(request, PSCOM_REQ_STATE_SEND_REQUEST | PSCOM_REQ_STATE_RECV_REQUEST);
}
