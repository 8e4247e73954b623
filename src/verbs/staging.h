/* SPDX-License-Identifier: BSD-3-Clause */
/* Making an operation's buffers accessible to the adapter, and waiting for locked memory. */
#pragma once

#include "verbs/memory.h"

/*
 * A send or receive queue that waits for locked memory. It has no work in flight, so no completion
 * of its own would trigger a retry.
 */
struct memory_waiter {
    struct list node;
    void (*retry)(struct memory_waiter *waiter);
    int64_t gives_up_at; /* the deadline of a waiting receive; otherwise 0 */
};

/*
 * Describes the buffers of `op` in at most the adapter's `max_sges` SGEs, and returns their number.
 * Sets `*staging` to a reference that the operation must hold until it completes, or to null.
 *
 * WEFT_E_AGAIN means that locked memory is short. If the queue has work in flight, pass a null
 * `waiter` and try again at its next completion. Otherwise `waiter->retry` is called later.
 */
int stage_op(struct domain *domain, const struct op *op, struct memory_waiter *waiter,
             struct staging **staging, struct ibv_sge *sges);

/*
 * Returns the part of a split operation that starts at `offset`. The part lies within one buffer,
 * and is either usable in place or short enough for a bounce buffer.
 */
weft_buffer stage_next_part(struct domain *domain, const struct op *op, size_t offset);

/*
 * Copies `length` received bytes from the staging's copy, if it has one, to the operation's
 * buffers. Returns false if their region has been closed.
 */
bool stage_copy_back(const struct staging *staging, const struct op *op, size_t length);

/* Calls `waiter` when an operation releases its staging, or after a second at the latest. */
void stage_retry_later(struct adapter *adapter, struct memory_waiter *waiter);

/* Drops an operation's reference, and schedules a retry of the waiters. `staging` may be null. */
void stage_release(struct adapter *adapter, struct staging *staging);

static inline bool op_brings_bytes_back(const struct op *op)
{
    unsigned type = op->completion.event.type;
    return type == WEFT_READ || type == WEFT_FETCH_ADD || type == WEFT_COMPARE_SWAP;
}
