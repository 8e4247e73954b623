/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's table of handles. */
#include "base/handle.h"

#include <stdlib.h>

#include "base/error.h"

#define KIND_MASK (((uintptr_t)1 << HANDLE_KIND_BITS) - 1)
#define GENERATION ((uintptr_t)1 << (HANDLE_INDEX_BITS + HANDLE_KIND_BITS))

_Atomic(struct handle_cell *) handle_chunks[HANDLE_CHUNK_CELLS];

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_hooks = PTHREAD_ONCE_INIT;
static uint32_t first_free; /* the index of the first free cell plus 1, or 0 */
static size_t cells_made;

static const char *const kind_names[] = {
    [HANDLE_CONTEXT] = "context", [HANDLE_QUEUE] = "queue",     [HANDLE_LISTENER] = "listener",
    [HANDLE_REQUEST] = "request", [HANDLE_CONN] = "connection", [HANDLE_POOL] = "pool",
    [HANDLE_REGION] = "region",
};

static void lock_table(void)
{
    pthread_mutex_lock(&table_mutex);
}

static void unlock_table(void)
{
    pthread_mutex_unlock(&table_mutex);
}

static struct handle_cell *cell_at(size_t index)
{
    return &LOAD_RELAXED(handle_chunks[index / HANDLE_CHUNK_CELLS])[index % HANDLE_CHUNK_CELLS];
}

static void invalidate_cell(struct handle_cell *cell)
{
    STORE_RELAXED(cell->handle, LOAD_RELAXED(cell->handle) & ~KIND_MASK);
    cell->kind = 0;
}

/* Another thread may have been changing the objects at the fork, so the child never uses them. */
static void disown_all_in_child(void)
{
    for (size_t index = 0; index < cells_made; index++)
        invalidate_cell(cell_at(index));
    unlock_table();
}

static void install_handle_fork_hooks(void)
{
    pthread_atfork(lock_table, unlock_table, disown_all_in_child);
}

static struct handle_cell *make_cell(struct lock *lock)
{
    if (cells_made == MAX_HANDLES)
        return NULL;
    if (cells_made % HANDLE_CHUNK_CELLS == 0) {
        struct handle_cell *chunk = calloc(HANDLE_CHUNK_CELLS, sizeof *chunk);
        if (!chunk)
            return NULL;
        for (size_t i = 0; i < HANDLE_CHUNK_CELLS; i++)
            atomic_init(&chunk[i].lock, lock); /* never null; locks are never freed */
        STORE_RELEASE(handle_chunks[cells_made / HANDLE_CHUNK_CELLS], chunk);
    }
    struct handle_cell *cell = cell_at(cells_made);
    STORE_RELAXED(cell->handle, cells_made++ << HANDLE_KIND_BITS);
    return cell;
}

void *handle_open(enum handle_kind kind, void *object, struct lock *lock)
{
    uintptr_t handle = 0;
    pthread_once(&fork_hooks, install_handle_fork_hooks);
    lock_table();
    struct handle_cell *cell = first_free ? cell_at(first_free - 1) : make_cell(lock);
    if (cell) {
        first_free = cell->next_free;
        handle = (LOAD_RELAXED(cell->handle) + GENERATION) | kind;
        cell->kind = kind;
        cell->object = object;
        STORE_RELEASE(cell->lock, lock);
        STORE_RELEASE(cell->handle, handle); /* publishes the fields above */
    } else {
        error_record("no memory for another %s, or over %d objects", kind_names[kind], MAX_HANDLES);
    }
    unlock_table();
    return (void *)handle; /* NOLINT(performance-no-int-to-ptr): never dereferenced */
}

void handle_close(const void *handle)
{
    struct handle_cell *cell = handle ? handle_cell(handle, handle_kind(handle)) : NULL;
    if (!cell)
        return;
    lock_table();
    invalidate_cell(cell);
    cell->object = NULL;
    cell->next_free = first_free;
    first_free = ((uintptr_t)handle >> HANDLE_KIND_BITS) % MAX_HANDLES + 1;
    unlock_table();
}

NOINLINE void *handle_lock_slow(const void *handle, enum handle_kind kind)
{
    struct handle_cell *cell = handle_cell(handle, kind);
    struct lock *lock = cell ? LOAD_ACQUIRE(cell->lock) : NULL;
    if (!lock || lock_is_in_callback(lock))
        return NULL;
    lock_acquire(lock);
    if (handle_matches(cell, handle, kind))
        return cell->object;
    lock_release(lock); /* another thread closed the handle while this one waited */
    return NULL;
}

int handle_error(const void *handle, enum handle_kind kind)
{
    if (!handle)
        return FAIL(WEFT_E_NULL, "the %s is null", kind_names[kind]);
    if (handle_kind(handle) != kind)
        return FAIL(WEFT_E_STALE, "stale or wrong handle: this is not a %s", kind_names[kind]);
    struct handle_cell *cell = handle_cell(handle, kind);
    if (cell && lock_is_in_callback(LOAD_ACQUIRE(cell->lock)))
        return FAIL(
            WEFT_E_STATE,
            "a pool's place function, or a queue's retain function, may call "
            "only weft_queue_interrupt() on its context; leave the rest until it has returned");
    if (cell)
        return FAIL(WEFT_E_INVALID, "the %s belongs to another context", kind_names[kind]);
    return FAIL(WEFT_E_STALE, "stale handle: the %s was closed, or belongs to the parent process",
                kind_names[kind]);
}
