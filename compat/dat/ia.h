/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The DAT provider, and its central object, the open interface adapter (IA).
 *
 * Files, in order. Each calls only those listed before it.
 *   status.c         Weft's statuses as DAT's, and their names
 *   location.c       addresses and qualifiers as Weft's addresses
 *   wire.c           the format of private data
 *   agent.c          the thread that calls proxy agents
 *   adapter.c        the list of adapter names
 *   object.c         the table of handles
 *   ia_handle.c      dats_get_ia_handle(), for the drop-in only
 *   wait.c           the blocking wait
 *   cno.c            consumer notification objects (CNO)
 *   evd.c            event dispatchers (EVD): queues of events
 *   pz.c             protection zones (PZ)
 *   lmr.c            local memory regions (LMR)
 *   rmr.c            remote memory regions (RMR): windows on an LMR
 *   completion.c     Weft's completions as DAT's events
 *   ep_common.c      helpers for both kinds of endpoint
 *   dto.c            posting data transfer operations (DTO)
 *   rmr_bind.c       posting an RMR bind
 *   srq.c            shared receive queues (SRQ)
 *   datagram.c       datagram endpoints and their routes
 *   connection.c     connecting and disconnecting
 *   ep.c             creating, modifying and freeing endpoints (EP)
 *   sp.c             service points (SP): listeners
 *   cr.c             connection requests (CR)
 *   ia.c             opening and closing an adapter; dispatch of Weft's events
 *   attributes.c     dat_ia_query()
 *   counters.c       reading and printing counters
 *   extension.c      the calls of the IB extensions
 *   unimplemented.c  the calls that give DAT_NOT_IMPLEMENTED
 *   provider.c       the provider's table of functions
 *   libdat2.c        the drop-in's entry points and registry
 *   plugin.c         the plug-in's entry points
 */
#ifndef DAT_IA_H
#define DAT_IA_H

#include <dat2/dat_ib_extensions.h>

#include "adapter.h"
#include "location.h"
#include "object.h"
#include "wire.h"

/* The limits that dat_ia_query() reports and the other calls enforce. */
enum {
    MAX_QLEN = 1 << 22,
    MAX_DTOS = 1 << 20,
    MAX_SEGMENTS = WEFT_DAT_MAX_SEGMENTS,
    MAX_READS = 128, /* reported but not enforced: every request may be a read */
};
#define DATAGRAM_MTU 4096

/*
 * An open adapter is one Weft context with one queue. It lives from dat_ia_open() to
 * dat_ia_close(), and owns every object created in it.
 *
 * The context's lock guards the adapter and all those objects. An API call takes the lock with
 * lock_adapter_of(). Weft holds it around the queue's handler, which may run on any polling or
 * waiting thread, or on Weft's background thread. Internal functions that take an object expect the
 * lock to be held. A close revokes all handles under the lock, and then frees the objects without
 * it.
 */
struct ia {
    struct object base;
    const struct adapter *adapter;
    weft_context *context;
    weft_queue *queue;        /* with a handler that turns Weft's events into DAT's */
    DAT_EVD_HANDLE async_evd; /* a handle, since the dispatcher may be another adapter's */
    LIST_HEAD(, object) objects;
    LIST_HEAD(, port) ports;
    struct agents *agents;
    struct sockaddr_in address;
    struct location_cache last_formatted, last_parsed;
    bool address_is_explicit; /* the user chose `address`, so service points listen only there */
    bool closing;             /* the handles are revoked, and events are dropped */
    DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];
};

/* Implements dat_ia_open(). A null `adapter` is reported as a bad name. */
DAT_RETURN ia_open(const struct adapter *adapter, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
                   DAT_IA_HANDLE *ia_handle);

/* The handle by which the program knows the adapter. */
static inline DAT_IA_HANDLE ia_public_handle(const struct ia *ia)
{
    DAT_IA_HANDLE handle;

    /* The stock libdat2 has no handle of its own for an adapter from dat_ib_open_query(). */
    return dats_get_ia_handle(ia->base.handle, &handle) == DAT_SUCCESS ? handle : ia->base.handle;
}

#endif
