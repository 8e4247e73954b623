/* SPDX-License-Identifier: BSD-3-Clause */
/* Registering memory, and making keys. */
#include "region.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "connection.h"
#include "log.h"

#define KEY_MAGIC UINT64_C(0x3179656b74666577) /* "weftkey1" */

enum { SLOT_BITS = 20, MAX_SLOTS = 1 << SLOT_BITS, FIRST_SLOTS = 16 };

static struct {
    struct PSCOM_memh **slots;
    size_t capacity;
    size_t search_from; /* all slots below are taken */
} table;

struct PSCOM_memh *region_find(const void *token)
{
    size_t slot = (uintptr_t)token % MAX_SLOTS;
    struct PSCOM_memh *region = slot < table.capacity ? table.slots[slot] : NULL;
    return region && region->key.token == (uintptr_t)token ? region : NULL;
}

static bool grow_table(void)
{
    size_t capacity = table.capacity ? 2 * table.capacity : FIRST_SLOTS;
    struct PSCOM_memh **slots =
        capacity <= MAX_SLOTS ? reallocarray(table.slots, capacity, sizeof(pscom_memh_t)) : NULL;

    if (!slots) {
        errno = ENOMEM;
        return false;
    }
    table.slots = slots;
    while (table.capacity < capacity)
        slots[table.capacity++] = NULL;
    return true;
}

static bool enter(struct PSCOM_memh *region)
{
    uintptr_t secret = 0;

    while (table.search_from < table.capacity && table.slots[table.search_from])
        table.search_from++;
    if ((table.search_from == table.capacity && !grow_table()) ||
        getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return false;
    region->key.token = secret << SLOT_BITS | table.search_from;
    table.slots[table.search_from] = region;
    return true;
}

pscom_err_t pscom_mem_register(pscom_socket_t *socket, void *addr, size_t length,
                               pscom_memh_t *memh)
{
    if (!memh)
        return PSCOM_ERR_INVALID;
    *memh = NULL;
    struct PSCOM_memh *region = calloc(1, sizeof *region);
    if (!region)
        return PSCOM_ERR_STDERROR;
    region->key = (struct PSCOM_rkey){ KEY_MAGIC, .start = (uintptr_t)addr, .length = length };

    library_lock();
    pscom_err_t result = PSCOM_ERR_INVALID;
    if ((socket || socket_of_job()) && (addr || !length))
        result = enter(region) ? PSCOM_SUCCESS : PSCOM_ERR_STDERROR;
    library_unlock();
    if (result == PSCOM_SUCCESS)
        *memh = region;
    else
        free(region);
    return result;
}

void region_hold(struct request *request, struct PSCOM_memh *region)
{
    request->region = region;
    region->users++;
}

void region_release(struct request *request)
{
    request->region->users--;
    request->region = NULL;
}

pscom_err_t pscom_mem_deregister(pscom_memh_t memh)
{
    if (!memh)
        return PSCOM_SUCCESS;
    size_t slot = memh->key.token % MAX_SLOTS;

    library_lock();
    while (memh->users)
        progress(WEFT_FOREVER);
    table.slots[slot] = NULL;
    table.search_from = pscom_min(table.search_from, slot);
    library_unlock();
    free(memh);
    return PSCOM_SUCCESS;
}

void pscom_register_rma_callbacks(void (*target_callback)(pscom_request_t *req), pscom_memh_t memh,
                                  pscom_rma_op_t rma_op)
{
    if (!memh || (unsigned)rma_op >= PSCOM_RMA_OP_COUNT)
        return;
    library_lock();
    memh->callbacks[rma_op] = target_callback;
    library_unlock();
}

/* ---- Keys ---- */

static struct PSCOM_rkey *copy_key(const void *key)
{
    struct PSCOM_rkey *duplicate = malloc(sizeof *duplicate);
    return duplicate ? memcpy(duplicate, key, sizeof *duplicate) : NULL;
}

pscom_err_t pscom_rkey_buffer_pack(void **rkeybuf, size_t *bufsize, pscom_memh_t memh)
{
    if (!rkeybuf || !bufsize)
        return PSCOM_ERR_INVALID;
    *rkeybuf = memh ? copy_key(&memh->key) : NULL;
    *bufsize = *rkeybuf ? sizeof memh->key : 0;
    return *rkeybuf ? PSCOM_SUCCESS : memh ? PSCOM_ERR_STDERROR : PSCOM_ERR_INVALID;
}

void pscom_rkey_buffer_release(void *rkey_buffer)
{
    free(rkey_buffer);
}

pscom_err_t pscom_rkey_generate(pscom_connection_t *connection, void *rkeybuf, size_t bufsize,
                                pscom_rkey_t *rkey)
{
    static const uint64_t magic = KEY_MAGIC;

    (void)connection; /* a key is the same on all */
    if (!rkey)
        return PSCOM_ERR_INVALID;
    *rkey = NULL;
    if (!rkeybuf || !bufsize)
        return PSCOM_SUCCESS;
    if (bufsize != sizeof **rkey || memcmp(rkeybuf, &magic, sizeof magic) != 0) {
        log_line(LOG_ERROR,
                 "pscom_rkey_generate() takes what pscom_rkey_buffer_pack() made, whole");
        errno = EPROTO;
        return PSCOM_ERR_STDERROR;
    }
    *rkey = copy_key(rkeybuf);
    return *rkey ? PSCOM_SUCCESS : PSCOM_ERR_STDERROR;
}

pscom_err_t pscom_rkey_destroy(pscom_rkey_t rkey)
{
    free(rkey);
    return PSCOM_SUCCESS;
}
