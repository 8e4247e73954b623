/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DAT 2.0: collectives of the IB extensions. Include <dat2/dat_ib_extensions.h>.
 * They need a switch that offloads them. Weft advertises none, and gives DAT_NOT_IMPLEMENTED.
 */
#ifndef WEFT_DAT2_DAT_IB_COLLECTIVES_H
#define WEFT_DAT2_DAT_IB_COLLECTIVES_H

#include <dat2/udat.h>

/* Names of provider attributes. */
#define DAT_IB_COLL_SET_CLOCK "DAT_COLL_SET_CLOCK"
#define DAT_IB_COLL_READ_CLOCK "DAT_COLL_READ_CLOCK"
#define DAT_IB_COLL_BROADCAST "DAT_COLL_BROADCAST"
#define DAT_IB_COLL_BARRIER "DAT_COLL_BARRIER"
#define DAT_IB_COLL_SCATTER "DAT_COLL_SCATTER"
#define DAT_IB_COLL_SCATTERV "DAT_COLL_SCATTERV"
#define DAT_IB_COLL_GATHER "DAT_COLL_GATHER"
#define DAT_IB_COLL_GATHERV "DAT_COLL_GATHERV"
#define DAT_IB_COLL_ALLGATHER "DAT_COLL_ALLGATHER"
#define DAT_IB_COLL_ALLGATHERV "DAT_COLL_ALLGATHERV"
#define DAT_IB_COLL_ALLTOALL "DAT_COLL_ALLTOALL"
#define DAT_IB_COLL_ALLTOALLV "DAT_COLL_ALLTOALLV"
#define DAT_IB_COLL_REDUCE "DAT_COLL_REDUCE"
#define DAT_IB_COLL_ALLREDUCE "DAT_COLL_ALLREDUCE"
#define DAT_IB_COLL_REDUCE_SCATTER "DAT_COLL_REDUCE_SCATTER"
#define DAT_IB_COLL_SCAN "DAT_COLL_SCAN"

typedef DAT_HANDLE DAT_IB_COLLECTIVE_HANDLE;
typedef void *DAT_IB_COLLECTIVE_MEMBER;
typedef unsigned int DAT_IB_COLLECTIVE_RANK;
typedef unsigned int DAT_IB_COLLECTIVE_ID;

typedef enum dat_ib_collective_data_type {
    DAT_IB_COLLECTIVE_TYPE_INT8,
    DAT_IB_COLLECTIVE_TYPE_UINT8,
    DAT_IB_COLLECTIVE_TYPE_INT16,
    DAT_IB_COLLECTIVE_TYPE_UINT16,
    DAT_IB_COLLECTIVE_TYPE_INT32,
    DAT_IB_COLLECTIVE_TYPE_UINT32,
    DAT_IB_COLLECTIVE_TYPE_INT64,
    DAT_IB_COLLECTIVE_TYPE_UINT64,
    DAT_IB_COLLECTIVE_TYPE_FLOAT,
    DAT_IB_COLLECTIVE_TYPE_DOUBLE,
    DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE,
    DAT_IB_COLLECTIVE_TYPE_SHORT_INT,
    DAT_IB_COLLECTIVE_TYPE_2INT,
    DAT_IB_COLLECTIVE_TYPE_FLOAT_INT,
    DAT_IB_COLLECTIVE_TYPE_LONG_INT,
    DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT,
} DAT_IB_COLLECTIVE_DATA_TYPE;

typedef enum dat_ib_collective_reduce_data_op {
    DAT_IB_COLLECTIVE_REDUCE_OP_MAX,
    DAT_IB_COLLECTIVE_REDUCE_OP_MIN,
    DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
    DAT_IB_COLLECTIVE_REDUCE_OP_PROD,
    DAT_IB_COLLECTIVE_REDUCE_OP_LAND,
    DAT_IB_COLLECTIVE_REDUCE_OP_BAND,
    DAT_IB_COLLECTIVE_REDUCE_OP_LOR,
    DAT_IB_COLLECTIVE_REDUCE_OP_BOR,
    DAT_IB_COLLECTIVE_REDUCE_OP_LXOR,
    DAT_IB_COLLECTIVE_REDUCE_OP_BXOR,
    DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC,
    DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC,
} DAT_IB_COLLECTIVE_REDUCE_DATA_OP;

