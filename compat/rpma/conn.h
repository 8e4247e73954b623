/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection, from the request that precedes it to its last completion. */
#ifndef RPMA_CONN_H
#define RPMA_CONN_H

#include "cfg.h"
#include "cq.h"

#include <stdalign.h>

struct rpma_conn {
    struct rpma_peer *peer;
    weft_conn *native;
    struct rpma_cq *recv_cq; /* where receives complete */
    struct rpma_cq *rcq;     /* null, or `own_rcq` */
    struct rpma_srq *srq;
    uint32_t qp_num;
    atomic_bool direct_write_to_pmem;
    atomic_bool stalled; /* the latest post found no room in time */

    /* The peer's lock guards the rest. */
    struct rpma_cq cq;
    struct rpma_cq own_rcq;
    struct channel events;  /* enum rpma_conn_event */
    struct ring late_posts; /* weft_event; kept until `closed` */
    bool established;
    bool disconnected; /* by this side's program */
    bool failed;       /* an operation has */
    bool closed;       /* Weft's final event has come */
    uint8_t private_length;
    /* Zero-padded, as on an adapter: programs read strings and structs past the length. */
    alignas(max_align_t) unsigned char private_data[UINT8_MAX + 1];
};

/* Becomes its connection in place, so that early receives and private data stay where they are. */
struct rpma_conn_req {
    struct rpma_conn conn;
    weft_request *incoming; /* null for an outgoing request, which has the fields below */
    char address[WEFT_ADDRESS_SIZE];
    int timeout_ms;
};

/* conn.c */

/* Takes the lock itself. A null `cfg` means the defaults. */
int conn_open(struct rpma_peer *peer, const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req);

void conn_keep_private_data(struct rpma_conn *conn, const void *data, size_t length);

/* completion.c */

/* The handler of the peer's queue. */
void conn_handle_event(const weft_event *event, void *unused);

/* Takes the lock itself, and fails an operation that Weft refused because the connection ends. */
int conn_fail_late_post(struct rpma_conn *conn, const weft_op *op);

/* request.c */

/* Wraps an incoming request, or rejects it on failure. */
int request_from_event(struct rpma_peer *peer, const weft_event *event,
                       const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req_ptr);

#endif
