/* SPDX-License-Identifier: BSD-3-Clause */
/* DAT 2.0: a provider's table of functions, to which the first word of each handle points. */
#ifndef WEFT_DAT2_UDAT_REDIRECTION_H
#define WEFT_DAT2_UDAT_REDIRECTION_H

#include <dat2/udat.h>
#include <stdarg.h>

typedef struct dat_provider DAT_PROVIDER;

/*
 * X(NAME, name) stands for the slot name_func, whose type DAT_NAME_FUNC points to a function like
 * dat_name(). The order is that of the table.
 */
/* clang-format off */
#define WEFT_DAT_SLOTS(X) \
    X(IA_QUERY, ia_query) X(IA_CLOSE, ia_close) X(SET_CONSUMER_CONTEXT, set_consumer_context) \
    X(GET_CONSUMER_CONTEXT, get_consumer_context) X(GET_HANDLE_TYPE, get_handle_type) \
    X(CNO_CREATE, cno_create) X(CNO_MODIFY_AGENT, cno_modify_agent) X(CNO_QUERY, cno_query) \
    X(CNO_FREE, cno_free) X(CNO_WAIT, cno_wait) X(CR_QUERY, cr_query) X(CR_ACCEPT, cr_accept) \
    X(CR_REJECT, cr_reject) X(CR_HANDOFF, cr_handoff) X(EVD_CREATE, evd_create) \
    X(EVD_QUERY, evd_query) X(EVD_MODIFY_CNO, evd_modify_cno) X(EVD_ENABLE, evd_enable) \
    X(EVD_DISABLE, evd_disable) X(EVD_WAIT, evd_wait) X(EVD_RESIZE, evd_resize) \
    X(EVD_POST_SE, evd_post_se) X(EVD_DEQUEUE, evd_dequeue) X(EVD_FREE, evd_free) \
    X(EP_CREATE, ep_create) X(EP_QUERY, ep_query) X(EP_MODIFY, ep_modify) \
    X(EP_CONNECT, ep_connect) X(EP_DUP_CONNECT, ep_dup_connect) X(EP_DISCONNECT, ep_disconnect) \
    X(EP_POST_SEND, ep_post_send) X(EP_POST_RECV, ep_post_recv) \
    X(EP_POST_RDMA_READ, ep_post_rdma_read) X(EP_POST_RDMA_WRITE, ep_post_rdma_write) \
    X(EP_GET_STATUS, ep_get_status) X(EP_FREE, ep_free) X(LMR_CREATE, lmr_create) \
    X(LMR_QUERY, lmr_query) X(LMR_FREE, lmr_free) X(RMR_CREATE, rmr_create) \
    X(RMR_QUERY, rmr_query) X(RMR_BIND, rmr_bind) X(RMR_FREE, rmr_free) \
    X(PSP_CREATE, psp_create) X(PSP_QUERY, psp_query) X(PSP_FREE, psp_free) \
    X(RSP_CREATE, rsp_create) X(RSP_QUERY, rsp_query) X(RSP_FREE, rsp_free) \
    X(PZ_CREATE, pz_create) X(PZ_QUERY, pz_query) X(PZ_FREE, pz_free) \
    X(PSP_CREATE_ANY, psp_create_any) X(EP_RESET, ep_reset) \
    X(EVD_SET_UNWAITABLE, evd_set_unwaitable) X(EVD_CLEAR_UNWAITABLE, evd_clear_unwaitable) \
    X(LMR_SYNC_RDMA_READ, lmr_sync_rdma_read) X(LMR_SYNC_RDMA_WRITE, lmr_sync_rdma_write) \
    X(EP_CREATE_WITH_SRQ, ep_create_with_srq) X(EP_RECV_QUERY, ep_recv_query) \
    X(EP_SET_WATERMARK, ep_set_watermark) X(SRQ_CREATE, srq_create) X(SRQ_FREE, srq_free) \
    X(SRQ_POST_RECV, srq_post_recv) X(SRQ_QUERY, srq_query) X(SRQ_RESIZE, srq_resize) \
    X(SRQ_SET_LW, srq_set_lw) X(CSP_CREATE, csp_create) X(CSP_QUERY, csp_query) \
    X(CSP_FREE, csp_free) X(EP_COMMON_CONNECT, ep_common_connect) \
    X(RMR_CREATE_FOR_EP, rmr_create_for_ep) \
    X(EP_POST_SEND_WITH_INVALIDATE, ep_post_send_with_invalidate) \
    X(EP_POST_RDMA_READ_TO_RMR, ep_post_rdma_read_to_rmr) X(CNO_FD_CREATE, cno_fd_create) \
    X(CNO_TRIGGER, cno_trigger)
