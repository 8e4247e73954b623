/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posted operations. Each carries its own event and is itself put on the queue when it ends, which
 * is why a queue cannot overflow.
 */
#pragma once

#include "base/handle.h"
#include "base/list.h"
#include "weft.h"

struct context;

/* An entry of a queue. A connection event is just this, from malloc(). */
struct notice {
    struct fifo_node node;
    struct queue *queue; /* set while it waits for a handler */
    weft_event event;
};

/* Until it ends, the event's `length` is that of all the buffers. */
struct op {
    struct notice notice;
    weft_buffer *buffers; /* `single`, or one block from malloc() */
    uint32_t count;
    bool names_regions;
    weft_pool *pool; /* that a receive came from */
    weft_buffer single;
    weft_remote remote;
    uint64_t operand, compare;

    /* For the transport. */
    uint32_t sequence, after;
    uint64_t mark;
};

/* Spare operations, so that steady traffic allocates nothing. */
struct op_cache {
    struct fifo_node *spare;
    size_t count;
};

/* The cache takes no more once it has this many. The batch that fills it is taken whole. */
enum { MAX_SPARE_OPS = 4096 };

/* An operation's size is limited only so that sums of them cannot overflow. */
#define MAX_OP_LENGTH (UINT64_C(1) << 56)

int op_cache_refill(struct op_cache *cache);
void op_cache_destroy(struct op_cache *cache);
void op_free_slowly(struct op *op);

/* Adds up the buffers of `wanted` and checks them against the regions that they name. */
int op_measure_buffers(const struct context *context, const weft_op *wanted, size_t *length);

/* Gives `op` its own copy of the list of buffers or, for WEFT_COPY, of their bytes. */
int op_copy_buffers(struct op *op, const weft_op *wanted, size_t length);

bool op_regions_open(const struct op *op);

/* Makes a receive that has ended ready for another message. */
void op_reset_receive(struct op *op);

static inline struct op *op_of(struct fifo_node *node)
{
    return (struct op *)(void *)node;
}

static inline struct op *op_next(const struct op *op)
{
    return op_of(op->notice.node.next);
}

/* Whether its buffers may be touched. */
static inline bool op_usable(const struct op *op)
{
    return LIKELY(!op->names_regions) || op_regions_open(op);
}

/* Makes sure that op_cache_take() has something to give. */
static inline int op_cache_reserve(struct op_cache *cache)
{
    return LIKELY(cache->spare) ? 0 : op_cache_refill(cache);
}

/* A spare operation has its `buffers` at `single`, and no pool or request; the rest is unset. */
static inline struct op *op_cache_take(struct op_cache *cache)
{
    struct op *op = op_of(cache->spare);
    cache->spare = cache->spare->next;
    cache->count--;
    return op;
}

/* Makes spare `count` operations that are fit for it, and linked from `first` to `last`. */
static inline void op_cache_give(struct op_cache *cache, struct fifo_node *first, struct op *last,
                                 size_t count)
{
    last->notice.node.next = cache->spare;
    cache->spare = first;
    cache->count += count;
}

static inline void op_free(struct op_cache *cache, struct op *op)
{
    if (UNLIKELY(op->buffers != &op->single || cache->count >= MAX_SPARE_OPS)) {
        op_free_slowly(op);
        return;
    }
    op->pool = NULL;
    op_cache_give(cache, &op->notice.node, op, 1);
}

/* Valid, with nothing more to check. */
static ALWAYS_INLINE bool op_buffer_is_plain(const weft_buffer *buffer)
{
    return buffer->data && !buffer->region && buffer->length <= MAX_OP_LENGTH;
}

static ALWAYS_INLINE int op_measure(const struct context *context, const weft_op *wanted,
                                    size_t *length)
{
    const weft_buffer *first = wanted->buffers;
    if (LIKELY(wanted->count == 1 && first && op_buffer_is_plain(first))) {
        *length = first->length;
        return 0;
    }
    return op_measure_buffers(context, wanted, length);
}

/*
 * Sets the event of `wanted`, but for its connection. Here and below, structs are written field by
 * field: a wide load of fresh, narrow stores waits for the store buffer to drain, and that may hold
 * a store to a line that the peer's core has.
 */
static ALWAYS_INLINE void op_set_event(struct op *op, const weft_op *wanted, size_t length)
{
    weft_event *event = &op->notice.event;
    event->type = (uint16_t)wanted->type;
    event->flags = (uint16_t)wanted->flags;
    event->status = WEFT_OK;
    event->id = wanted->id;
    event->data = wanted->count ? wanted->buffers->data : NULL;
    event->length = length;
    event->immediate = wanted->immediate;
}

/* Makes an operation with the event and buffers of `wanted`, which op_measure() has passed. */
static ALWAYS_INLINE int op_create(struct op_cache *cache, const weft_op *wanted, size_t length,
                                   struct op **created)
{
    if (UNLIKELY(op_cache_reserve(cache) < 0))
        return WEFT_E_NO_MEMORY;
    struct op *op = op_cache_take(cache);
    op_set_event(op, wanted, length);
    if (LIKELY(wanted->count == 1 && !(wanted->flags & WEFT_COPY))) {
        op->single.data = wanted->buffers->data;
        op->single.length = length;
        op->single.region = wanted->buffers->region;
        op->count = 1;
        op->names_regions = op->single.region != NULL;
    } else if (op_copy_buffers(op, wanted, length) < 0) {
        op_free(cache, op);
        return WEFT_E_NO_MEMORY;
    }
    *created = op;
    return 0;
}
