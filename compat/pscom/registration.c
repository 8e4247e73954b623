/* SPDX-License-Identifier: BSD-3-Clause */
/* The API's calls that register memory, and that pack and unpack remote keys. */
#include <errno.h>
#include <stdlib.h>

#include "connection.h"
#include "log.h"
#include "region.h"

#define KEY_MAGIC UINT64_C(0x3179656b74666577) /* "weftkey1" */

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
    if ((socket || intra_job_socket()) && (addr || !length))
        result = region_insert(region) ? PSCOM_SUCCESS : PSCOM_ERR_STDERROR;
    library_unlock();
    if (result == PSCOM_SUCCESS)
        *memh = region;
    else
        free(region);
    return result;
}

pscom_err_t pscom_mem_deregister(pscom_memh_t memh)
{
    if (!memh)
        return PSCOM_SUCCESS;
    library_lock();
    while (memh->users)
        progress(WEFT_FOREVER);
    region_remove(memh);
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

    (void)connection; /* a key is valid on every connection */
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
