/* SPDX-License-Identifier: BSD-3-Clause */
/* Event dispatchers: queues of DAT events, which the adapter's handler fills. */
#include "evd.h"

#include <string.h>

#include "wait.h"

#define KNOWN_FLAGS                                                                                \
    ((unsigned)DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_IB_EVD_EXTENSION_FLAG)

static void evd_dispose(void *object)
{
    ring_free(&((struct evd *)object)->events);
}

struct evd *evd_new(struct ia *ia, DAT_COUNT qlen, DAT_EVD_FLAGS flags)
{
    struct evd *evd = object_new(ia, KIND_EVD, sizeof(*evd));
    if (!evd)
        return NULL;

    evd->base.dispose = evd_dispose;
    evd->events = RING_OF(DAT_EVENT);
    evd->qlen = (size_t)qlen;
    evd->flags = flags;
    evd->ready.interruptible = flags & DAT_EVD_DTO_FLAG;
    if (!ring_reserve(&evd->events, evd->qlen)) {
        object_free(&evd->base);
        return NULL;
    }
    return evd;
}

struct evd *evd_find(const struct ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream)
{
    struct evd *evd = object_find(ia->context, handle, KIND_EVD);

    return evd && evd->flags & stream ? evd : NULL;
}

static bool is_asynchronous(const struct evd *evd)
{
    return evd->base.handle == evd->base.ia->async_evd;
}

/* ---- Adding events ---- */

static void evd_notify(struct evd *evd)
{
    if (evd->threshold) {
        if (evd->events.count == evd->threshold)
            condition_signal(&evd->ready);
    } else if (evd->cno && !evd->disabled && evd->events.count > 0) {
        cno_trigger(evd->cno, evd->base.handle);
    }
}

/*
 * The dispatcher may be another adapter's, whose lock then nests inside this adapter's. That
 * adapter was opened earlier, so the lock order has no cycle.
 */
void evd_report_async(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE subject, DAT_COUNT reason)
{
    SCOPED_LOCK locked = lock_adapter_of(ia->async_evd);
    struct evd *evd = object_find(locked, ia->async_evd, KIND_EVD);

    ia->counters[DCNT_IA_ASYNC_ERROR]++;
    if (evd)
        evd_append(evd, number)->event_data.asynch_error_event_data =
            (DAT_ASYNCH_ERROR_EVENT_DATA){ subject, reason };
}

static void report_overflow(struct evd *evd)
{
    struct ia *ia = evd->base.ia;

    if (evd->overflowed || is_asynchronous(evd))
        return;
    evd->overflowed = true;
    ia->counters[DCNT_IA_ASYNC_CQ_ERROR]++;
    evd_report_async(ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, ia_public_handle(ia),
                     DAT_EVD_OVERFLOW_ERROR);
}

/* Events beyond `qlen` are kept: RDMA adapters round the length up, and programs depend on that. */
static DAT_EVENT *evd_next_slot(struct evd *evd)
{
    DAT_EVENT *dequeue_target = evd->dequeue_target;

    evd->dequeue_target = NULL;
    if (dequeue_target)
        return dequeue_target;
    if (evd->events.count >= evd->qlen)
        report_overflow(evd);
    return evd->events.count < MAX_QLEN ? ring_push(&evd->events) : NULL;
}

DAT_EVENT *evd_append(struct evd *evd, unsigned number)
{
    DAT_EVENT *event = evd_next_slot(evd);
    if (!event)
        return &evd->discarded;
    *event =
        (DAT_EVENT){ .event_number = (DAT_EVENT_NUMBER)number, .evd_handle = evd->base.handle };
    evd_notify(evd);
    return event;
}

void event_extend(DAT_EVENT *event, const DAT_IB_EXTENSION_EVENT_DATA *extension)
{
    _Static_assert(sizeof(*extension) <= sizeof(event->event_extension_data), "it must fit");
    memcpy(event->event_extension_data, extension, sizeof(*extension));
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd_handle, const DAT_EVENT *event)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);

    if (!evd)
        return BAD_HANDLE_AT(1);
    if (!event || event->event_number != DAT_SOFTWARE_EVENT)
        return BAD_ARGUMENT(2);
    if (evd->events.count >= evd->qlen)
        return FAILURE(DAT_QUEUE_FULL, DAT_NO_SUBTYPE);
    evd_append(evd, DAT_SOFTWARE_EVENT)->event_data.software_event_data =
        event->event_data.software_event_data;
    return DAT_SUCCESS;
}