/* clang-format on */

#define WEFT_DAT_SLOT_TYPE(NAME, name) typedef __typeof__(dat_##name) *DAT_##NAME##_FUNC;
#define WEFT_DAT_SLOT(NAME, name) DAT_##NAME##_FUNC name##_func;

WEFT_DAT_SLOTS(WEFT_DAT_SLOT_TYPE)
WEFT_DAT_SLOT_TYPE(IA_OPENV, ia_openv)
typedef DAT_RETURN (*DAT_IA_OPEN_FUNC)(DAT_NAME_PTR name, DAT_COUNT async_qlen,
                                       DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia_handle);
typedef DAT_RETURN (*DAT_IA_HA_RELATED_FUNC)(DAT_IA_HANDLE ia_handle, DAT_NAME_PTR name,
                                             DAT_BOOLEAN *related);
typedef DAT_RETURN (*DAT_HANDLE_EXTENDEDOP_FUNC)(DAT_HANDLE handle, DAT_EXTENDED_OP op,
                                                 va_list args);

struct dat_provider {
    const char *device_name;
    DAT_PVOID extension; /* the provider's own */
    DAT_IA_OPEN_FUNC ia_open_func;
    WEFT_DAT_SLOTS(WEFT_DAT_SLOT)
    DAT_IA_HA_RELATED_FUNC ia_ha_related_func;
    DAT_HANDLE_EXTENDEDOP_FUNC handle_extendedop_func;
};

#undef WEFT_DAT_SLOT_TYPE
#undef WEFT_DAT_SLOT

#ifndef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(handle) (*(DAT_PROVIDER **)(handle))
#endif

/* Each macro below is the call of the same name, made through the table of its first argument. */
#define WEFT_DAT_FIRST(handle, ...) handle
#define WEFT_DAT_VIA(name, ...)                                                                    \
    DAT_HANDLE_TO_PROVIDER(WEFT_DAT_FIRST(__VA_ARGS__, 0))->name##_func(__VA_ARGS__)

