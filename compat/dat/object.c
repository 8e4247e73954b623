/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of handles, and the calls that take an object of any kind. */
#include "ia.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    SLOTS_PER_STEP = 1 << 11, /* the table grows by whole pages, for page sizes up to 64 KiB */
    QUARANTINE = 1 << 16,     /* a freed handle stays invalid until this many more are freed */
};

struct slot *slots;
atomic_size_t slots_used;

/* Guards the growth of the table and the free slots, which are reused oldest first. */
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot *oldest_free, *newest_free;
static size_t free_count;

static void lock_table(void)
{
    pthread_mutex_lock(&table_lock);
}

static void unlock_table(void)
{
    pthread_mutex_unlock(&table_lock);
}

__attribute__((constructor)) static void register_fork_handlers(void)
{
    pthread_atfork(lock_table, unlock_table, unlock_table);
}

/* The table's address space is reserved at once, so it never moves. Pages are added on demand. */
static struct slot *fresh_slot(void)
{
    size_t used = atomic_load_explicit(&slots_used, memory_order_relaxed);

    if (!slots) {
        void *space =
            mmap(NULL, MAX_HANDLES * sizeof(*slots), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (space == MAP_FAILED)
            return NULL;
        slots = space;
    }
    if (used == MAX_HANDLES)
        return NULL;
    if (used % SLOTS_PER_STEP == 0 &&
        mprotect(&slots[used], SLOTS_PER_STEP * sizeof(*slots), PROT_READ | PROT_WRITE))
        return NULL;
    atomic_store_explicit(&slots_used, used + 1, memory_order_release);
    return &slots[used];
}

static struct slot *take_slot(void)
{
    lock_table();
    struct slot *slot = free_count > QUARANTINE ? NULL : fresh_slot();
    if (!slot && free_count > 0) {
        slot = oldest_free;
        oldest_free = slot->next_free;
        free_count--;
    }
    unlock_table();
    return slot;
}

static void return_slot(struct slot *slot)
{
    lock_table();
    if (free_count++ == 0)
        oldest_free = slot;
    else
        newest_free->next_free = slot;
    newest_free = slot;
    unlock_table();
}

bool object_register(struct object *object, struct ia *ia, enum kind kind)
{
    struct slot *slot = take_slot();
    if (!slot)
        return false;

    *object = (struct object){ .handle = slot, .ia = ia, .kind = kind };
    LIST_INSERT_HEAD(&ia->objects, object, member);
    slot->provider = &ia->adapter->table;
    slot->object = object;
    atomic_store_explicit(&slot->context, ia->context, memory_order_relaxed);
    return true;
}

void object_revoke(struct object *object)
{
    struct slot *slot = object->handle;

    atomic_store_explicit(&slot->context, NULL, memory_order_relaxed);
    return_slot(slot);
}

void object_release(struct object *object)
{
    LIST_REMOVE(object, member);
    if (object->dispose)
        object->dispose(object);
    free(object);
}

void *object_new(struct ia *ia, enum kind kind, size_t size)
{
    struct object *object = calloc(1, size);

    if (!object || !object_register(object, ia, kind)) {
        free(object);
        return NULL;
    }
    ia->counters[DCNT_IA_MEM_ALLOC]++;
    ia->counters[DCNT_IA_MEM_ALLOC_DATA] += size;
    return object;
}

void object_free(struct object *object)
{
    object->ia->counters[DCNT_IA_MEM_FREE]++;
    object_revoke(object);
    object_release(object);
}

void *object_swap_ref(void *old, void *new)
{
    if (old)
        ((struct object *)old)->users--;
    if (new)
        ((struct object *)new)->users++;
    return new;
}

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);
    struct object *object = object_find(locked, handle, KIND_ANY);

    if (!object)
        return BAD_HANDLE_AT(1);
    object->consumer_context = context;
    return DAT_SUCCESS;
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);
    struct object *object = object_find(locked, handle, KIND_ANY);

    if (!object)
        return BAD_HANDLE_AT(1);
    if (!context)
        return BAD_ARGUMENT(2);
    *context = object->consumer_context;
    return DAT_SUCCESS;
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);
    struct object *object = object_find(locked, handle, KIND_ANY);

    if (!object)
        return BAD_HANDLE_AT(1);
    if (!type)
        return BAD_ARGUMENT(2);
    *type = (DAT_HANDLE_TYPE)object->kind;
    return DAT_SUCCESS;
}
