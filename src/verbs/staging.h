/* SPDX-License-Identifier: BSD-3-Clause */
/* How an operation's buffers reach the adapter, and waiting for locked memory to do that with. */
#pragma once

#include "verbs/memory.h"

/* A queue that the adapter has nothing of, and that can go on once a send has ended. */
struct memory_waiter {
    struct list node;
    void (*retry)(struct memory_waiter *waiter);
    int64_t gives_up_at; /* for a receive that waits; otherwise 0 */
};

/*
 * Describes the buffers of `op` in at most `max_sges` entries, and returns how many. `*staging`
 * becomes what the operation must hold until it ends, or null.
 *
 * `waiter` is null if the adapter has earlier work of the same queue. Then WEFT_E_AGAIN means that
 * the operation must wait for that work to end. Otherwise it means that `waiter` will be called.
 */
int stage(struct domain *domain, const struct op *op, struct memory_waiter *waiter,
          struct staging **staging, struct ibv_sge *sges);

/* From `offset` on, the longest piece of one buffer of `op` that is sure to be quick to stage. */
weft_buffer stage_next_part(struct domain *domain, const struct op *op, size_t offset);

/* Brings `length` inbound bytes to the buffers. False if their region has been closed. */
bool stage_copy_back(const struct staging *staging, const struct op *op, size_t length);

/* Has `waiter` called when an operation frees memory, or else in a second. */
void stage_retry_later(struct adapter *adapter, struct memory_waiter *waiter);

/* Harmless on null. */
void stage_release(struct adapter *adapter, struct staging *staging);

static inline bool op_brings_bytes_back(const struct op *op)
{
    unsigned type = op->completion.event.type;
    return type == WEFT_READ || type == WEFT_FETCH_ADD || type == WEFT_COMPARE_SWAP;
}
