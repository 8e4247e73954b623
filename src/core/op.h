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
    struct queue *queue; /* set while it waits for a handler */
    weft_event event;
};

/* It is freed as its completion. */
struct shutdown_event {
    struct completion completion;
    weft_queue *queue;
};

enum { OP_INLINE_BUFFERS = 4 };

/* Until it ends, the event's `length` is that of all the buffers. */
struct op {
    struct completion completion;
    uint8_t spilled;   /* `buffers` is a block from malloc(), and not `inline_buffers` */
    uint8_t from_pool; /* a receive that `pool` takes back if its event is dropped */
    uint16_t names_regions;
    uint32_t count;
    weft_buffer inline_buffers[OP_INLINE_BUFFERS]; /* the first is valid even if it has spilled */
    weft_buffer *buffers; /* with WEFT_COPY there is one, and the bytes lie right behind it */
    weft_pool *pool;
    weft_remote remote;
    uint64_t operand, compare;

    /* The transport's, while the operation is unfinished. */
    uint32_t sequence, after;
    union {
        uint64_t pipe_offset; /* links: the pipe's `committed` after the operation's last byte */
        void *staging;        /* verbs: the registered buffer that stands in for the program's */
    };
};

/*
 * An operation as the engine passes it around. It points to nothing on the stack, so the compiler
 * can keep it in registers, and drop the fields that a type does not use.
 */
struct work_request {
    uint32_t type, flags;
    uint64_t id;
    weft_buffer first;       /* zero if there is none */
    uint32_t count;          /* of buffers */
    const weft_buffer *rest; /* those after the first */
    size_t length;           /* of them all */
    size_t limit;            /* for a quick post: the most that it takes */
    uint32_t immediate;
    weft_remote remote;
    uint64_t operand, compare;
    bool names_regions;
    bool may_drop; /* a buffer may be null whatever its length */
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
void op_free_slow(struct op_cache *cache, struct op *op);

/* Gives `op` a copy of the buffers after its first or, for WEFT_COPY, of the bytes of all. */
int op_copy_buffers(struct op *op, const weft_buffer *rest);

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
    if (LIKELY(op->count == 1))
        return handle_is_open(op->inline_buffers[0].region);
    for (const weft_buffer *buffer = op->buffers; buffer < op->buffers + op->count; buffer++)
        if (buffer->region && !handle_is_open(buffer->region))
            return false;
    return true;
}

static ALWAYS_INLINE struct cursor work_request_cursor(const struct work_request *wr)
{
    return (struct cursor){ wr->first.data, wr->first.length, wr->rest };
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
        op_free_slow(cache, op);
    else
        op_cache_give(cache, &op->completion.node, &op->completion.node, 1);
}

/*
 * Takes the spare record, and sets its event but for the connection. Here and below, structs are
 * written field by field: a wide load of fresh, narrow stores waits for the store buffer to drain,
 * and that may hold a store to a line that the peer's core has.
 */
static ALWAYS_INLINE struct op *op_take(struct op_cache *cache, const struct work_request *wr)
{
    struct op *op = op_cache_take(cache);
    weft_event *event = &op->completion.event;
    event->type = (uint16_t)wr->type;
    event->flags = (uint16_t)wr->flags;
    event->status = WEFT_OK;
    event->id = wr->id;
    event->data = wr->first.data;
    event->length = wr->length;
    event->immediate = wr->immediate;
    return op;
}

/* Whether op_take_with_buffers() makes no call, and so cannot fail. */
static ALWAYS_INLINE bool work_request_is_simple(const struct work_request *wr)
{
    return wr->count == 1 && !(wr->flags & WEFT_COPY);
}

/* op_take() for an operation that needs its buffers after the post. Null if memory has run out. */
static ALWAYS_INLINE struct op *op_take_with_buffers(struct op_cache *cache,
                                                     const struct work_request *wr)
{
    bool is_simple = work_request_is_simple(wr);
    uint32_t count = wr->count;
    struct op *op = op_take(cache, wr);
    op->spilled = op->from_pool = false;
    op->names_regions = wr->names_regions;
    op->count = count;
    op->inline_buffers[0].data = wr->first.data;
    op->inline_buffers[0].length = wr->first.length;
    op->inline_buffers[0].region = wr->first.region;
    if (UNLIKELY(!is_simple) && op_copy_buffers(op, wr->rest) < 0) {
        op_free(cache, op);
        return NULL;
    }
    return op;
}