#define DAT_CNO_CREATE(...) WEFT_DAT_VIA(cno_create, __VA_ARGS__)
#define DAT_CNO_FD_CREATE(...) WEFT_DAT_VIA(cno_fd_create, __VA_ARGS__)
#define DAT_CNO_FREE(...) WEFT_DAT_VIA(cno_free, __VA_ARGS__)
#define DAT_CNO_MODIFY_AGENT(...) WEFT_DAT_VIA(cno_modify_agent, __VA_ARGS__)
#define DAT_CNO_QUERY(...) WEFT_DAT_VIA(cno_query, __VA_ARGS__)
#define DAT_CNO_TRIGGER(...) WEFT_DAT_VIA(cno_trigger, __VA_ARGS__)
#define DAT_CNO_WAIT(...) WEFT_DAT_VIA(cno_wait, __VA_ARGS__)
#define DAT_CR_ACCEPT(...) WEFT_DAT_VIA(cr_accept, __VA_ARGS__)
#define DAT_CR_HANDOFF(...) WEFT_DAT_VIA(cr_handoff, __VA_ARGS__)
#define DAT_CR_QUERY(...) WEFT_DAT_VIA(cr_query, __VA_ARGS__)
#define DAT_CR_REJECT(...) WEFT_DAT_VIA(cr_reject, __VA_ARGS__)
#define DAT_CSP_CREATE(...) WEFT_DAT_VIA(csp_create, __VA_ARGS__)
#define DAT_CSP_FREE(...) WEFT_DAT_VIA(csp_free, __VA_ARGS__)
#define DAT_CSP_QUERY(...) WEFT_DAT_VIA(csp_query, __VA_ARGS__)
#define DAT_EP_COMMON_CONNECT(...) WEFT_DAT_VIA(ep_common_connect, __VA_ARGS__)
#define DAT_EP_CONNECT(...) WEFT_DAT_VIA(ep_connect, __VA_ARGS__)
#define DAT_EP_CREATE(...) WEFT_DAT_VIA(ep_create, __VA_ARGS__)
#define DAT_EP_CREATE_WITH_SRQ(...) WEFT_DAT_VIA(ep_create_with_srq, __VA_ARGS__)
#define DAT_EP_DISCONNECT(...) WEFT_DAT_VIA(ep_disconnect, __VA_ARGS__)
#define DAT_EP_DUP_CONNECT(...) WEFT_DAT_VIA(ep_dup_connect, __VA_ARGS__)
#define DAT_EP_FREE(...) WEFT_DAT_VIA(ep_free, __VA_ARGS__)
#define DAT_EP_GET_STATUS(...) WEFT_DAT_VIA(ep_get_status, __VA_ARGS__)
#define DAT_EP_MODIFY(...) WEFT_DAT_VIA(ep_modify, __VA_ARGS__)
#define DAT_EP_POST_RDMA_READ(...) WEFT_DAT_VIA(ep_post_rdma_read, __VA_ARGS__)
#define DAT_EP_POST_RDMA_READ_TO_RMR(...) WEFT_DAT_VIA(ep_post_rdma_read_to_rmr, __VA_ARGS__)
#define DAT_EP_POST_RDMA_WRITE(...) WEFT_DAT_VIA(ep_post_rdma_write, __VA_ARGS__)
#define DAT_EP_POST_RECV(...) WEFT_DAT_VIA(ep_post_recv, __VA_ARGS__)
#define DAT_EP_POST_SEND(...) WEFT_DAT_VIA(ep_post_send, __VA_ARGS__)
#define DAT_EP_POST_SEND_WITH_INVALIDATE(...)                                                      \
    WEFT_DAT_VIA(ep_post_send_with_invalidate, __VA_ARGS__)
