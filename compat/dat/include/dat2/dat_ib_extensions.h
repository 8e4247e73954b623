/* SPDX-License-Identifier: BSD-3-Clause */
/* DAT 2.0: the IB extensions, which are immediates, atomics, datagrams and counters. */
#ifndef WEFT_DAT2_DAT_IB_EXTENSIONS_H
#define WEFT_DAT2_DAT_IB_EXTENSIONS_H

#include <dat2/dat_ib_collectives.h>
#include <dat2/dat_ib_counters.h>
#include <dat2/udat.h>

#define DAT_IB_EXTENSION_VERSION 209

/* Names of the provider attributes that advertise each extension. */
#define DAT_IB_ATTR_COUNTERS "DAT_COUNTERS"
#define DAT_IB_ATTR_FETCH_AND_ADD "DAT_IB_FETCH_AND_ADD"
#define DAT_IB_ATTR_CMP_AND_SWAP "DAT_IB_CMP_AND_SWAP"
#define DAT_IB_ATTR_IMMED_DATA "DAT_IB_IMMED_DATA"
#define DAT_IB_ATTR_UD "DAT_IB_UD"

/* The second argument of dat_extension_op(). */
typedef enum dat_ib_op {
    DAT_IB_FETCH_AND_ADD_OP,
    DAT_IB_CMP_AND_SWAP_OP,
    DAT_IB_RDMA_WRITE_IMMED_OP,
    DAT_IB_UD_SEND_OP,
    DAT_IB_QUERY_COUNTERS_OP,
    DAT_IB_PRINT_COUNTERS_OP,
    DAT_IB_COLLECTIVE_CREATE_MEMBER_OP,
    DAT_IB_COLLECTIVE_FREE_MEMBER_OP,
    DAT_IB_COLLECTIVE_CREATE_GROUP_OP,
    DAT_IB_COLLECTIVE_FREE_GROUP_OP,
    DAT_IB_COLLECTIVE_SET_CLOCK_OP,
    DAT_IB_COLLECTIVE_READ_CLOCK_OP,
    DAT_IB_COLLECTIVE_SCATTER_OP,
    DAT_IB_COLLECTIVE_SCATTERV_OP,
    DAT_IB_COLLECTIVE_GATHER_OP,
    DAT_IB_COLLECTIVE_GATHERV_OP,
    DAT_IB_COLLECTIVE_ALLGATHER_OP,
    DAT_IB_COLLECTIVE_ALLGATHERV_OP,
    DAT_IB_COLLECTIVE_ALLTOALL_OP,
    DAT_IB_COLLECTIVE_ALLTOALLV_OP,
    DAT_IB_COLLECTIVE_REDUCE_OP,
    DAT_IB_COLLECTIVE_ALLREDUCE_OP,
    DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP,
    DAT_IB_COLLECTIVE_SCAN_OP,
    DAT_IB_COLLECTIVE_BROADCAST_OP,
    DAT_IB_COLLECTIVE_BARRIER_OP,
    DAT_IB_START_COUNTERS_OP,
    DAT_IB_STOP_COUNTERS_OP,
    DAT_IB_UD_CM_FREE_OP,
    DAT_IB_UD_AH_FREE_OP,
    DAT_IB_OPEN_QUERY_OP = DAT_OPEN_EXTENSION_BASE,
    DAT_IB_CLOSE_QUERY_OP = DAT_CLOSE_EXTENSION_BASE,
} DAT_IB_OP;

/* ---- More values for the enumerations of <dat2/udat.h> ---- */

typedef enum dat_ib_event_number {
    DAT_IB_DTO_EVENT = DAT_IB_EXTENSION_RANGE_BASE,
    DAT_IB_UD_CONNECTION_REQUEST_EVENT,
    DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
    DAT_IB_UD_CONNECTION_REJECT_EVENT,
    DAT_IB_UD_CONNECTION_ERROR_EVENT,
    DAT_IB_COLLECTIVE_EVENT,
} DAT_IB_EVENT_NUMBER;

typedef enum dat_ib_return {
    DAT_IB_ERR = DAT_EXTENSION_BASE,
    DAT_IB_COLLECTIVE_ERR,
} DAT_IB_RETURN;

typedef enum dat_ib_dtos {
    DAT_IB_DTO_RDMA_WRITE_IMMED = DAT_DTO_EXTENSION_BASE,
    DAT_IB_DTO_RECV_IMMED,
    DAT_IB_DTO_FETCH_ADD,
    DAT_IB_DTO_CMP_SWAP,
    DAT_IB_DTO_RECV_MSG_IMMED,
    DAT_IB_DTO_SEND_UD,
    DAT_IB_DTO_RECV_UD,
    DAT_IB_DTO_RECV_UD_IMMED,
    DAT_IB_DTO_COLLECTIVES,
} DAT_IB_DTOS;

