/* SPDX-License-Identifier: BSD-3-Clause */
/* Event dispatchers, and the notification objects that watch them. */
#ifndef DAT_EVD_H
#define DAT_EVD_H

#include "condition.h"
#include "ia.h"
#include "ring.h"

struct evd {
    struct object base;
    struct ring events; /* of DAT_EVENT; may outgrow `qlen` */
    DAT_EVENT *taker;   /* of a dat_evd_dequeue() that is polling; the next event goes there */
    size_t qlen;
    size_t threshold; /* what its waiter waits for; 0 if it has none */
    struct condition ready;
    struct cno *cno;
    DAT_EVD_FLAGS flags;
    bool disabled;
    bool unwaitable;
    bool evicted;    /* it was made unwaitable during the current wait */
    bool overflowed; /* that was reported, and it has not been empty since */
    DAT_EVENT lost;  /* takes an event for which there is no room at all */
    DAT_UINT64 counters[DCNT_EVD_ALL_COUNTERS];
};

/* Null if memory is short. */
struct evd *evd_new(struct ia *ia, DAT_COUNT qlen, DAT_EVD_FLAGS flags);

/* The dispatcher behind a handle, if it takes that stream of events. */
struct evd *evd_find(const struct ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream);

/*
 * Queues an event and tells whoever waits for it. The caller fills in the rest, which is zeroed,
 * before it queues another. Never null. `number` is a DAT_EVENT_NUMBER or a DAT_IB_EVENT_NUMBER.
 */
DAT_EVENT *evd_append(struct evd *evd, unsigned number);

/* Fills in the part of an event that belongs to the IB extensions. */
void event_extend(DAT_EVENT *event, const DAT_IB_EXTENSION_EVENT_DATA *extension);

void cno_trigger(struct cno *cno, DAT_EVD_HANDLE evd);

/* Forgets a trigger by a dispatcher that is leaving. */
void cno_forget(struct cno *cno, DAT_EVD_HANDLE evd);

#endif
