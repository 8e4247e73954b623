/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tcp pipe's output queue, which one system call sends. It is a buffer of copied bytes, and a
 * list of *loans*: payloads that stay in the program's memory, each with its place in the buffer.
 */
#pragma once

#include <sys/uio.h>

#include "base/compiler.h"

enum {
    GATHER_MAX_LOANS = 256,
    GATHER_MAX_PARTS = 2 * GATHER_MAX_LOANS + 1,
    /* The most that may be added, loans included, before the queue has been empty again. */
    GATHER_CAPACITY = 2 * MIB + 4 * KIB,
};

struct gather_loan {
    size_t at; /* the loan is sent before this offset in `bytes` */
    const uint8_t *data;
    size_t length;
};

/* To initialise a queue, zero the fields before `loans`. */
struct gather {
    size_t start, end;  /* the unsent range of `bytes` */
    size_t first, last; /* the unsent range of `loans`; `last` is exclusive */
    size_t lent;        /* the unsent bytes in loans */
    struct gather_loan loans[GATHER_MAX_LOANS];
    uint8_t bytes[GATHER_CAPACITY];
};

static inline size_t gather_length(const struct gather *gather)
{
    return gather->end - gather->start + gather->lent;
}

/* Appends a loan. `length` must not be 0, and `last` must be below GATHER_MAX_LOANS. */
static inline void gather_lend(struct gather *gather, const void *data, size_t length)
{
    gather->loans[gather->last++] = (struct gather_loan){ gather->end, data, length };
    gather->lent += length;
}

/* Describes the whole queue as iovecs, and returns their number. */
size_t gather_list(struct gather *gather, struct iovec parts[GATHER_MAX_PARTS]);

/* Removes the first `length` bytes, which have been sent. */
void gather_advance(struct gather *gather, size_t length);

/* Copies all loans into the buffer, so that their memory is no longer needed. */
void gather_reclaim(struct gather *gather);
