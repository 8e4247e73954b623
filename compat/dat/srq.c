/* SPDX-License-Identifier: BSD-3-Clause */
/* Shared receive queues, which are Weft's receive pools. */
#include "dto.h"

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attr,
                          DAT_SRQ_HANDLE *srq_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);
    struct pz *pz = object_find(locked, pz_handle, KIND_PZ);

    if (!ia || !pz)
        return ia ? BAD_HANDLE(PZ) : BAD_HANDLE(IA);
    if (!attr || attr->max_recv_dtos < 1 || attr->max_recv_dtos > MAX_DTOS ||
        attr->max_recv_iov < 0 || attr->max_recv_iov > MAX_SEGMENTS)
        return BAD_ARGUMENT(3);
    if (!srq_handle)
        return BAD_ARGUMENT(4);

    struct srq *srq = object_new(ia, KIND_SRQ, sizeof(*srq));
    if (!srq)
        return NO_MEMORY;
    int result = weft_pool_open(ia->context, NULL, &srq->pool);
    if (result < 0) {
        object_free(&srq->base);
        return status_of(result);
    }
    srq->pz = object_swap_ref(NULL, pz);
    srq->attr = *attr;
    ia->counters[DCNT_IA_SRQ_CREATE]++;
    *srq_handle = srq->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq_handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                             DAT_DTO_COOKIE cookie)
{
    SCOPED_LOCK locked = lock_adapter_of(srq_handle);
    struct srq *srq = object_find(locked, srq_handle, KIND_SRQ);
    struct dto dto = { count, segments, cookie };
    weft_op op = { .type = WEFT_RECV };
    weft_buffer buffers[MAX_SEGMENTS];
    size_t length;

    if (!srq)
        return BAD_HANDLE(SRQ);
    if (srq->receives >= srq->attr.max_recv_dtos)
        return FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_SRQ);
    DAT_RETURN status = dto_prepare(&op, buffers, &dto, srq->pz, srq->attr.max_recv_iov, &length);
    if (status || (status = status_of(weft_pool_post(srq->pool, &op, 1))))
        return status;
    srq->receives++;
    return DAT_SUCCESS;
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq_handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(srq_handle);
    const struct srq *srq = object_find(locked, srq_handle, KIND_SRQ);
    DAT_RETURN status = srq ? check_query(mask, DAT_SRQ_FIELD_ALL, param) : BAD_HANDLE(SRQ);

    if (status)
        return status;
    *param = (DAT_SRQ_PARAM){
        .ia_handle = ia_public_handle(srq->base.ia),
        .srq_state = DAT_SRQ_STATE_OPERATIONAL,
        .pz_handle = handle_of(srq->pz),
        .max_recv_dtos = srq->attr.max_recv_dtos,
        .max_recv_iov = srq->attr.max_recv_iov,
        .low_watermark = srq->attr.low_watermark,
        .available_dto_count = srq->receives,
        .outstanding_dto_count = srq->receives,
    };
    return DAT_SUCCESS;
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq_handle, DAT_COUNT max_recv_dtos)
{
    SCOPED_LOCK locked = lock_adapter_of(srq_handle);
    struct srq *srq = object_find(locked, srq_handle, KIND_SRQ);

    if (!srq)
        return BAD_HANDLE(SRQ);
    if (max_recv_dtos < 1 || max_recv_dtos > MAX_DTOS)
        return BAD_ARGUMENT(2);
    if (max_recv_dtos < srq->receives)
        return BAD_STATE(SRQ_IN_USE);
    srq->attr.max_recv_dtos = max_recv_dtos;
    return DAT_SUCCESS;
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(srq_handle);
    struct srq *srq = object_find(locked, srq_handle, KIND_SRQ);

    if (!srq)
        return BAD_HANDLE(SRQ);
    if (srq->base.users)
        return BAD_STATE(SRQ_IN_USE);
    weft_pool_close(srq->pool);
    object_swap_ref(srq->pz, NULL);
    srq->base.ia->counters[DCNT_IA_SRQ_FREE]++;
    object_free(&srq->base);
    return DAT_SUCCESS;
}
