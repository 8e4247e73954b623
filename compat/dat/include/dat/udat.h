/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DAT 1.2 at user level, as a layer over DAT 2.0. This is the header that 1.2 programs include.
 *
 * What the versions share comes from <dat2/udat.h>. Each call that differs has an inline wrapper
 * here, and the macros at the end point the DAT names at the wrappers and their structs. So the
 * compiled program is a DAT 2.0 program. Old sources may be C89 or C++, and this file is both.
 */
#ifndef WEFT_DAT_UDAT_H
#define WEFT_DAT_UDAT_H

#include <dat/dat.h>

#undef DAT_VERSION_MAJOR
#undef DAT_VERSION_MINOR
#undef DAT_EXTENSIONS
#define DAT_VERSION_MAJOR 1
#define DAT_VERSION_MINOR 2

/*
 * Whether a wrapper should fill in `result`. Programs often read a result without checking the
 * status, so the empty asm hides from -Wmaybe-uninitialized that a failure leaves `result` unset.
 */
static __inline__ int weft_dat1_has_result(DAT_RETURN status, void *result)
{
    __asm__("" : : "r"(result) : "memory");
    return status == DAT_SUCCESS && result;
}

/* ---- Versions ---- */

/*
 * Opens the adapter as version 2.0. The library itself refuses 1.2, because a caller that asks it
 * for 1.2 was compiled with other headers, and passes structs of other layouts.
 */
static __inline__ DAT_RETURN weft_dat1_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_qlen,
                                                DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia_handle,
                                                DAT_UINT32 major, DAT_UINT32 minor,
                                                DAT_BOOLEAN thread_safe)
{
    if (major != DAT_VERSION_MAJOR)
        return DAT_CLASS_ERROR | DAT_PROVIDER_NOT_FOUND | DAT_MAJOR_NOT_FOUND;
    if (minor > DAT_VERSION_MINOR)
        return DAT_CLASS_ERROR | DAT_PROVIDER_NOT_FOUND | DAT_MINOR_NOT_FOUND;
    return dat_ia_openv(name, async_qlen, async_evd, ia_handle, 2, 0, thread_safe);
}

static __inline__ DAT_RETURN weft_dat1_ia_query(DAT_IA_HANDLE ia_handle, DAT_EVD_HANDLE *async_evd,
                                                DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR *ia_attr,
                                                DAT_PROVIDER_ATTR_MASK provider_mask,
                                                DAT_PROVIDER_ATTR *provider_attr)
{
    DAT_RETURN status =
        dat_ia_query(ia_handle, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);

    if (status == DAT_SUCCESS && provider_mask && provider_attr) {
        provider_attr->dapl_version_major = DAT_VERSION_MAJOR;
        provider_attr->dapl_version_minor = DAT_VERSION_MINOR;
    }
    return status;
}

static __inline__ DAT_RETURN weft_dat1_registry_list_providers(DAT_COUNT room, DAT_COUNT *count,
                                                               DAT_PROVIDER_INFO *list[])
{
    DAT_RETURN status = dat_registry_list_providers(room, count, list);
    DAT_COUNT i;

    for (i = 0; status == DAT_SUCCESS && i < room && i < *count; i++) {
        list[i]->dapl_version_major = DAT_VERSION_MAJOR;
        list[i]->dapl_version_minor = DAT_VERSION_MINOR;
    }
    return status;
}

/* ---- Memory regions ---- */

static __inline__ DAT_RETURN
weft_dat1_lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                     DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
                     DAT_LMR_HANDLE *lmr_handle, DAT_LMR_CONTEXT *lmr_context,
                     DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_size,
                     DAT_VADDR *registered_address)
{
    return dat_lmr_create(ia_handle, type, description, length, pz_handle, privileges,
                          DAT_VA_TYPE_VA, lmr_handle, lmr_context, rmr_context, registered_size,
                          registered_address);
}

/* Serves both directions, which Weft treats alike. `count` has no limit, hence the loop. */
static __inline__ DAT_RETURN weft_dat1_lmr_sync(DAT_IA_HANDLE ia_handle,
                                                const struct weft_dat1_lmr_triplet *segments,
                                                DAT_VLEN count)
{
    DAT_RETURN status = DAT_SUCCESS;
    DAT_VLEN i;

    if (count == 0 || !segments)
        return dat_lmr_sync_rdma_read(ia_handle, NULL, count);
    for (i = 0; status == DAT_SUCCESS && i < count; i++) {
        DAT_LMR_TRIPLET local = weft_dat1_convert_local(&segments[i]);
        status = dat_lmr_sync_rdma_read(ia_handle, &local, 1);
    }
    return status;
}

