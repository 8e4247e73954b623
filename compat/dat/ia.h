/* SPDX-License-Identifier: BSD-3-Clause */
/* An open interface adapter: one Weft context, and the objects made in it. */
#ifndef DAT_IA_H
#define DAT_IA_H

#include <dat2/dat_ib_extensions.h>

#include "adapter.h"
#include "object.h"
#include "place.h"
#include "wire.h"

/* The limits that dat_ia_query() reports and the other calls enforce. */
enum {
    MAX_QLEN = 1 << 22,
    MAX_DTOS = 1 << 20,
    MAX_SEGMENTS = 128,
    MAX_READS = 128, /* only reported: any request may be a read */
};
#define DATAGRAM_MTU 4096

struct ia {
    struct object base;
    const struct adapter *adapter;
    weft_context *context;
    weft_queue *queue;        /* its handler turns each of Weft's events into DAT's */
    DAT_EVD_HANDLE async_evd; /* a handle, since the dispatcher may be another adapter's */
    LIST_HEAD(, object) objects;
    LIST_HEAD(, port) ports;
    struct agents *agents;
    struct sockaddr_in address;
    struct place_memo dialled, heard;
    bool confined; /* the address was chosen by the user, and service points listen only there */
    bool closing;  /* the handles are revoked, and events are dropped */
    DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];
};

/* dat_ia_open() of an adapter that may be null. */
DAT_RETURN ia_open(const struct adapter *adapter, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
                   DAT_IA_HANDLE *ia_handle);

/* The handle by which the program knows the adapter. */
DAT_IA_HANDLE ia_public_handle(const struct ia *ia);

/* Queues an asynchronous event about `culprit`. */
void ia_report(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE culprit, DAT_COUNT reason);

#endif
