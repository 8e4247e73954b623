/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Handles: what the API gives out in place of pointers. A handle is the index of a cell, the kind
 * of its object and a generation. Cells are never freed, so any value can be checked safely.
 */
#pragma once

#include "base/compiler.h"
#include "base/lock.h"

enum handle_kind {
    HANDLE_CONTEXT = 1,
    HANDLE_QUEUE,
    HANDLE_LISTENER,
    HANDLE_REQUEST,
    HANDLE_CONN,
    HANDLE_POOL,
    HANDLE_REGION,
};

enum {
    HANDLE_CHUNK_BITS = 12,
    HANDLE_CHUNK_CELLS = 1 << HANDLE_CHUNK_BITS,
    HANDLE_INDEX_BITS = 2 * HANDLE_CHUNK_BITS,
    HANDLE_KIND_BITS = 4,
    MAX_HANDLES = 1 << HANDLE_INDEX_BITS,
};

struct handle_cell {
    _Atomic uintptr_t handle;    /* its kind is 0 while the cell is free */
    _Atomic(struct lock *) lock; /* guards the object, and the handle's end */
    void *object;
    struct handle_cell *next_free;
};

extern _Atomic(struct handle_cell *) handle_chunks[HANDLE_CHUNK_CELLS];

/* Null, with the error recorded, if memory or handles have run out. */
void *handle_open(enum handle_kind kind, void *object, struct lock *lock);

/* Needs the object's lock. Harmless on a handle that is closed already. */
void handle_close(const void *handle);

/* The error for a handle that handle_lock() did not accept. */
int handle_error(const void *handle, enum handle_kind kind) COLD;

static inline enum handle_kind handle_kind(const void *handle)
{
    return (uintptr_t)handle >> HANDLE_INDEX_BITS & ((1 << HANDLE_KIND_BITS) - 1);
}

/* The cell of an open handle, or null. */
static ALWAYS_INLINE struct handle_cell *handle_cell(const void *handle, enum handle_kind kind)
{
    uintptr_t value = (uintptr_t)handle;
    struct handle_cell *chunk =
        LOAD_ACQUIRE(handle_chunks[(value >> HANDLE_CHUNK_BITS) % HANDLE_CHUNK_CELLS]);
    if (UNLIKELY(handle_kind(handle) != kind || !chunk))
        return NULL;
    struct handle_cell *cell = &chunk[value % HANDLE_CHUNK_CELLS];
    return LIKELY(LOAD_ACQUIRE(cell->handle) == value) ? cell : NULL;
}

/* The object of an open handle that `lock`, which the caller holds, guards; or null. */
static inline void *handle_object(const void *handle, enum handle_kind kind,
                                  const struct lock *lock)
{
    struct handle_cell *cell = handle_cell(handle, kind);
    return cell && LOAD_RELAXED(cell->lock) == lock ? cell->object : NULL;
}

/* Takes the lock of an open handle and returns its object; or returns null. */
static ALWAYS_INLINE void *handle_lock(const void *handle, enum handle_kind kind)
{
    struct handle_cell *cell = handle_cell(handle, kind);
    if (UNLIKELY(!cell))
        return NULL;
    struct lock *lock = LOAD_RELAXED(cell->lock);
    lock_acquire(lock);
    if (LIKELY(LOAD_RELAXED(cell->handle) == (uintptr_t)handle)) {
        ASSUME(cell->object);
        return cell->object;
    }
    lock_release(lock); /* another thread closed it meanwhile */
    return NULL;
}
