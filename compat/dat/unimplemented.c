/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that stock DAPL does not implement either. They check their handle and no more. */
#include "object.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static DAT_RETURN not_implemented(DAT_HANDLE handle, enum kind kind)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);

    return object_find(locked, handle, kind) ? NOT_IMPLEMENTED : BAD_HANDLE_AT(1);
}

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia_handle, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
                          DAT_EVD_HANDLE evd_handle, DAT_CSP_HANDLE *csp_handle)
{
    return not_implemented(ia_handle, KIND_IA);
}

/* No common service point can be created, so every handle is invalid. */
DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp_handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param)
{
    return BAD_HANDLE(CSP);
}

DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp_handle)
{
    return BAD_HANDLE(CSP);
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep_handle, DAT_IA_ADDRESS_PTR address,
                                 DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data)
{
    return not_implemented(ep_handle, KIND_EP);
}

DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                            DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                            DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                            DAT_RMR_CONTEXT rmr_context)
{
    return not_implemented(ep_handle, KIND_EP);
}

DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep_handle, const DAT_RMR_TRIPLET *local,
                                        DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                        DAT_COMPLETION_FLAGS flags)
{
    return not_implemented(ep_handle, KIND_EP);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep_handle, DAT_COUNT soft, DAT_COUNT hard)
{
    return not_implemented(ep_handle, KIND_EP);
}

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz_handle, DAT_RMR_HANDLE *rmr_handle)
{
    return not_implemented(pz_handle, KIND_PZ);
}

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq_handle, DAT_COUNT low_watermark)
{
    return not_implemented(srq_handle, KIND_SRQ);
}
