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

/* A handle's bits, from the lowest up: kind, cell within its chunk, chunk, and generation. */
enum {
    HANDLE_KIND_BITS = 5, /* a cell is 32 bytes, so the cell bits are its byte offset */
    HANDLE_CHUNK_BITS = 12,
    HANDLE_CHUNK_CELLS = 1 << HANDLE_CHUNK_BITS,
    HANDLE_INDEX_BITS = 2 * HANDLE_CHUNK_BITS,
    MAX_HANDLES = 1 << HANDLE_INDEX_BITS,
};

struct handle_cell {
    _Atomic uintptr_t handle;    /* its kind bits are 0 while the cell is free */
    _Atomic(struct lock *) lock; /* guards the object and handle_close(); never null */
    void *object;
    uint32_t kind;      /* repeats the kind bits, so that the check takes one instruction */
    uint32_t next_free; /* the index of the next free cell plus 1, or 0 */
};

_Static_assert(sizeof(struct handle_cell) == 1 << HANDLE_KIND_BITS, "see HANDLE_KIND_BITS");

extern _Atomic(struct handle_cell *) handle_chunks[HANDLE_CHUNK_CELLS];

/* Null, with the error recorded, if memory or handles have run out. */
void *handle_open(enum handle_kind kind, void *object, struct lock *lock);

/* The caller holds the object's lock. Harmless on a handle that is closed already. */
void handle_close(const void *handle);

/* Records and returns the reason why handle_lock() or handle_object() refused a handle. */
int handle_error(const void *handle, enum handle_kind kind) COLD;

void *handle_lock_slow(const void *handle, enum handle_kind kind);

static inline enum handle_kind handle_kind(const void *handle)
{
    return (uintptr_t)handle % (1 << HANDLE_KIND_BITS);
}

static ALWAYS_INLINE struct handle_cell *handle_chunk(const void *handle)
{
    uint32_t index = (uint32_t)(uintptr_t)handle >> HANDLE_KIND_BITS;
    return LOAD_ACQUIRE(handle_chunks[index / HANDLE_CHUNK_CELLS % HANDLE_CHUNK_CELLS]);
}

static ALWAYS_INLINE struct handle_cell *handle_cell_in(struct handle_cell *chunk,
                                                        const void *handle)
{
    size_t offset = (uintptr_t)handle & (HANDLE_CHUNK_CELLS - 1) << HANDLE_KIND_BITS;
    return (struct handle_cell *)(void *)((char *)chunk + offset);
}

/* Needs no lock. `handle` must have come from handle_open(), since its chunk is not checked. */
static ALWAYS_INLINE bool handle_is_open(const void *handle)
{
    return LOAD_RELAXED(handle_cell_in(handle_chunk(handle), handle)->handle) == (uintptr_t)handle;
}

/* The cell of an open handle, or null. */
static ALWAYS_INLINE struct handle_cell *handle_cell(const void *handle, enum handle_kind kind)
{
    struct handle_cell *chunk = handle_chunk(handle);
    if (UNLIKELY(handle_kind(handle) != kind || !chunk))
        return NULL;
    struct handle_cell *cell = handle_cell_in(chunk, handle);
    return LIKELY(LOAD_ACQUIRE(cell->handle) == (uintptr_t)handle) ? cell : NULL;
}

/* Whether the cell still holds `handle`. The caller holds the cell's lock. */
static ALWAYS_INLINE bool handle_matches(const struct handle_cell *cell, const void *handle,
                                         enum handle_kind kind)
{
    return LIKELY(LOAD_RELAXED(cell->handle) == (uintptr_t)handle) && LIKELY(cell->kind == kind);
}

/*
 * Looks up a second handle under `lock`, which the caller holds. Null if the handle is not open, or
 * if it belongs to another lock, and so to another context.
 */
static ALWAYS_INLINE void *handle_object(const void *handle, enum handle_kind kind,
                                         const struct lock *lock)
{
    struct handle_cell *chunk = handle_chunk(handle);
    if (UNLIKELY(!chunk))
        return NULL;
    struct handle_cell *cell = handle_cell_in(chunk, handle);
    if (UNLIKELY(LOAD_RELAXED(cell->lock) != lock) || !handle_matches(cell, handle, kind))
        return NULL;
    ASSUME(cell->object);
    return cell->object;
}

/*
 * The fast path of handle_lock(), which makes no call. It succeeds only if the lock is biased to
 * this thread, and then also returns the thread's slot. Since it cannot block, one check of the
 * handle, after locking, is enough.
 */
static ALWAYS_INLINE void *handle_lock_fast(const void *handle, enum handle_kind kind,
                                            struct thread_slot **slot)
{
    struct handle_cell *chunk = handle_chunk(handle);
    if (UNLIKELY(!chunk))
        return NULL;
    struct handle_cell *cell = handle_cell_in(chunk, handle);
    *slot = lock_acquire_fast(LOAD_ACQUIRE(cell->lock));
    if (UNLIKELY(!*slot))
        return NULL;
    if (UNLIKELY(!handle_matches(cell, handle, kind))) {
        lock_release_slot(*slot);
        return NULL;
    }
    ASSUME(cell->object);
    return cell->object;
}

/* Takes the lock of an open handle, and returns its object. Null, with no lock, otherwise. */
static ALWAYS_INLINE void *handle_lock(const void *handle, enum handle_kind kind)
{
    struct thread_slot *slot = NULL;
    void *object = handle_lock_fast(handle, kind, &slot);
    return LIKELY(object) ? object : handle_lock_slow(handle, kind);
}
