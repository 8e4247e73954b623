/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections and connection requests. */
#ifndef RPMA_CONN_H
#define RPMA_CONN_H

#include "cfg.h"
#include "cq.h"

#include <stdalign.h>

/*
 * A connection is allocated by conn_open(), inside its rpma_conn_req, and already has its Weft
 * connection and completion queues then. rpma_conn_req_connect() hands it to the program. Weft's
 * events set `established` and finally `closed`, and each raises one connection event.
 * rpma_conn_delete() frees it. It holds a reference to its peer, and to its SRQ if it has one.
 *
 * The first group of fields is constant after conn_open() or atomic, so any thread may post without
 * the peer's lock.
 */
struct rpma_conn {
    struct rpma_peer *peer;
    weft_conn *native;
    struct rpma_cq *recv_cq; /* where receives complete */
    struct rpma_cq *rcq;     /* null, or `own_rcq` */
    struct rpma_srq *srq;
    uint32_t qp_num;
    atomic_bool direct_write_to_pmem;
    atomic_bool stalled; /* the latest post timed out on a full send queue */

    /* The peer's lock guards the remaining fields. */
    struct rpma_cq cq;
    struct rpma_cq own_rcq;
    struct channel events;  /* enum rpma_conn_event */
    struct ring late_posts; /* weft_event; kept until `closed` */
    bool established;
    bool disconnected; /* the program has called rpma_conn_disconnect() */
    bool failed;       /* an operation has completed with an error */
    bool closed;       /* WEFT_CLOSED has been handled */
    uint8_t private_length;
    /* Zero-padded, as on an adapter: programs read strings and structs past the length. */
    alignas(max_align_t) unsigned char private_data[UINT8_MAX + 1];
};

/*
 * A connection request. The connection is its first member and takes over the allocation, so
 * receives posted on the request and pointers to its private data stay valid.
 */
struct rpma_conn_req {
    struct rpma_conn conn;
    weft_request *incoming; /* null if outgoing; only then are the fields below used */
    char address[WEFT_ADDRESS_SIZE];
    int timeout_ms;
};

/* conn.c */

/* Takes the lock itself. A null `cfg` means the defaults. */
int conn_open(struct rpma_peer *peer, const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req);

/* completion.c */

/* Copies the remote side's private data into the connection. The caller holds the lock. */
void conn_store_private_data(struct rpma_conn *conn, const void *data, size_t length);

/* The handler of the peer's queue. */
void conn_handle_event(const weft_event *event, void *unused);

/*
 * Completes with an error an operation that Weft refused because the connection is closing. Takes
 * the lock itself.
 */
int conn_fail_late_post(struct rpma_conn *conn, const weft_op *op);

/* request.c */

/* Makes an rpma_conn_req from a WEFT_REQUEST event. On failure, rejects the request. */
int request_from_event(struct rpma_peer *peer, const weft_event *event,
                       const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req_ptr);

#endif
