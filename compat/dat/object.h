/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Handles, and what all objects have in common.
 *
 * A handle points to a slot, in memory that is never unmapped; so any value can be checked without
 * touching a freed object. The lock of an adapter's Weft context guards all its objects and slots.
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

/* The first member of every object. */
struct object {
    DAT_HANDLE handle;
    struct ia *ia;
    LIST_ENTRY(object) siblings;
    DAT_CONTEXT consumer_context;
    enum kind kind;
    unsigned users; /* objects and threads that keep it from being freed */
    /* If not null, frees what the object owns outside Weft. The context may be closed by then. */
    void (*dispose)(void *object);
};

struct slot {
    const DAT_PROVIDER *provider;    /* first, and kept when freed: the stock libdat2 follows it */
    _Atomic(weft_context *) context; /* null while the slot is free */
    struct object *object;
    struct slot *next_free;
};

/* `slots` is set before `slots_used` first leaves 0, which only grows. */
extern struct slot *slots;
extern atomic_size_t slots_used;

/* Returns a zeroed object of `size` bytes with a handle, or null if memory is short. */
void *object_new(struct ia *ia, enum kind kind, size_t size);
void object_free(struct object *object);

/* The two halves of each of the above, for adapters. */
bool object_enrol(struct object *object, struct ia *ia, enum kind kind);
void object_revoke(struct object *object);
void object_release(struct object *object);

/* Makes `new` the object in use in place of `old`, and returns it. Either may be null. */
void *object_swap(void *old, void *new);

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

/* The context of a slot that may be null. Relaxed: it is read again under that context's lock. */
static inline weft_context *slot_context(struct slot *slot)
{
    return slot ? atomic_load_explicit(&slot->context, memory_order_relaxed) : NULL;
}

/* Locks the adapter that owns a handle, and returns its context; null if there is none. */
static inline weft_context *hold(DAT_HANDLE handle)
{
    weft_context *context = slot_context(slot_of(handle));

    return context && weft_lock(context) == WEFT_OK ? context : NULL;
}

static inline void let_go(weft_context **held)
{
    if (*held)
        weft_unlock(*held);
    *held = NULL;
}

/* `HELD held = hold(handle);` keeps the lock until the scope ends. */
#define HELD __attribute__((cleanup(let_go))) weft_context *

static inline void *find_in_slot(weft_context *held, struct slot *slot, enum kind kind)
{
    if (!held || slot_context(slot) != held)
        return NULL;
    return kind == KIND_ANY || slot->object->kind == kind ? slot->object : NULL;
}

/* The object behind a handle, if it is alive, of that kind and of the adapter that is held. */
static inline void *find(weft_context *held, DAT_HANDLE handle, enum kind kind)
{
    return find_in_slot(held, slot_of(handle), kind);
}

#endif
