/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates, reads and changes configuration objects. */
#include "cfg.h"

#include "log.h"

#include <stdlib.h>

enum { PEER_DESCRIPTOR_SIZE = 1 };

static const struct rpma_peer_cfg default_peer_cfg = { .supported = false };

const struct rpma_srq_cfg default_srq_cfg = { .rq_size = 20, .rcq_size = 20 };

const struct rpma_conn_cfg default_conn_cfg = {
    .timeout_ms = RPMA_DEFAULT_TIMEOUT_MS,
    .sq_size = 10,
    .rq_size = 10,
    .cq_size = 10,
};

/* Most of the API's 30 configuration functions differ only in their names. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */

#define DEFINE_NEW_AND_DELETE(kind, pointer)                                                       \
    int rpma_##kind##_new(struct rpma_##kind **pointer)                                            \
    {                                                                                              \
        if (!pointer)                                                                              \
            return RPMA_E_INVAL;                                                                   \
        *pointer = malloc(sizeof **pointer);                                                       \
        if (!*pointer)                                                                             \
            return RPMA_E_NOMEM;                                                                   \
        **pointer = default_##kind;                                                                \
        return 0;                                                                                  \
    }                                                                                              \
    int rpma_##kind##_delete(struct rpma_##kind **pointer)                                         \
    {                                                                                              \
        if (!pointer)                                                                              \
            return RPMA_E_INVAL;                                                                   \
        free(*pointer);                                                                            \
        *pointer = NULL;                                                                           \
        return 0;                                                                                  \
    }

#define DEFINE_SET_AND_GET(kind, name, type, field, is_valid)                                      \
    int rpma_##kind##_set_##name(struct rpma_##kind *cfg, type field)                              \
    {                                                                                              \
        if (!cfg || !(is_valid))                                                                   \
            return RPMA_E_INVAL;                                                                   \
        cfg->field = field;                                                                        \
        return 0;                                                                                  \
    }                                                                                              \
    int rpma_##kind##_get_##name(const struct rpma_##kind *cfg, type *field)                       \
    {                                                                                              \
        if (!cfg || !field)                                                                        \
            return RPMA_E_INVAL;                                                                   \
        *field = cfg->field;                                                                       \
        return 0;                                                                                  \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_NEW_AND_DELETE(conn_cfg, cfg_ptr)
DEFINE_SET_AND_GET(conn_cfg, timeout, int, timeout_ms, timeout_ms >= 0)
DEFINE_SET_AND_GET(conn_cfg, sq_size, uint32_t, sq_size, true)
DEFINE_SET_AND_GET(conn_cfg, rq_size, uint32_t, rq_size, true)
DEFINE_SET_AND_GET(conn_cfg, cq_size, uint32_t, cq_size, true)
DEFINE_SET_AND_GET(conn_cfg, rcq_size, uint32_t, rcq_size, true)
DEFINE_SET_AND_GET(conn_cfg, compl_channel, bool, shared, true)
DEFINE_SET_AND_GET(conn_cfg, srq, struct rpma_srq *, srq, srq != NULL)

DEFINE_NEW_AND_DELETE(srq_cfg, cfg_ptr)
DEFINE_SET_AND_GET(srq_cfg, rq_size, uint32_t, rq_size, true)
DEFINE_SET_AND_GET(srq_cfg, rcq_size, uint32_t, rcq_size, true)

DEFINE_NEW_AND_DELETE(peer_cfg, pcfg_ptr)
DEFINE_SET_AND_GET(peer_cfg, direct_write_to_pmem, bool, supported, true)

int rpma_peer_cfg_get_descriptor_size(const struct rpma_peer_cfg *pcfg, size_t *desc_size)
{
    if (!pcfg || !desc_size)
        return RPMA_E_INVAL;
    *desc_size = PEER_DESCRIPTOR_SIZE;
    return 0;
}

int rpma_peer_cfg_get_descriptor(const struct rpma_peer_cfg *pcfg, void *desc)
{
    if (!pcfg || !desc)
        return RPMA_E_INVAL;
    *(uint8_t *)desc = pcfg->supported;
    return 0;
}

int rpma_peer_cfg_from_descriptor(const void *desc, size_t desc_size,
                                  struct rpma_peer_cfg **pcfg_ptr)
{
    if (!desc || !pcfg_ptr)
        return RPMA_E_INVAL;
    if (desc_size < PEER_DESCRIPTOR_SIZE)
        return FAIL(RPMA_E_INVAL, "the peer descriptor is empty");

    int error = rpma_peer_cfg_new(pcfg_ptr);
    if (!error)
        (*pcfg_ptr)->supported = *(const uint8_t *)desc != 0;
    return error;
}