static __inline__ DAT_RETURN
weft_dat1_rmr_bind(DAT_RMR_HANDLE rmr_handle, const struct weft_dat1_lmr_triplet *segment,
                   DAT_MEM_PRIV_FLAGS privileges, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
                   DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *rmr_context)
{
    DAT_LMR_TRIPLET local;
    DAT_RETURN status = weft_dat1_convert_segments(&local, 1, segment);

    return status ? status
                  : dat_rmr_bind(rmr_handle, WEFT_DAT_LMR_OF_SEGMENT, &local, privileges,
                                 DAT_VA_TYPE_VA, ep_handle, cookie, flags, rmr_context);
}

static __inline__ DAT_RETURN weft_dat1_rmr_query(DAT_RMR_HANDLE rmr_handle, DAT_RMR_PARAM_MASK mask,
                                                 struct weft_dat1_rmr_param *param)
{
    DAT_RMR_PARAM result;
    DAT_RETURN status = dat_rmr_query(rmr_handle, mask, param ? &result : NULL);

    if (!weft_dat1_has_result(status, param))
        return status;
    param->ia_handle = result.ia_handle;
    param->pz_handle = result.pz_handle;
    param->lmr_triplet.lmr_context = result.lmr_triplet.lmr_context;
    param->lmr_triplet.pad = 0;
    param->lmr_triplet.virtual_address = result.lmr_triplet.virtual_address;
    param->lmr_triplet.segment_length = result.lmr_triplet.segment_length;
    param->mem_priv = result.mem_priv;
    param->rmr_context = result.rmr_context;
    return DAT_SUCCESS;
}

/* ---- Events ---- */

static __inline__ DAT_RETURN weft_dat1_evd_dequeue(DAT_EVD_HANDLE evd_handle,
                                                   struct weft_dat1_event *event)
{
    DAT_EVENT result;
    DAT_RETURN status = dat_evd_dequeue(evd_handle, event ? &result : NULL);

    if (weft_dat1_has_result(status, event))
        weft_dat1_convert_event(event, &result);
    return status;
}

static __inline__ DAT_RETURN weft_dat1_evd_wait(DAT_EVD_HANDLE evd_handle, DAT_TIMEOUT timeout,
                                                DAT_COUNT threshold, struct weft_dat1_event *event,
                                                DAT_COUNT *more)
{
    DAT_EVENT result;
    DAT_RETURN status = dat_evd_wait(evd_handle, timeout, threshold, event ? &result : NULL, more);

    if (weft_dat1_has_result(status, event))
        weft_dat1_convert_event(event, &result);
    return status;
}

static __inline__ DAT_RETURN weft_dat1_evd_post_se(DAT_EVD_HANDLE evd_handle,
                                                   const struct weft_dat1_event *event)
{
    DAT_EVENT posted;

    if (!event)
        return dat_evd_post_se(evd_handle, NULL);
    posted.event_number = event->event_number;
    posted.event_data.software_event_data = event->event_data.software_event_data;
    return dat_evd_post_se(evd_handle, &posted);
}

static __inline__ DAT_RETURN weft_dat1_cno_query(DAT_CNO_HANDLE cno_handle, DAT_CNO_PARAM_MASK mask,
                                                 struct weft_dat1_cno_param *param)
{
    DAT_CNO_PARAM result;
    DAT_RETURN status = dat_cno_query(cno_handle, mask, param ? &result : NULL);

    if (!weft_dat1_has_result(status, param))
        return status;
    param->ia_handle = result.ia_handle;
    param->agent = result.proxy.agent; /* zeroes if there is no agent */
    return DAT_SUCCESS;
}

/* ---- Connection requests ---- */

static __inline__ DAT_RETURN weft_dat1_cr_reject(DAT_CR_HANDLE cr_handle)
{
    return dat_cr_reject(cr_handle, 0, NULL);
}

/* ---- Transfers ---- */

static __inline__ DAT_RETURN weft_dat1_ep_post_send(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                                    struct weft_dat1_lmr_triplet *segments,
                                                    DAT_DTO_COOKIE cookie,
                                                    DAT_COMPLETION_FLAGS flags)
{
    DAT_LMR_TRIPLET local[WEFT_DAT_MAX_SEGMENTS];
    DAT_RETURN status = weft_dat1_convert_segments(local, count, segments);

    return status ? status : dat_ep_post_send(ep_handle, count, local, cookie, flags);
}

static __inline__ DAT_RETURN weft_dat1_ep_post_recv(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                                    struct weft_dat1_lmr_triplet *segments,
                                                    DAT_DTO_COOKIE cookie,
                                                    DAT_COMPLETION_FLAGS flags)
{
    DAT_LMR_TRIPLET local[WEFT_DAT_MAX_SEGMENTS];
    DAT_RETURN status = weft_dat1_convert_segments(local, count, segments);

    return status ? status : dat_ep_post_recv(ep_handle, count, local, cookie, flags);
}