#define DAT_EP_QUERY(...) WEFT_DAT_VIA(ep_query, __VA_ARGS__)
#define DAT_EP_RECV_QUERY(...) WEFT_DAT_VIA(ep_recv_query, __VA_ARGS__)
#define DAT_EP_RESET(...) WEFT_DAT_VIA(ep_reset, __VA_ARGS__)
#define DAT_EP_SET_WATERMARK(...) WEFT_DAT_VIA(ep_set_watermark, __VA_ARGS__)
#define DAT_EVD_CLEAR_UNWAITABLE(...) WEFT_DAT_VIA(evd_clear_unwaitable, __VA_ARGS__)
#define DAT_EVD_CREATE(...) WEFT_DAT_VIA(evd_create, __VA_ARGS__)
#define DAT_EVD_DEQUEUE(...) WEFT_DAT_VIA(evd_dequeue, __VA_ARGS__)
#define DAT_EVD_DISABLE(...) WEFT_DAT_VIA(evd_disable, __VA_ARGS__)
#define DAT_EVD_ENABLE(...) WEFT_DAT_VIA(evd_enable, __VA_ARGS__)
#define DAT_EVD_FREE(...) WEFT_DAT_VIA(evd_free, __VA_ARGS__)
#define DAT_EVD_MODIFY_CNO(...) WEFT_DAT_VIA(evd_modify_cno, __VA_ARGS__)
#define DAT_EVD_POST_SE(...) WEFT_DAT_VIA(evd_post_se, __VA_ARGS__)
#define DAT_EVD_QUERY(...) WEFT_DAT_VIA(evd_query, __VA_ARGS__)
#define DAT_EVD_RESIZE(...) WEFT_DAT_VIA(evd_resize, __VA_ARGS__)
#define DAT_EVD_SET_UNWAITABLE(...) WEFT_DAT_VIA(evd_set_unwaitable, __VA_ARGS__)
#define DAT_EVD_WAIT(...) WEFT_DAT_VIA(evd_wait, __VA_ARGS__)
#define DAT_GET_CONSUMER_CONTEXT(...) WEFT_DAT_VIA(get_consumer_context, __VA_ARGS__)
#define DAT_GET_HANDLE_TYPE(...) WEFT_DAT_VIA(get_handle_type, __VA_ARGS__)
#define DAT_HANDLE_EXTENDEDOP(...) WEFT_DAT_VIA(handle_extendedop, __VA_ARGS__)
#define DAT_IA_HA_RELATED(...) WEFT_DAT_VIA(ia_ha_related, __VA_ARGS__)
#define DAT_IA_QUERY(...) WEFT_DAT_VIA(ia_query, __VA_ARGS__)
#define DAT_LMR_CREATE(...) WEFT_DAT_VIA(lmr_create, __VA_ARGS__)
#define DAT_LMR_FREE(...) WEFT_DAT_VIA(lmr_free, __VA_ARGS__)
#define DAT_LMR_QUERY(...) WEFT_DAT_VIA(lmr_query, __VA_ARGS__)
#define DAT_LMR_SYNC_RDMA_READ(...) WEFT_DAT_VIA(lmr_sync_rdma_read, __VA_ARGS__)
#define DAT_LMR_SYNC_RDMA_WRITE(...) WEFT_DAT_VIA(lmr_sync_rdma_write, __VA_ARGS__)
#define DAT_PSP_CREATE(...) WEFT_DAT_VIA(psp_create, __VA_ARGS__)
#define DAT_PSP_CREATE_ANY(...) WEFT_DAT_VIA(psp_create_any, __VA_ARGS__)
#define DAT_PSP_FREE(...) WEFT_DAT_VIA(psp_free, __VA_ARGS__)
#define DAT_PSP_QUERY(...) WEFT_DAT_VIA(psp_query, __VA_ARGS__)
#define DAT_PZ_CREATE(...) WEFT_DAT_VIA(pz_create, __VA_ARGS__)
#define DAT_PZ_FREE(...) WEFT_DAT_VIA(pz_free, __VA_ARGS__)
#define DAT_PZ_QUERY(...) WEFT_DAT_VIA(pz_query, __VA_ARGS__)
#define DAT_RMR_BIND(...) WEFT_DAT_VIA(rmr_bind, __VA_ARGS__)
#define DAT_RMR_CREATE(...) WEFT_DAT_VIA(rmr_create, __VA_ARGS__)
#define DAT_RMR_CREATE_FOR_EP(...) WEFT_DAT_VIA(rmr_create_for_ep, __VA_ARGS__)
#define DAT_RMR_FREE(...) WEFT_DAT_VIA(rmr_free, __VA_ARGS__)
#define DAT_RMR_QUERY(...) WEFT_DAT_VIA(rmr_query, __VA_ARGS__)
#define DAT_RSP_CREATE(...) WEFT_DAT_VIA(rsp_create, __VA_ARGS__)
#define DAT_RSP_FREE(...) WEFT_DAT_VIA(rsp_free, __VA_ARGS__)
#define DAT_RSP_QUERY(...) WEFT_DAT_VIA(rsp_query, __VA_ARGS__)
#define DAT_SET_CONSUMER_CONTEXT(...) WEFT_DAT_VIA(set_consumer_context, __VA_ARGS__)
#define DAT_SRQ_CREATE(...) WEFT_DAT_VIA(srq_create, __VA_ARGS__)
#define DAT_SRQ_FREE(...) WEFT_DAT_VIA(srq_free, __VA_ARGS__)
#define DAT_SRQ_POST_RECV(...) WEFT_DAT_VIA(srq_post_recv, __VA_ARGS__)
#define DAT_SRQ_QUERY(...) WEFT_DAT_VIA(srq_query, __VA_ARGS__)
#define DAT_SRQ_RESIZE(...) WEFT_DAT_VIA(srq_resize, __VA_ARGS__)
#define DAT_SRQ_SET_LW(...) WEFT_DAT_VIA(srq_set_lw, __VA_ARGS__)

#endif
