/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * dat_rmr_bind(). A binding takes effect at once. An empty write is posted for it, only so that its
 * completion is ordered with those of the endpoint's other requests.
 */
#include "dto.h"

/* Posts the bind's empty write, and gives `binding` to the RMR. On failure, closes `binding`. */
static DAT_RETURN post_bind(struct rmr *rmr, struct binding *binding, struct ep *ep,
                            DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
    weft_op op = { .type = WEFT_WRITE, .flags = BIND_MARK, .id = cookie.as_64 };
    struct pending_bind *pending = ring_push(&ep->binds);
    DAT_RETURN status = NO_MEMORY;

    if (pending) {
        *pending = (struct pending_bind){ rmr->base.handle, binding->key,
                                          flags & DAT_COMPLETION_SUPPRESS_FLAG };
        status = dto_submit(ep, &op);
        if (status)
            ep->binds.count--;
    }
    if (status || ep->state == DAT_EP_STATE_DISCONNECTED) {
        binding_close(binding);
        return status;
    }
    binding_close(&rmr->binding);
    rmr->binding = *binding;
    return DAT_SUCCESS;
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr_handle, DAT_LMR_HANDLE lmr_handle,
                        const DAT_LMR_TRIPLET *segment, DAT_MEM_PRIV_FLAGS privileges,
                        DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
                        DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *rmr_context)
{
    SCOPED_LOCK locked = lock_adapter_of(rmr_handle);
    struct rmr *rmr = object_find(locked, rmr_handle, KIND_RMR);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    struct binding binding = { 0 };

    if (!rmr || !ep)
        return rmr ? BAD_HANDLE(EP) : BAD_HANDLE(RMR);
    if (!segment)
        return BAD_ARGUMENT(3);
    if (privileges & ~KNOWN_PRIVILEGES)
        return BAD_ARGUMENT(4);
    if (va_type != DAT_VA_TYPE_VA)
        return UNSUPPORTED;
    if (flags & ~KNOWN_COMPLETION_FLAGS)
        return BAD_ARGUMENT(8);
    if (ep->pz != rmr->pz)
        return FAILURE(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);

    DAT_RETURN status = dto_check_ready(ep);
    if (status == DAT_SUCCESS && segment->segment_length > 0) {
        struct lmr *lmr = lmr_handle == WEFT_DAT_LMR_OF_SEGMENT
                              ? lmr_of_segment(rmr->base.ia, segment)
                              : object_find(locked, lmr_handle, KIND_LMR);

        binding = (struct binding){ .segment = *segment, .privileges = privileges };
        status = binding_open(&binding, rmr->pz, lmr);
    }
    if (status == DAT_SUCCESS)
        status = post_bind(rmr, &binding, ep, cookie, flags);
    if (status == DAT_SUCCESS && rmr_context)
        *rmr_context = binding.key;
    return status;
}
