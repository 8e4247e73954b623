/* SPDX-License-Identifier: BSD-3-Clause */
/* Event dispatchers, and the notification objects that watch them. */
#ifndef DAT_EVD_H
#define DAT_EVD_H

#include "condition.h"
#include "ia.h"
#include "ring.h"

/*
 * An event dispatcher is DAT's completion queue. The adapter's handler appends events, and the
 * program takes them; at most one thread may wait. It cannot be freed while an endpoint or a
 * service point uses it, and freeing it aborts the wait. The adapter's lock guards it.
 */
struct evd {
    struct object base;
    struct ring events;        /* of DAT_EVENT; may outgrow `qlen` */
    DAT_EVENT *dequeue_target; /* while dat_evd_dequeue() polls: where the next event goes */
    size_t qlen;
    size_t threshold; /* the number of events that the waiter needs; 0 if no waiter */
    struct condition ready;
    struct cno *cno;
    DAT_EVD_FLAGS flags;
    bool disabled;
    bool unwaitable;
    bool wait_cancelled; /* made unwaitable during the current wait */
    bool overflowed;     /* an overflow was reported since the queue was last empty */
    DAT_EVENT discarded; /* absorbs an event that cannot be queued */
    DAT_UINT64 counters[DCNT_EVD_ALL_COUNTERS];
};

/* Returns null if memory is short. */
struct evd *evd_new(struct ia *ia, DAT_COUNT qlen, DAT_EVD_FLAGS flags);

/* The dispatcher that `handle` names, if its flags include `stream`; otherwise null. */
struct evd *evd_find(const struct ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream);

/*
 * Queues a zeroed event, and wakes the waiter or triggers the CNO. Never returns null. The caller
 * fills in the event before it queues another. `number` is a DAT_EVENT_NUMBER or a
 * DAT_IB_EVENT_NUMBER.
 */
DAT_EVENT *evd_append(struct evd *evd, unsigned number);

/* Queues an error event about `subject` on the adapter's asynchronous dispatcher, if it has one. */
void evd_report_async(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE subject, DAT_COUNT reason);

/* Fills in the part of an event that belongs to the IB extensions. */
void event_extend(DAT_EVENT *event, const DAT_IB_EXTENSION_EVENT_DATA *extension);

/* ---- cno.c ---- */

/* Queues a call of the CNO's agent, if any. Latches `evd` unless the CNO is already triggered. */
void cno_trigger(struct cno *cno, DAT_EVD_HANDLE evd);

/* Resets the CNO if `evd` is the dispatcher that it has latched. */
void cno_forget(struct cno *cno, DAT_EVD_HANDLE evd);

#endif