typedef struct dat_ib_collective_group {
    int local_size;
    int local_rank;
    int *local_ranks;
    int external_size;
    int external_rank;
    int *external_ranks;
    int *intranode_table;
    int *internode_table;
    int is_comm_world;
} DAT_IB_COLLECTIVE_GROUP;

typedef struct dat_ib_collective_event_data {
    DAT_HANDLE handle;
    DAT_CONTEXT context;
} DAT_IB_COLLECTIVE_EVENT_DATA;

#define WEFT_DAT_COLLECTIVE(OP, handle, ...)                                                       \
    dat_extension_op(handle, DAT_IB_COLLECTIVE_##OP##_OP, __VA_ARGS__)

#define dat_ib_collective_create_group(members, size, rank, id, group, evd, pz, context)           \
    WEFT_DAT_COLLECTIVE(CREATE_GROUP, evd, members, size, rank, id, group, pz, context)
#define dat_ib_collective_free_group(handle)                                                       \
    dat_extension_op(handle, DAT_IB_COLLECTIVE_FREE_GROUP_OP)
#define dat_ib_collective_create_member(...) WEFT_DAT_COLLECTIVE(CREATE_MEMBER, __VA_ARGS__)
#define dat_ib_collective_free_member(...) WEFT_DAT_COLLECTIVE(FREE_MEMBER, __VA_ARGS__)
#define dat_ib_collective_set_clock(...) WEFT_DAT_COLLECTIVE(SET_CLOCK, __VA_ARGS__)
#define dat_ib_collective_read_clock(...) WEFT_DAT_COLLECTIVE(READ_CLOCK, __VA_ARGS__)
#define dat_ib_collective_scatter(...) WEFT_DAT_COLLECTIVE(SCATTER, __VA_ARGS__)
#define dat_ib_collective_scatterv(...) WEFT_DAT_COLLECTIVE(SCATTERV, __VA_ARGS__)
#define dat_ib_collective_gather(...) WEFT_DAT_COLLECTIVE(GATHER, __VA_ARGS__)
#define dat_ib_collective_gatherv(...) WEFT_DAT_COLLECTIVE(GATHERV, __VA_ARGS__)
#define dat_ib_collective_allgather(...) WEFT_DAT_COLLECTIVE(ALLGATHER, __VA_ARGS__)
#define dat_ib_collective_allgatherv(...) WEFT_DAT_COLLECTIVE(ALLGATHERV, __VA_ARGS__)
#define dat_ib_collective_alltoall(...) WEFT_DAT_COLLECTIVE(ALLTOALL, __VA_ARGS__)
#define dat_ib_collective_alltoallv(...) WEFT_DAT_COLLECTIVE(ALLTOALLV, __VA_ARGS__)
#define dat_ib_collective_reduce(...) WEFT_DAT_COLLECTIVE(REDUCE, __VA_ARGS__)
#define dat_ib_collective_allreduce(...) WEFT_DAT_COLLECTIVE(ALLREDUCE, __VA_ARGS__)
#define dat_ib_collective_reduce_scatter(...) WEFT_DAT_COLLECTIVE(REDUCE_SCATTER, __VA_ARGS__)
#define dat_ib_collective_scan(...) WEFT_DAT_COLLECTIVE(SCAN, __VA_ARGS__)
#define dat_ib_collective_broadcast(...) WEFT_DAT_COLLECTIVE(BROADCAST, __VA_ARGS__)
#define dat_ib_collective_barrier(...) WEFT_DAT_COLLECTIVE(BARRIER, __VA_ARGS__)

#endif
