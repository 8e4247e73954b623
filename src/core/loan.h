/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The buffers of a pool that fits them to messages. They come from malloc(), and a hash table knows
 * them all, so that any address can be checked without being read.
 */
#pragma once

#include "core/context.h"

/* A buffer's header. The buffer lies right behind it. */
struct loan {
    struct loan *same_hash, *next_spare;
    void *block;               /* from malloc() */
    size_t cost;               /* see loan_cost() */
    struct borrower *borrower; /* null while it is spare */
    uint64_t passed;           /* the turn of the waiting message that it has passed, or 0 */
    bool is_lent;              /* the message's event has been given */
};

enum {
    /* A buffer's header and alignment, malloc's and the table's share, and the receive's record. */
    LOAN_OVERHEAD = 7 * CACHE_LINE,
    SPARE_SIZES = 32, /* freed buffers of up to so many cache lines are kept for the next message */
};

struct spare_loans {
    struct loan *first;
    size_t cost;
};

struct loans {
    struct context *context;
    struct loan **table;
    unsigned table_bits;
    size_t count; /* in the table, spare ones too */
    struct spare_loans spare[SPARE_SIZES];
};

/* All the memory that a message of `length` bytes takes, with its zero byte. */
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

/* loans_destroy() is due even if this fails. */
int loans_init(struct loans *loans, struct context *context);
void loans_destroy(struct loans *loans);

/* A buffer that is not lent, for a `cost` from loan_cost(). Null if memory has run out. */
struct loan *loan_new(struct loans *loans, size_t cost, struct borrower *borrower);
void loan_free(struct loans *loans, struct loan *loan);

/* Null unless `data` is that of a loan that has not been freed. */
struct loan *loan_find(const struct loans *loans, const void *data);

/* Calls `visit` for each loan that has not been freed. */
void loans_visit(const struct loans *loans, void (*visit)(struct loan *loan));