/* ---- Taking events ---- */

static void evd_pop(struct evd *evd, DAT_EVENT *event)
{
    *event = *(const DAT_EVENT *)ring_pop(&evd->events);
    if (evd->events.count == 0) {
        evd->events.first = 0; /* reuse the start of the ring, which is in the cache */
        evd->overflowed = false;
    }
}

/*
 * Polls for an event of an empty dispatcher. The handler builds the first event straight in
 * `event`, because copying it out of the ring so soon would stall on the stores that fill it. With
 * a CNO the event is queued instead, since only a queued event triggers the CNO.
 */
static bool poll_for_event(struct evd *evd, DAT_EVENT *event)
{
    evd->dequeue_target = evd->cno ? NULL : event;
    weft_poll(evd->base.ia->queue, NULL, 0);
    if (!evd->cno) {
        bool found = !evd->dequeue_target;
        evd->dequeue_target = NULL;
        return found;
    }
    if (evd->events.count == 0)
        return false;
    evd_pop(evd, event);
    return true;
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd_handle, DAT_EVENT *event)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);

    if (!evd)
        return BAD_HANDLE_AT(1);
    if (!event)
        return BAD_ARGUMENT(2);
    if (evd->threshold)
        return BAD_STATE(EVD_WAITER);

    evd->counters[DCNT_EVD_DEQUEUE]++;
    if (evd->events.count > 0) {
        evd_pop(evd, event);
    } else {
        evd->counters[DCNT_EVD_DEQUEUE_POLL]++;
        if (!poll_for_event(evd, event)) {
            evd->counters[DCNT_EVD_DEQUEUE_NOT_FOUND]++;
            return QUEUE_IS_EMPTY;
        }
        evd->counters[DCNT_EVD_DEQUEUE_POLL_FOUND]++;
    }
    evd->counters[DCNT_EVD_DEQUEUE_FOUND]++;
    return DAT_SUCCESS;
}

static bool evd_wait_is_over(const void *object)
{
    const struct evd *evd = object;

    return evd->events.count >= evd->threshold || evd->wait_cancelled;
}

static DAT_RETURN evd_block(weft_context **locked, struct evd *evd, size_t threshold,
                            DAT_TIMEOUT timeout)
{
    struct wait wait = { &evd->base, &evd->ready, evd_wait_is_over, timeout,
                         .interruptible = evd->ready.interruptible && !evd->cno };

    evd->counters[DCNT_EVD_WAIT_BLOCKED]++;
    evd->threshold = threshold;
    evd->wait_cancelled = false;
    DAT_RETURN status = object_wait(locked, &wait);
    if (status == WAIT_ABORTED)
        return status;
    evd->threshold = 0;
    if (evd->wait_cancelled)
        return BAD_STATE(EVD_UNWAITABLE);
    if (status == DAT_SUCCESS)
        evd->counters[DCNT_EVD_WAIT_NOTIFY]++;
    return status;
}

DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd_handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                        DAT_EVENT *event, DAT_COUNT *more)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);
    DAT_RETURN status = DAT_SUCCESS;

    if (!evd)
        return BAD_HANDLE_AT(1);
    if (threshold < 1 || (size_t)threshold > evd->qlen)
        return BAD_ARGUMENT(3);
    if (!event || !more)
        return BAD_ARGUMENT(event ? 5 : 4);
    if (evd->unwaitable)
        return BAD_STATE(EVD_UNWAITABLE);
    if (evd->threshold)
        return BAD_STATE(EVD_WAITER);

    evd->counters[DCNT_EVD_WAIT]++;
    if (evd->events.count < (size_t)threshold)
        status = evd_block(&locked, evd, (size_t)threshold, timeout);
    if (status == WAIT_ABORTED)
        return status;
    if (status == DAT_SUCCESS)
        evd_pop(evd, event);
    *more = (DAT_COUNT)evd->events.count;
    return status;
}

