/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A loan is a buffer that a POOL_FITTING pool allocates for one message. A hash table holds all
 * loans, so that weft_pool_release() can check any address without reading from it.
 */
#pragma once

#include "core/context.h"

/* A buffer's header. The buffer lies right behind it. */
struct loan {
    struct loan *same_hash, *next_spare;
    void *block;               /* from malloc() */
    size_t cost;               /* see loan_cost() */
    struct borrower *borrower; /* null while it is spare */
    uint64_t passed; /* the lender's `turn` if this message overtook a waiting one; otherwise 0 */
    bool is_lent;    /* the message's event has been queued */
};

enum {
    /*
     * Covers the header, the alignment, malloc's and the table's overhead, and the receive's
     * record.
     */
    LOAN_OVERHEAD = 7 * CACHE_LINE,
    SPARE_SIZES = 32, /* freed buffers of up to this many cache lines are kept for reuse */
};

struct spare_loans {
    struct loan *first;
    size_t cost;
};

struct loans {
    struct context *context;
    struct loan **table;
    unsigned table_bits;
    size_t count; /* loans in the table, spare ones included */
    struct spare_loans spare[SPARE_SIZES];
};

/* All the memory that a message of `length` bytes takes, with the zero byte that follows it. */
static inline size_t loan_cost(size_t length)
{
    return LOAN_OVERHEAD + round_up(length + 1, CACHE_LINE);
}

static inline void *loan_data(struct loan *loan)
{
    return loan + 1;
}

static inline struct loan *loan_of(void *data)
{
    return (struct loan *)data - 1;
}

/* Call loans_destroy() even if this fails. */
int loans_init(struct loans *loans, struct context *context);
void loans_destroy(struct loans *loans);

/* Gets a buffer for a `cost` from loan_cost(). Null if memory has run out. */
struct loan *loan_new(struct loans *loans, size_t cost, struct borrower *borrower);
void loan_free(struct loans *loans, struct loan *loan);

/* The loan whose buffer is at `data`. Null if there is none, or if it has been freed. */
struct loan *loan_find(const struct loans *loans, const void *data);

/* Calls `visit` for each loan that has not been freed. */
void loans_visit(const struct loans *loans, void (*visit)(struct loan *loan));