static __inline__ DAT_RETURN weft_dat1_ep_post_rdma_read(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                                         struct weft_dat1_lmr_triplet *segments,
                                                         DAT_DTO_COOKIE cookie,
                                                         const struct weft_dat1_rmr_triplet *remote,
                                                         DAT_COMPLETION_FLAGS flags)
{
    DAT_LMR_TRIPLET local[WEFT_DAT_MAX_SEGMENTS];
    DAT_RMR_TRIPLET source;
    DAT_RETURN status = weft_dat1_convert_segments(local, count, segments);

    return status ? status
                  : dat_ep_post_rdma_read(ep_handle, count, local, cookie,
                                          weft_dat1_convert_remote(&source, remote), flags);
}

static __inline__ DAT_RETURN
weft_dat1_ep_post_rdma_write(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                             struct weft_dat1_lmr_triplet *segments, DAT_DTO_COOKIE cookie,
                             const struct weft_dat1_rmr_triplet *remote, DAT_COMPLETION_FLAGS flags)
{
    DAT_LMR_TRIPLET local[WEFT_DAT_MAX_SEGMENTS];
    DAT_RMR_TRIPLET target;
    DAT_RETURN status = weft_dat1_convert_segments(local, count, segments);

    return status ? status
                  : dat_ep_post_rdma_write(ep_handle, count, local, cookie,
                                           weft_dat1_convert_remote(&target, remote), flags);
}

static __inline__ DAT_RETURN weft_dat1_srq_post_recv(DAT_SRQ_HANDLE srq_handle, DAT_COUNT count,
                                                     struct weft_dat1_lmr_triplet *segments,
                                                     DAT_DTO_COOKIE cookie)
{
    DAT_LMR_TRIPLET local[WEFT_DAT_MAX_SEGMENTS];
    DAT_RETURN status = weft_dat1_convert_segments(local, count, segments);

    return status ? status : dat_srq_post_recv(srq_handle, count, local, cookie);
}

/* ---- From here on, the DAT names have their 1.2 meanings ---- */

#define dat_cno_param weft_dat1_cno_param
#define dat_dto_completion_event_data weft_dat1_dto_completion_event_data
#define dat_event weft_dat1_event
#define dat_event_data weft_dat1_event_data
#define dat_lmr_triplet weft_dat1_lmr_triplet
#define dat_rmr_param weft_dat1_rmr_param
#define dat_rmr_triplet weft_dat1_rmr_triplet

#define DAT_CNO_PARAM WEFT_DAT1_CNO_PARAM
#define DAT_DTO_COMPLETION_EVENT_DATA WEFT_DAT1_DTO_COMPLETION_EVENT_DATA
#define DAT_EVENT WEFT_DAT1_EVENT
#define DAT_EVENT_DATA WEFT_DAT1_EVENT_DATA
#define DAT_LMR_TRIPLET WEFT_DAT1_LMR_TRIPLET
#define DAT_RMR_PARAM WEFT_DAT1_RMR_PARAM
#define DAT_RMR_TRIPLET WEFT_DAT1_RMR_TRIPLET

typedef struct dat_cno_param DAT_CNO_PARAM;
typedef struct dat_dto_completion_event_data DAT_DTO_COMPLETION_EVENT_DATA;
typedef struct dat_event DAT_EVENT;
typedef union dat_event_data DAT_EVENT_DATA;
typedef struct dat_lmr_triplet DAT_LMR_TRIPLET;
typedef struct dat_rmr_param DAT_RMR_PARAM;
typedef struct dat_rmr_triplet DAT_RMR_TRIPLET;

#define dat_cno_query weft_dat1_cno_query
#define dat_cr_reject weft_dat1_cr_reject
#define dat_ep_post_rdma_read weft_dat1_ep_post_rdma_read
#define dat_ep_post_rdma_write weft_dat1_ep_post_rdma_write
#define dat_ep_post_recv weft_dat1_ep_post_recv
#define dat_ep_post_send weft_dat1_ep_post_send
#define dat_evd_dequeue weft_dat1_evd_dequeue
#define dat_evd_post_se weft_dat1_evd_post_se
#define dat_evd_wait weft_dat1_evd_wait
#define dat_ia_openv weft_dat1_ia_openv
#define dat_ia_query weft_dat1_ia_query
#define dat_lmr_create weft_dat1_lmr_create
#define dat_lmr_sync_rdma_read weft_dat1_lmr_sync
#define dat_lmr_sync_rdma_write weft_dat1_lmr_sync
#define dat_registry_list_providers weft_dat1_registry_list_providers
#define dat_rmr_bind weft_dat1_rmr_bind
#define dat_rmr_query weft_dat1_rmr_query
#define dat_srq_post_recv weft_dat1_srq_post_recv

#endif