typedef enum dat_ib_handle_type {
    DAT_IB_HANDLE_TYPE_EXT = DAT_HANDLE_TYPE_EXTENSION_BASE,
    DAT_IB_HANDLE_TYPE_COLLECTIVE,
} DAT_IB_HANDLE_TYPE;

typedef enum dat_ib_evd_extension_flags {
    DAT_IB_EVD_EXTENSION_FLAG = DAT_EVD_EXTENSION_BASE,
} DAT_IB_EVD_EXTENSION_FLAGS;

typedef enum dat_ib_mem_priv_flags {
    DAT_IB_MEM_PRIV_REMOTE_ATOMIC = DAT_MEM_PRIV_EXTENSION_BASE,
} DAT_IB_MEM_PRIV_FLAGS;

typedef enum dat_ib_service_type {
    DAT_IB_SERVICE_TYPE_UD = DAT_SERVICE_TYPE_EXTENSION_BASE,
} DAT_IB_SERVICE_TYPE;

/* ---- Events ---- */

typedef enum dat_ib_ext_type {
    DAT_IB_FETCH_AND_ADD,
    DAT_IB_CMP_AND_SWAP,
    DAT_IB_RDMA_WRITE_IMMED,
    DAT_IB_RDMA_WRITE_IMMED_DATA,
    DAT_IB_RECV_IMMED_DATA,
    DAT_IB_UD_CONNECT_REQUEST,
    DAT_IB_UD_REMOTE_AH,
    DAT_IB_UD_PASSIVE_REMOTE_AH,
    DAT_IB_UD_SEND,
    DAT_IB_UD_RECV,
    DAT_IB_UD_CONNECT_REJECT,
    DAT_IB_UD_CONNECT_ERROR,
    DAT_IB_COLLECTIVE_CREATE_STATUS,
    DAT_IB_COLLECTIVE_CREATE_DATA,
    DAT_IB_COLLECTIVE_CLOCK_SET_STATUS,
    DAT_IB_COLLECTIVE_SCATTER_STATUS,
    DAT_IB_COLLECTIVE_SCATTERV_STATUS,
    DAT_IB_COLLECTIVE_GATHER_STATUS,
    DAT_IB_COLLECTIVE_GATHERV_STATUS,
    DAT_IB_COLLECTIVE_ALLGATHER_STATUS,
    DAT_IB_COLLECTIVE_ALLGATHERV_STATUS,
    DAT_IB_COLLECTIVE_ALLTOALL_STATUS,
    DAT_IB_COLLECTIVE_ALLTOALLV_STATUS,
    DAT_IB_COLLECTIVE_REDUCE_STATUS,
    DAT_IB_COLLECTIVE_ALLREDUCE_STATUS,
    DAT_IB_COLLECTIVE_REDUCE_SCATTER_STATUS,
    DAT_IB_COLLECTIVE_SCAN_STATUS,
    DAT_IB_COLLECTIVE_BROADCAST_STATUS,
    DAT_IB_COLLECTIVE_BARRIER_STATUS,
} DAT_IB_EXT_TYPE;

typedef enum dat_ib_status {
    DAT_OP_SUCCESS = DAT_SUCCESS,
    DAT_IB_OP_ERR,
    DAT_IB_COLL_COMP_ERR,
} DAT_IB_STATUS;

/* Where datagrams go. `ah` is a token, and not an address handle of libibverbs. */
typedef struct dat_ib_addr_handle {
    struct ibv_ah *ah;
    DAT_UINT32 qpn;
    DAT_SOCK_ADDR6 ia_addr;
} DAT_IB_ADDR_HANDLE;

typedef struct dat_ib_immed_data {
    DAT_UINT32 data;
} DAT_IB_IMMED_DATA;

typedef struct dat_ib_extension_event_data {
    DAT_IB_EXT_TYPE type;
    DAT_IB_STATUS status;
    union {
        DAT_IB_IMMED_DATA immed;
    } val;
    union {
        DAT_IB_ADDR_HANDLE remote_ah;
        DAT_IB_COLLECTIVE_EVENT_DATA coll;
    };
    DAT_CONTEXT context;
} DAT_IB_EXTENSION_EVENT_DATA;

static inline DAT_RETURN dat_strerror_extension(DAT_IB_RETURN status, const char **text)
{
    if (DAT_GET_TYPE(status) != DAT_IB_ERR)
        return dat_strerror((DAT_RETURN)status, text, NULL);
    *text = "DAT_IB_ERR";
    return DAT_SUCCESS;
}

