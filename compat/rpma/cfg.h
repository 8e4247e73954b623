/* SPDX-License-Identifier: BSD-3-Clause */
/* The API's configuration objects. Fields are atomic because threads may share one object. */
#ifndef RPMA_CFG_H
#define RPMA_CFG_H

#include <librpma.h>

struct rpma_peer_cfg {
    _Atomic bool supported; /* direct write to pmem */
};

struct rpma_srq_cfg {
    _Atomic uint32_t rq_size;
    _Atomic uint32_t rcq_size;
};

struct rpma_conn_cfg {
    _Atomic int timeout_ms;
    _Atomic uint32_t sq_size;
    _Atomic uint32_t rq_size;
    _Atomic uint32_t cq_size;
    _Atomic uint32_t rcq_size;
    _Atomic bool shared; /* one completion channel for both queues */
    struct rpma_srq *_Atomic srq;
};

extern const struct rpma_srq_cfg default_srq_cfg;
extern const struct rpma_conn_cfg default_conn_cfg;

#endif
