/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Operations. A post first turns the program's weft_op into a work request, on the stack. Only an
 * operation that must wait, or that has an event, also gets a record: a struct op from the
 * context's cache.
 *
 * The record waits in its connection's `sends` or `receives`, or in a pool. It contains its own
 * completion, so to complete it is to link it into a queue. That never allocates, and a queue
 * cannot overflow. The record returns to the cache when the program takes the event.
 *
 * The context's lock guards all records. The transport may use the fields marked as its own.
 */
#pragma once

#include "base/copy.h"
#include "base/handle.h"
#include "base/list.h"

/*
 * An entry of a queue. For an event that is not an operation's, it is allocated alone with
 * malloc().
 */
struct completion {
    struct fifo_node node;
    struct queue *queue; /* set while it waits for a handler */
    weft_event event;
};

/* The completion for WEFT_SHUT_DOWN. It comes first, so freeing it frees the whole struct. */
struct shutdown_event {
    struct completion completion;
    weft_queue *queue;
};

enum { OP_INLINE_BUFFERS = 4 };

/* Until the operation ends, its event's `length` is the total of its buffers. */
struct op {
    struct completion completion;
    uint8_t spilled;   /* `buffers` points to a malloc() block, and not to `inline_buffers` */
    uint8_t from_pool; /* a receive that returns to `pool` if its event is dropped */
    uint16_t names_regions;
    uint32_t count;
    weft_buffer inline_buffers[OP_INLINE_BUFFERS]; /* [0] is valid even if `spilled` */
    weft_buffer *buffers; /* with WEFT_COPY, one buffer followed by the copied bytes */
    weft_pool *pool;
    weft_remote remote;
    uint64_t operand, compare;

    /*
     * The transport's own fields, while the operation is unfinished. Links keep the operation's
     * number in `sequence`, and in `after` the count of replies that must be sent before it.
     */
    uint32_t sequence, after;
    union {
        uint64_t pipe_offset; /* links: the pipe's `committed` after the operation's last byte */
        void *staging;        /* verbs: the registered buffer that stands in for the program's */
    };
};

/*
 * An operation during its post. It points to nothing on the stack, so the compiler can keep it in
 * registers, and drop the fields that its type does not use.
 */
struct work_request {
    uint32_t type, flags;
    uint64_t id;
    weft_buffer first;       /* zero if there is none */
    uint32_t count;          /* of buffers */
    const weft_buffer *rest; /* the buffers after the first */
    size_t length;           /* the total of all buffers */
    size_t limit;            /* on the fast path: the longest operation that it takes */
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

/* A cache with this many records takes no more. One batch from queue_take() may overshoot it. */
enum { MAX_SPARE_OPS = 4096 };

/* An operation's length is limited only so that sums of lengths cannot overflow. */
#define MAX_OP_LENGTH (UINT64_C(1) << 56)

int op_cache_refill(struct op_cache *cache);
void op_cache_destroy(struct op_cache *cache);
void op_free_slow(struct op_cache *cache, struct op *op);

/* Copies the list of buffers after the first into `op`. With WEFT_COPY, copies all their bytes. */
int op_copy_buffers(struct op *op, const weft_buffer *rest);

/* Makes a completed receive ready for another message. */
void op_reset_receive(struct op *op);

static inline struct op *op_of(struct fifo_node *node)
{
    return (struct op *)(void *)node;
}

static inline struct op *op_next(const struct op *op)
{
    return op_of(op->completion.node.next);
}

/* Gives a receive the flags and the immediate of its message. */
static inline void op_set_immediate(struct op *receive, uint32_t flags, uint32_t immediate)
{
    receive->completion.event.flags = (uint16_t)flags;
    receive->completion.event.immediate = immediate;
}

/* Whether the operation's buffers may be touched: all regions that they name are still open. */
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

/*
 * In a spare record, `buffers` points to `inline_buffers` and `event.request` is null. The rest is
 * unset.
 */
static ALWAYS_INLINE struct op *op_cache_take(struct op_cache *cache)
{
    struct op *op = op_of(cache->spare);
    cache->spare = cache->spare->next;
    cache->count--;
    return op;
}

/* Returns a chain of `count` records to the cache. None may be `spilled`. */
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
 * Takes the reserved record, and fills in its event, except for `conn` and `user`.
 *
 * Here and below, structs are written field by field. Copying a fresh struct would load wide from
 * narrow stores, which waits for the store buffer to drain. That can take a cache miss, if the
 * buffer holds a store to the shm ring.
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