static inline DAT_RETURN dat_strerror_ext_status(DAT_IB_STATUS status, const char **text)
{
    if (status != DAT_OP_SUCCESS && status != DAT_IB_OP_ERR) {
        *text = "not a DAT_IB_STATUS";
        return DAT_INVALID_PARAMETER;
    }
    *text = status == DAT_IB_OP_ERR ? "DAT_IB_OP_ERR" : " ";
    return DAT_SUCCESS;
}

/* ---- Calls. The casts give the variadic arguments the types that the provider reads ---- */

/* Atomics act on 8 aligned bytes, in host byte order. The old value goes to `local`. */
#define dat_ib_post_fetch_and_add(ep, addend, local, cookie, remote, flags)                        \
    dat_extension_op(ep, DAT_IB_FETCH_AND_ADD_OP, (DAT_UINT64)(addend),                            \
                     (DAT_LMR_TRIPLET *)(local), cookie, (DAT_RMR_TRIPLET *)(remote),              \
                     (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_cmp_and_swap(ep, expected, desired, local, cookie, remote, flags)              \
    dat_extension_op(ep, DAT_IB_CMP_AND_SWAP_OP, (DAT_UINT64)(expected), (DAT_UINT64)(desired),    \
                     (DAT_LMR_TRIPLET *)(local), cookie, (DAT_RMR_TRIPLET *)(remote),              \
                     (DAT_COMPLETION_FLAGS)(flags))

/* A write that also consumes one of the peer's receives, whose event carries `immediate`. */
#define dat_ib_post_rdma_write_immed(ep, count, segments, cookie, remote, immediate, flags)        \
    dat_extension_op(ep, DAT_IB_RDMA_WRITE_IMMED_OP, (DAT_COUNT)(count),                           \
                     (DAT_LMR_TRIPLET *)(segments), cookie, (DAT_RMR_TRIPLET *)(remote),           \
                     (DAT_UINT32)(immediate), (DAT_COMPLETION_FLAGS)(flags))

/* A datagram lands at offset 40 of its receive, and the received length includes those 40 bytes. */
#define dat_ib_post_send_ud(ep, count, segments, to, cookie, flags)                                \
    dat_extension_op(ep, DAT_IB_UD_SEND_OP, (DAT_COUNT)(count), (DAT_LMR_TRIPLET *)(segments),     \
                     (DAT_IB_ADDR_HANDLE *)(to), cookie, (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_recv_ud dat_ep_post_recv

/* Free a connection event's `context`, which owns its private data, and its `remote_ah`. */
#define dat_ib_ud_cm_free(ep, context) dat_extension_op(ep, DAT_IB_UD_CM_FREE_OP, context)
#define dat_ib_ud_ah_free(ep, to)                                                                  \
    dat_extension_op(ep, DAT_IB_UD_AH_FREE_OP, (DAT_IB_ADDR_HANDLE *)(to))

/* `handle` is an adapter, an endpoint or a dispatcher. */
#define dat_ib_query_counters(handle, counter, values, reset)                                      \
    dat_extension_op(handle, DAT_IB_QUERY_COUNTERS_OP, (int)(counter), (DAT_UINT64 *)(values),     \
                     (int)(reset))
#define dat_ib_print_counters(handle, counter, reset)                                              \
    dat_extension_op(handle, DAT_IB_PRINT_COUNTERS_OP, (int)(counter), (int)(reset))
#define dat_ib_start_counter(ia, type)                                                             \
    dat_extension_op(ia, DAT_IB_START_COUNTERS_OP, (DAT_IA_COUNTER_TYPE)(type))
#define dat_ib_stop_counter(ia, type)                                                              \
    dat_extension_op(ia, DAT_IB_STOP_COUNTERS_OP, (DAT_IA_COUNTER_TYPE)(type))

/* dat_ia_open() and dat_ia_query() in one call, and the matching close. */
#define dat_ib_open_query(name, ia, ia_mask, ia_attr, provider_mask, provider_attr)                \
    dat_extension_op(NULL, DAT_IB_OPEN_QUERY_OP, (const char *)(name), (DAT_HANDLE *)(ia),         \
                     (DAT_IA_ATTR_MASK)(ia_mask), (DAT_IA_ATTR *)(ia_attr),                        \
                     (DAT_PROVIDER_ATTR_MASK)(provider_mask),                                      \
                     (DAT_PROVIDER_ATTR *)(provider_attr))
#define dat_ib_close_query(ia) dat_extension_op(ia, DAT_IB_CLOSE_QUERY_OP)

/* Older names. */
#define DAT_ATTR_COUNTERS DAT_IB_ATTR_COUNTERS
#define dat_query_counters dat_ib_query_counters
#define dat_print_counters dat_ib_print_counters
#define DAT_QUERY_COUNTERS_OP DAT_IB_QUERY_COUNTERS_OP
#define DAT_PRINT_COUNTERS_OP DAT_IB_PRINT_COUNTERS_OP

#endif
