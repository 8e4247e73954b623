/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps of libfabric's API that the provider's tests share. */
#ifndef TESTS_LIBFABRIC_FIXTURE_H
#define TESTS_LIBFABRIC_FIXTURE_H

#include "harness.h"

#include <netinet/in.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

#define API_VERSION FI_VERSION(1, 17)
#define PATIENCE_MS ((int)(PATIENCE_US / MILLISECOND))
#define ANY_TAG UINT64_MAX
#define ok(call) assert_int_equal(call, 0)

/* Repeats a call that posts while it gives -FI_EAGAIN. */
#define POST(call)                                                                                 \
    do {                                                                                           \
        ssize_t posted = 0;                                                                        \
        WAIT_UNTIL((posted = (call)) != -FI_EAGAIN);                                               \
        ok(posted);                                                                                \
    } while (0)

/* An endpoint with a fabric of its own, and so with a Weft context of its own. */
struct node {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *tx, *rx;
    struct fid_cntr *counter; /* of reads and writes */
    struct fid_eq *eq;
    struct fid_ep *ep;
    struct sockaddr_in name;

    /* These may be set before node_open(). */
    uint64_t bind_flags;
    uint64_t counted;         /* further operations for `counter` */
    enum fi_cq_format format; /* tagged by default */
    bool is_thread_safe;      /* otherwise FI_THREAD_DOMAIN, as the MPIs ask */
};

/* Makes libfabric load the provider, on loopback. Call it before any call of libfabric's. */
void select_provider(void);

/* Hints for an FI_EP_RDM endpoint that accept Weft's keys. */
struct fi_info *hints_new(uint64_t caps);

/* Opens all but the endpoint. `port` may be null. The node must be zeroed. */
void node_prepare(struct node *node, enum fi_ep_type type, const char *port);
void node_open_endpoint(struct node *node, struct fi_info *info);

/* Both steps, for FI_EP_RDM at any port. */
void node_open(struct node *node);
void node_close(struct node *node);

fi_addr_t node_insert(struct node *node, const struct sockaddr_in *name);

/* Opens two nodes. Each has the other at address 0. */
void pair_open(struct node *a, struct node *b);
void pair_close(struct node *a, struct node *b);

/* Opens a node, and swaps names with another process, which is then at address 0. */
void node_open_with(struct node *node, struct peer *other);

/* Each waits for the queue's next entry, which must have this context. */
struct fi_cq_tagged_entry expect_completion(struct fid_cq *cq, const void *context);
struct fi_cq_err_entry expect_error(struct fid_cq *cq, const void *context, int error);

void expect_nothing(struct fid_cq *cq);

/* Returns once all that `from` has sent to its address 0 has arrived at `to`. */
void await_arrival(struct node *from, struct node *to);

#endif