/* ---- The dispatcher itself ---- */

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT qlen, DAT_CNO_HANDLE cno_handle,
                          DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *evd_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);
    struct cno *cno = object_find(locked, cno_handle, KIND_CNO);

    if (!ia)
        return BAD_HANDLE(IA);
    if (qlen < 1 || qlen > MAX_QLEN)
        return BAD_ARGUMENT(2);
    if (cno_handle && !cno)
        return BAD_HANDLE(CNO);
    if (flags & ~KNOWN_FLAGS)
        return BAD_ARGUMENT(4);
    if (!evd_handle)
        return BAD_ARGUMENT(5);

    struct evd *evd = evd_new(ia, qlen, flags);
    if (!evd)
        return NO_MEMORY;
    evd->cno = object_swap_ref(NULL, cno);
    ia->counters[DCNT_IA_EVD_CREATE]++;
    *evd_handle = evd->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd_handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    const struct evd *evd = object_find(locked, evd_handle, KIND_EVD);
    DAT_RETURN status = evd ? check_query(mask, DAT_EVD_FIELD_ALL, param) : BAD_HANDLE_AT(1);

    if (status)
        return status;
    *param = (DAT_EVD_PARAM){
        .ia_handle = ia_public_handle(evd->base.ia),
        .evd_qlen = (DAT_COUNT)evd->qlen,
        .evd_state = (evd->disabled ? DAT_EVD_STATE_DISABLED : DAT_EVD_STATE_ENABLED) |
                     (evd->unwaitable ? DAT_EVD_STATE_UNWAITABLE : DAT_EVD_STATE_WAITABLE),
        .cno_handle = handle_of(evd->cno),
        .evd_flags = evd->flags,
    };
    return DAT_SUCCESS;
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd_handle, DAT_COUNT qlen)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);

    if (!evd)
        return BAD_HANDLE_AT(1);
    if (qlen < 1 || qlen > MAX_QLEN)
        return BAD_ARGUMENT(2);
    if (evd->threshold)
        return BAD_STATE(EVD_WAITER);
    if ((size_t)qlen < evd->events.count)
        return BAD_STATE(EVD_IN_USE);
    if (!ring_reserve(&evd->events, (size_t)qlen))
        return NO_MEMORY;
    evd->qlen = (size_t)qlen;
    evd->overflowed = false;
    return DAT_SUCCESS;
}

static void evd_attach_cno(struct evd *evd, struct cno *cno)
{
    if (evd->cno)
        cno_forget(evd->cno, evd->base.handle);
    evd->cno = object_swap_ref(evd->cno, cno);
}

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd_handle, DAT_CNO_HANDLE cno_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);
    struct cno *cno = object_find(locked, cno_handle, KIND_CNO);

    if (!evd)
        return BAD_HANDLE_AT(1);
    if (cno_handle && !cno)
        return BAD_HANDLE(CNO);
    evd_attach_cno(evd, cno);
    evd_notify(evd);
    return DAT_SUCCESS;
}

static DAT_RETURN set_disabled(DAT_EVD_HANDLE evd_handle, bool disabled)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);

    if (!evd)
        return BAD_HANDLE_AT(1);
    evd->disabled = disabled;
    evd_notify(evd);
    return DAT_SUCCESS;
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd_handle)
{
    return set_disabled(evd_handle, false);
}

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd_handle)
{
    return set_disabled(evd_handle, true);
}

static DAT_RETURN set_unwaitable(DAT_EVD_HANDLE evd_handle, bool unwaitable)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);

    if (!evd)
        return BAD_HANDLE_AT(1);
    evd->unwaitable = unwaitable;
    if (unwaitable && evd->threshold) {
        evd->wait_cancelled = true;
        condition_signal(&evd->ready);
    }
    return DAT_SUCCESS;
}

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd_handle)
{
    return set_unwaitable(evd_handle, true);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd_handle)
{
    return set_unwaitable(evd_handle, false);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(evd_handle);
    struct evd *evd = object_find(locked, evd_handle, KIND_EVD);

    if (!evd)
        return BAD_HANDLE_AT(1);
    if (is_asynchronous(evd))
        return BAD_STATE(EVD_ASYNC);
    if (evd->base.users)
        return BAD_STATE(EVD_IN_USE);
    condition_close(&evd->ready);
    evd_attach_cno(evd, NULL);
    evd->base.ia->counters[DCNT_IA_EVD_FREE]++;
    object_free(&evd->base);
    return DAT_SUCCESS;
}
