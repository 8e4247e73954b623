/* SPDX-License-Identifier: BSD-3-Clause */
/* dat_ia_query(): the attributes of an adapter and of the provider. */
#include "ia.h"

#include <stdlib.h>
#include <string.h>

#define TEXT(macro) QUOTE(macro)
#define QUOTE(value) #value

/* Programs skip a feature, or refuse to run, unless it is advertised here. */
static DAT_NAMED_ATTR features[] = {
    { "DAT_IB_PROVIDER_NAME", "weft" },    { "DAT_IB_CONNECTIVITY_MODE", "DIRECT" },
    { "DAT_IB_PORT_STATUS", "ACTIVE" },    { "DAT_IB_TRANSPORT_MTU", TEXT(DATAGRAM_MTU) },
    { "DAT_IB_RDMA_READ", "TRUE" },        { "DAT_EXTENSION_INTERFACE", "TRUE" },
    { DAT_IB_ATTR_FETCH_AND_ADD, "TRUE" }, { DAT_IB_ATTR_CMP_AND_SWAP, "TRUE" },
    { DAT_IB_ATTR_IMMED_DATA, "TRUE" },    { DAT_IB_ATTR_UD, "TRUE" },
    { DAT_IB_ATTR_COUNTERS, "TRUE" },
};

static void describe_adapter(struct ia *ia, DAT_IA_ATTR *attr)
{
    *attr = (DAT_IA_ATTR){
        .vendor_name = "Weft",
        .ia_address_ptr = (DAT_IA_ADDRESS_PTR)&ia->address,
        .max_eps = MAX_HANDLES,
        .max_dto_per_ep = MAX_DTOS,
        .max_rdma_read_per_ep_in = MAX_READS,
        .max_rdma_read_per_ep_out = MAX_READS,
        .max_evds = MAX_HANDLES,
        .max_evd_qlen = MAX_QLEN,
        .max_iov_segments_per_dto = MAX_SEGMENTS,
        .max_lmrs = MAX_HANDLES,
        .max_lmr_block_size = UINT32_MAX,
        .max_lmr_virtual_address = UINTPTR_MAX,
        .max_pzs = MAX_HANDLES,
        .max_message_size = UINT32_MAX,
        .max_rdma_size = UINT32_MAX,
        .max_rmrs = MAX_HANDLES,
        .max_rmr_target_address = UINTPTR_MAX,
        .max_srqs = MAX_HANDLES,
        .max_ep_per_srq = MAX_HANDLES,
        .max_recv_per_srq = MAX_DTOS,
        .max_iov_segments_per_rdma_read = MAX_SEGMENTS,
        .max_iov_segments_per_rdma_write = MAX_SEGMENTS,
        .max_rdma_read_in = MAX_READS * MAX_HANDLES,
        .max_rdma_read_out = MAX_READS * MAX_HANDLES,
        .max_rdma_read_per_ep_in_guaranteed = DAT_TRUE,
        .max_rdma_read_per_ep_out_guaranteed = DAT_TRUE,
        .extension_supported = DAT_EXTENSION_IB,
        .extension_version = DAT_IB_EXTENSION_VERSION,
    };
    memcpy(attr->adapter_name, ia->adapter->info.ia_name, sizeof(attr->adapter_name));
}

/* The stock libdat2 finds its registry entry by the DAPL version and thread safety given here. */
static void describe_provider(const DAT_PROVIDER_INFO *info, DAT_PROVIDER_ATTR *attr)
{
#define ANY_MIX                                                                                    \
    {                                                                                              \
        DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE                                 \
    }
    char *rest;
    unsigned long major = strtoul(weft_version(), &rest, 10);
    DAT_PROVIDER_ATTR filled = {
        .provider_name = "Weft",
        .provider_version_major = (DAT_UINT32)major,
        .provider_version_minor = (DAT_UINT32)strtoul(rest + 1, NULL, 10),
        .dapl_version_major = info->dapl_version_major,
        .dapl_version_minor = info->dapl_version_minor,
        .lmr_mem_types_supported = DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL,
        .iov_ownership_on_return = DAT_IOV_CONSUMER,
        .dat_qos_supported = DAT_QOS_BEST_EFFORT,
        .completion_flags_supported =
            DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG,
        .is_thread_safe = info->is_thread_safe,
        .max_private_data_size = MAX_PRIVATE_DATA,
        .ep_creator = DAT_PSP_CREATES_EP_IFASKED,
        .pz_support = DAT_PZ_UNIQUE,
        .optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT,
        .evd_stream_merging_supported = { ANY_MIX, ANY_MIX, ANY_MIX, ANY_MIX, ANY_MIX, ANY_MIX },
        .srq_supported = DAT_TRUE,
        .srq_ep_pz_difference_supported = DAT_TRUE,
        .srq_info_supported = 1,
        .ep_recv_info_supported = 1,
        .rmr_scope_supported = DAT_RMR_SCOPE_PZ,
        .num_provider_specific_attr = sizeof(features) / sizeof(features[0]),
        .provider_specific_attr = features,
    };
#undef ANY_MIX

    memcpy(attr, &filled, sizeof(filled)); /* a const member forbids assignment */
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia_handle, DAT_EVD_HANDLE *async_evd,
                        DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR *ia_attr,
                        DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR *provider_attr)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);

    if (!ia)
        return BAD_HANDLE(IA);
    if (ia_mask && !ia_attr)
        return BAD_ARGUMENT(4);
    if (provider_mask && !provider_attr)
        return BAD_ARGUMENT(6);
    if (async_evd)
        *async_evd = ia->async_evd;
    if (ia_mask)
        describe_adapter(ia, ia_attr);
    if (provider_mask)
        describe_provider(&ia->adapter->info, provider_attr);
    return DAT_SUCCESS;
}
