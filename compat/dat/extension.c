/* SPDX-License-Identifier: BSD-3-Clause */
/* dat_extension_op(): unpacks the variadic arguments of each IB extension, and makes the call. */
#include "counters.h"
#include "datagram.h"

/*
 * The helpers take a pointer to the va_list, the only portable way to share it between functions.
 * Arguments are read in statements, since an initializer's order of evaluation is unspecified.
 */

static DAT_RETURN post_atomic(DAT_EP_HANDLE ep, enum weft_type type, va_list *args)
{
    weft_op op = { .type = type };
    struct dto dto = { .count = 1 };

    if (type == WEFT_COMPARE_SWAP)
        op.compare = va_arg(*args, DAT_UINT64);
    op.operand = va_arg(*args, DAT_UINT64);
    dto.segments = va_arg(*args, DAT_LMR_TRIPLET *);
    dto.cookie = va_arg(*args, DAT_DTO_COOKIE);
    dto.remote = va_arg(*args, DAT_RMR_TRIPLET *);
    dto.flags = va_arg(*args, DAT_COMPLETION_FLAGS);
    return dto_post(ep, &op, &dto);
}

static DAT_RETURN post_write_with_immediate(DAT_EP_HANDLE ep, va_list *args)
{
    weft_op op = { .type = WEFT_WRITE, .flags = WEFT_IMMEDIATE };
    struct dto dto;

    dto.count = va_arg(*args, DAT_COUNT);
    dto.segments = va_arg(*args, DAT_LMR_TRIPLET *);
    dto.cookie = va_arg(*args, DAT_DTO_COOKIE);
    dto.remote = va_arg(*args, DAT_RMR_TRIPLET *);
    op.immediate = swap_immediate(va_arg(*args, DAT_UINT32));
    dto.flags = va_arg(*args, DAT_COMPLETION_FLAGS);
    return dto_post(ep, &op, &dto);
}

static DAT_RETURN post_datagram(DAT_EP_HANDLE ep, va_list *args)
{
    struct dto dto = { 0 };

    dto.count = va_arg(*args, DAT_COUNT);
    dto.segments = va_arg(*args, DAT_LMR_TRIPLET *);
    const DAT_IB_ADDR_HANDLE *to = va_arg(*args, DAT_IB_ADDR_HANDLE *);
    dto.cookie = va_arg(*args, DAT_DTO_COOKIE);
    dto.flags = va_arg(*args, DAT_COMPLETION_FLAGS);
    return datagram_send(ep, to, &dto);
}

static DAT_RETURN free_address_handle(DAT_EP_HANDLE ep, va_list *args)
{
    const DAT_IB_ADDR_HANDLE *to = va_arg(*args, DAT_IB_ADDR_HANDLE *);

    return datagram_release(ep, to ? to->ah : NULL, HOLDS_ADDRESS);
}

static DAT_RETURN query_counters(DAT_HANDLE handle, va_list *args)
{
    int which = va_arg(*args, int);
    DAT_UINT64 *values = va_arg(*args, DAT_UINT64 *);

    return counters_query(handle, which, values, va_arg(*args, int));
}

static DAT_RETURN print_counters(DAT_HANDLE handle, va_list *args)
{
    int which = va_arg(*args, int);

    return counters_print(handle, which, va_arg(*args, int));
}

static DAT_RETURN open_and_query(const char *name, va_list *args)
{
    DAT_IA_HANDLE *ia_handle = va_arg(*args, DAT_IA_HANDLE *);
    DAT_IA_ATTR_MASK ia_mask = va_arg(*args, DAT_IA_ATTR_MASK);
    DAT_IA_ATTR *ia_attr = va_arg(*args, DAT_IA_ATTR *);
    DAT_PROVIDER_ATTR_MASK provider_mask = va_arg(*args, DAT_PROVIDER_ATTR_MASK);
    DAT_PROVIDER_ATTR *provider_attr = va_arg(*args, DAT_PROVIDER_ATTR *);
    DAT_EVD_HANDLE async_evd = DAT_EVD_ASYNC_EXISTS;
    DAT_RETURN status = ia_open(adapter_find(name, DAT_THREADSAFE), 0, &async_evd, ia_handle);

    if (status)
        return status;
    status = dat_ia_query(*ia_handle, NULL, ia_mask, ia_attr, provider_mask, provider_attr);
    if (status)
        dat_ia_close(*ia_handle, DAT_CLOSE_ABRUPT_FLAG);
    return status;
}

/* For operations that do nothing in Weft: returns `status` if the handle is valid. */
static DAT_RETURN check_handle_only(DAT_HANDLE handle, enum kind kind, DAT_RETURN status)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);

    return object_find(locked, handle, kind) ? status : BAD_HANDLE_AT(1);
}

static DAT_RETURN dispatch_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list *args)
{
    switch (op) {
    case DAT_IB_FETCH_AND_ADD_OP:
        return post_atomic(handle, WEFT_FETCH_ADD, args);
    case DAT_IB_CMP_AND_SWAP_OP:
        return post_atomic(handle, WEFT_COMPARE_SWAP, args);
    case DAT_IB_RDMA_WRITE_IMMED_OP:
        return post_write_with_immediate(handle, args);
    case DAT_IB_UD_SEND_OP:
        return post_datagram(handle, args);
    case DAT_IB_UD_CM_FREE_OP:
        return datagram_release(handle, va_arg(*args, DAT_CONTEXT).as_ptr, HOLDS_CONTEXT);
    case DAT_IB_UD_AH_FREE_OP:
        return free_address_handle(handle, args);
    case DAT_IB_QUERY_COUNTERS_OP:
        return query_counters(handle, args);
    case DAT_IB_PRINT_COUNTERS_OP:
        return print_counters(handle, args);
    case DAT_IB_START_COUNTERS_OP: /* Weft's counters are always on */
    case DAT_IB_STOP_COUNTERS_OP:
        return check_handle_only(handle, KIND_IA, DAT_SUCCESS);
    case DAT_IB_OPEN_QUERY_OP:
        return open_and_query(handle, args);
    case DAT_IB_CLOSE_QUERY_OP:
        return dat_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
    default:
        return check_handle_only(handle, KIND_ANY, NOT_IMPLEMENTED);
    }
}

DAT_RETURN extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
    va_list copy;

    va_copy(copy, args);
    DAT_RETURN status = dispatch_extension_op(handle, op, &copy);
    va_end(copy);
    return status;
}
