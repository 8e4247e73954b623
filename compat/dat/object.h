/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Handles, and what all objects have in common.
 *
 * A handle points to a slot in a table that is never unmapped, so any value can be validated
 * without touching a freed object. An adapter's lock guards all its objects and their slots.
 */
#ifndef DAT_OBJECT_H
#define DAT_OBJECT_H

#include <dat2/udat_redirection.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <weft.h>

#include "status.h"

enum { MAX_HANDLES = 1 << 22 };

enum kind {
    KIND_CR = DAT_HANDLE_TYPE_CR,
    KIND_EP = DAT_HANDLE_TYPE_EP,
    KIND_EVD = DAT_HANDLE_TYPE_EVD,
    KIND_IA = DAT_HANDLE_TYPE_IA,
    KIND_LMR = DAT_HANDLE_TYPE_LMR,
    KIND_PSP = DAT_HANDLE_TYPE_PSP,
    KIND_PZ = DAT_HANDLE_TYPE_PZ,
    KIND_RMR = DAT_HANDLE_TYPE_RMR,
    KIND_RSP = DAT_HANDLE_TYPE_RSP,
    KIND_CNO = DAT_HANDLE_TYPE_CNO,
    KIND_SRQ = DAT_HANDLE_TYPE_SRQ,
    KIND_ROUTE = DAT_HANDLE_TYPE_EXTENSION_BASE,
    KIND_ANY,
};

/*
 * The first member of every object. object_new() gives it a slot and links it into its adapter's
 * list. It lives until its dat_*_free() call, which fails while `users` is not 0, or until the
 * adapter closes.
 */
struct object {
    DAT_HANDLE handle;
    struct ia *ia;
    LIST_ENTRY(object) member;
    DAT_CONTEXT consumer_context;
    enum kind kind;
    unsigned users; /* reference count, held by other objects and by waiting threads */
    /* If not null, frees what the object owns outside Weft. The context may be closed by then. */
    void (*dispose)(void *object);
};

struct slot {
    /* The stock libdat2 calls through a handle's first word, so this stays set in a free slot. */
    const DAT_PROVIDER *provider;
    _Atomic(weft_context *) context; /* null while the slot is free */
    struct object *object;
    struct slot *next_free;
};

/* `slots_used` only grows, and `slots` is set before it first does. */
extern struct slot *slots;
extern atomic_size_t slots_used;

/* Returns a zeroed object of `size` bytes with a handle, or null if memory is short. */
void *object_new(struct ia *ia, enum kind kind, size_t size);
void object_free(struct object *object);

/*
 * The steps of object_new() and object_free(), which an adapter needs separately: give a handle,
 * invalidate the handle, and free the memory.
 */
bool object_register(struct object *object, struct ia *ia, enum kind kind);
void object_revoke(struct object *object);
void object_release(struct object *object);

/* Moves a reference from `old` to `new`, and returns `new`. Either may be null. */
void *object_swap_ref(void *old, void *new);

static inline DAT_HANDLE handle_of(const void *object)
{
    return object ? ((const struct object *)object)->handle : DAT_HANDLE_NULL;
}

/* A number that no other live object of the process has. Never 0. */
static inline uint32_t object_number(const struct object *object)
{
    return (uint32_t)((struct slot *)object->handle - slots) + 1;
}

static inline struct slot *slot_numbered(size_t number)
{
    /* Acquire: the slot's page was made accessible before it was counted. */
    size_t used = atomic_load_explicit(&slots_used, memory_order_acquire);

    return number - 1 < used ? &slots[number - 1] : NULL;
}

static inline struct slot *slot_of(DAT_HANDLE handle)
{
    size_t used = atomic_load_explicit(&slots_used, memory_order_acquire);
    if (used == 0)
        return NULL;

    uintptr_t offset = (uintptr_t)handle - (uintptr_t)slots;
    return offset < used * sizeof(*slots) && offset % sizeof(*slots) == 0 ? handle : NULL;
}

/* `slot` may be null. Relaxed, because object_in_slot() reads it again under the lock. */
static inline weft_context *slot_context(struct slot *slot)
{
    return slot ? atomic_load_explicit(&slot->context, memory_order_relaxed) : NULL;
}

/* Locks the adapter that owns `handle`, and returns its context. Null for an invalid handle. */
static inline weft_context *lock_adapter_of(DAT_HANDLE handle)
{
    weft_context *context = slot_context(slot_of(handle));

    return context && weft_lock(context) == WEFT_OK ? context : NULL;
}

static inline void unlock_adapter(weft_context **locked)
{
    if (*locked)
        weft_unlock(*locked);
    *locked = NULL;
}

/* `SCOPED_LOCK locked = lock_adapter_of(handle);` holds the lock until the scope ends. */
#define SCOPED_LOCK __attribute__((cleanup(unlock_adapter))) weft_context *

static inline void *object_in_slot(weft_context *locked, struct slot *slot, enum kind kind)
{
    if (!locked || slot_context(slot) != locked)
        return NULL;
    return kind == KIND_ANY || slot->object->kind == kind ? slot->object : NULL;
}

/*
 * The object that `handle` names. Null unless it is live, of that kind and in the locked adapter,
 * whose context is `locked`.
 */
static inline void *object_find(weft_context *locked, DAT_HANDLE handle, enum kind kind)
{
    return object_in_slot(locked, slot_of(handle), kind);
}

#endif
