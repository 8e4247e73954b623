/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The record of an operation that must wait, or that has an event to give. It holds that event, and
 * is itself linked into the queue when the operation ends. So a queue cannot overflow, and ending
 * an operation never allocates.
 */
#pragma once

#include "base/copy.h"
#include "base/handle.h"
#include "base/list.h"

/* An entry of a queue. A connection event is just this, from malloc(). */
struct completion {
    struct fifo_node node;
    weft_event event;
    struct queue *queue; /* set while it waits for a handler */
};

enum { OP_INLINE_BUFFERS = 4 };

/* Until it ends, the event's `length` is that of all the buffers. */
struct op {
    struct completion completion;
    uint32_t count;
    bool names_regions;
    bool spilled;         /* `buffers` is a block from malloc(), and not `inline_buffers` */
    weft_pool *pool;      /* of a receive: the pool that takes it back if its event is dropped */
    weft_buffer *buffers; /* with WEFT_COPY there is one, and the bytes lie right behind it */
    weft_buffer inline_buffers[OP_INLINE_BUFFERS];
    weft_remote remote;
    uint64_t operand, compare;

    /* The transport's, while the operation is unfinished. */
    uint32_t sequence, after;
    uint64_t mark;
};

/*
 * An operation that has passed its checks, during the call that posts it. The first buffer is a
 * copy, so that weft_send() needs no array, and all of this can stay in registers.
 */
struct work_request {
    const weft_op *op; /* its `buffers` are read from the second on */
    weft_buffer first; /* zero if there is none */
    size_t length;     /* of all the buffers */
    bool names_regions;
};

/* Spare records, so that steady traffic allocates nothing. */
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

/* Gives `op` its own copy of a list of buffers or, for WEFT_COPY, of their bytes. */
int op_copy_buffers(struct op *op, weft_buffer first, const weft_buffer *rest, uint32_t count);

/* Makes a receive that has ended ready for another message. */
void op_reset_receive(struct op *op);

static inline struct op *op_of(struct fifo_node *node)
{
    return (struct op *)(void *)node;
}

static inline struct op *op_next(const struct op *op)
{
    return op_of(op->completion.node.next);
}

/* For a receive: `flags` are WEFT_IMMEDIATE and perhaps WEFT_WRITTEN. */
static inline void op_set_immediate(struct op *receive, uint32_t flags, uint32_t immediate)
{
    receive->completion.event.flags = (uint16_t)flags;
    receive->completion.event.immediate = immediate;
}

/* Whether its buffers may be touched: the regions that they name are all still open. */
static ALWAYS_INLINE bool op_usable(const struct op *op)
{
    if (LIKELY(!op->names_regions))
        return true;
    const weft_buffer *buffer = op->buffers;
    do {
        if (buffer->region && !handle_is_open(buffer->region))
            return false;
    } while (++buffer != op->buffers + op->count);
    return true;
}

static ALWAYS_INLINE const weft_buffer *work_request_rest(const struct work_request *request)
{
    return request->op->count > 1 ? request->op->buffers + 1 : NULL;
}

static ALWAYS_INLINE struct cursor work_request_cursor(const struct work_request *request)
{
    return (struct cursor){ request->first.data, request->first.length,
                            work_request_rest(request) };
}

/* Makes sure that there is a spare record. */
static ALWAYS_INLINE int op_cache_reserve(struct op_cache *cache)
{
    return LIKELY(cache->spare) ? 0 : op_cache_refill(cache);
}

/* A spare record has not spilled, and its event has no request; the rest is unset. */
static ALWAYS_INLINE struct op *op_cache_take(struct op_cache *cache)
{
    struct op *op = op_of(cache->spare);
    cache->spare = cache->spare->next;
    cache->count--;
    return op;
}

/* Makes spare `count` records that have not spilled, and are linked from `first` to `last`. */
static inline void op_cache_give(struct op_cache *cache, struct fifo_node *first,
                                 struct fifo_node *last, size_t count)
{
    last->next = cache->spare;
    cache->spare = first;
    cache->count += count;
}

static inline void op_free(struct op_cache *cache, struct op *op)
{
    if (UNLIKELY(op->spilled || cache->count >= MAX_SPARE_OPS))
        op_free_slowly(op);
    else
        op_cache_give(cache, &op->completion.node, &op->completion.node, 1);
}

/*
 * Takes the spare record, and sets its event but for the connection. Here and below, structs are
 * written field by field: a wide load of fresh, narrow stores waits for the store buffer to drain,
 * and that may hold a store to a line that the peer's core has.
 */
static ALWAYS_INLINE struct op *op_take(struct op_cache *cache, const struct work_request *request)
{
    struct op *op = op_cache_take(cache);
    weft_event *event = &op->completion.event;
    event->type = (uint16_t)request->op->type;
    event->flags = (uint16_t)request->op->flags;
    event->status = WEFT_OK;
    event->id = request->op->id;
    event->data = request->first.data;
    event->length = request->length;
    event->immediate = request->op->immediate;
    return op;
}

/* op_take() for an operation that needs its buffers after the post. Null if memory has run out. */
static ALWAYS_INLINE struct op *op_take_with_buffers(struct op_cache *cache,
                                                     const struct work_request *request)
{
    uint32_t count = request->op->count;
    bool copies = request->op->flags & WEFT_COPY;
    struct op *op = op_take(cache, request);
    op->names_regions = request->names_regions && !copies;
    if (LIKELY(count == 1 && !copies)) {
        op->inline_buffers[0].data = request->first.data;
        op->inline_buffers[0].length = request->first.length;
        op->inline_buffers[0].region = request->first.region;
        op->count = 1;
    } else if (op_copy_buffers(op, request->first, work_request_rest(request), count) < 0) {
        op_free(cache, op);
        return NULL;
    }
    return op;
}
