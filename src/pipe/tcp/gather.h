/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Output that waits for one system call: bytes in a buffer, and between them payloads that are
 * lent, and stay in the program's memory.
 */
#pragma once

#include <sys/uio.h>

#include "base/compiler.h"

enum {
    GATHER_MAX_LOANS = 256,
    GATHER_MAX_PARTS = 2 * GATHER_MAX_LOANS + 1,
    GATHER_CAPACITY =
        2 * MIB + 4 * KIB, /* of all that is added between two times that it is empty */
};

struct gather_loan {
    size_t at; /* it goes before this byte of the buffer */
    const uint8_t *data;
    size_t length;
};

/* Empty if all before `loans` is zero. */
struct gather {
    size_t start, end;  /* in `bytes` */
    size_t first, last; /* in `loans`, likewise */
    size_t lent;        /* bytes */
    struct gather_loan loans[GATHER_MAX_LOANS];
    uint8_t bytes[GATHER_CAPACITY];
};

static inline size_t gather_length(const struct gather *gather)
{
    return gather->end - gather->start + gather->lent;
}

/* Adds a payload that is not empty. `last` must be below GATHER_MAX_LOANS. */
static inline void gather_lend(struct gather *gather, const void *data, size_t length)
{
    gather->loans[gather->last++] = (struct gather_loan){ gather->end, data, length };
    gather->lent += length;
}

/* Lists all that waits, in order, and returns the number of parts. */
size_t gather_list(struct gather *gather, struct iovec parts[GATHER_MAX_PARTS]);

/* The first `length` bytes have left. */
void gather_advance(struct gather *gather, size_t length);

/* Copies what is lent into the buffer. */
void gather_reclaim(struct gather *gather);
