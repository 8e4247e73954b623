/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The controls of the preloaded library that makes Soft-RoCE imitate real adapters. Each switch
 * copies one behaviour that was read in a driver's source. None of it shows that Weft works on that
 * hardware.
 */
#ifndef TESTS_RDMA_QUIRKS_H
#define TESTS_RDMA_QUIRKS_H

#include <dlfcn.h>
#include <stdatomic.h>

#include "harness.h"

struct quirks {
    /* Set these before the context opens. */
    bool broadcom_inline;    /* bnxt_re: over 96 inline bytes fail a queue pair, with no errno */
    bool connectx_scatter;   /* mlx5: ibv_poll_cq() copies a short message, whatever its key */
    bool connectx_locks_cqs; /* mlx5: an entry of a completion queue locks 64 bytes */
    bool intel_no_srq;       /* irdma on E810: no shared receive queues */
    bool intel_inline;       /* irdma before rdma-core 44: only the first buffer is sent inline */
    bool efa;                /* the device is neither InfiniBand nor RoCE */
    bool no_atomics;
    bool no_queue_pairs;  /* the device has run out of them */
    bool native_flush;    /* it grants a global FLUSH, and refuses a persistent one */
    bool fork_needs_care; /* Linux before 5.12 */
    bool early_close;     /* the peer closes before the handshake ends, so its kernel rejects */
    bool scripted_events; /* asynchronous events come only from the two functions below */
    uint32_t max_message; /* if not 0 */

    /* What the process has asked of the device. */
    atomic_size_t registrations, registered_bytes, allocations, receives, fork_inits;
    atomic_size_t cqs, queue_pairs, scripted_events_taken;
    unsigned access;                    /* of the latest registration */
    uint8_t ack_timeout, traffic_class; /* of the latest queue pair */

    void (*remove_device)(void);
    void (*report_last_receive)(void); /* of the queue pair that was stopped last */
};

static inline struct quirks *quirks(void)
{
    static struct quirks *controls;
    if (!controls)
        controls = dlsym(RTLD_DEFAULT, "adapter_quirks");
    if (!controls)
        skip_because("it needs the library of quirks in LD_PRELOAD; use make test-rdma");
    return controls;
}

#endif
