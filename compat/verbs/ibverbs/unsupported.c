/* SPDX-License-Identifier: BSD-3-Clause */
/* The names that libibverbs must export for a program to load, and that weft0 cannot serve. */
#include "unsupported.h"

#include <stdbool.h>

/* A vendor's library registers its driver as it loads, which is no mistake of the program's. */
#define IGNORED(name) DEFINE(int, name, 0)

/* clang-format off */
#define DRIVER(number) IGNORED(verbs_register_driver_##number)
#define DRIVERS(tens) \
    DRIVER(tens##0) DRIVER(tens##1) DRIVER(tens##2) DRIVER(tens##3) DRIVER(tens##4) \
    DRIVER(tens##5) DRIVER(tens##6) DRIVER(tens##7) DRIVER(tens##8) DRIVER(tens##9)

/* Public. */
FAILS(_ibv_query_comp_cntr_caps) FAILS(ibv_attach_mcast) FAILS(ibv_copy_ah_attr_from_kern)
FAILS(ibv_copy_path_rec_from_kern) FAILS(ibv_copy_path_rec_to_kern)
FAILS(ibv_copy_qp_attr_from_kern) FAILS(ibv_dealloc_dmah) FAILS(ibv_destroy_comp_cntr)
FAILS(ibv_detach_mcast) FAILS(ibv_inc_comp_cntr) FAILS(ibv_inc_err_comp_cntr)
FAILS(ibv_qp_attach_comp_cntr) FAILS(ibv_query_ece) FAILS(ibv_read_comp_cntr)
FAILS(ibv_read_err_comp_cntr) FAILS(ibv_resolve_eth_l2_from_gid) FAILS(ibv_set_comp_cntr)
FAILS(ibv_set_ece) FAILS(ibv_set_err_comp_cntr) FAILS(ibv_unimport_dm) FAILS(ibv_unimport_mr)
FAILS(ibv_unimport_pd)
FAILS_WITH_NULL(ibv_alloc_dmah) FAILS_WITH_NULL(ibv_create_comp_cntr)
FAILS_WITH_NULL(ibv_import_device) FAILS_WITH_NULL(ibv_import_dm) FAILS_WITH_NULL(ibv_import_mr)
FAILS_WITH_NULL(ibv_import_pd) FAILS_WITH_NULL(ibv_reg_dmabuf_mr)
FAILS_WITH_MINUS_1(ibv_dm_export_dmabuf_fd) FAILS_WITH_MINUS_1(ibv_export_buf_dmabuf_fd)
FAILS_WITH_MINUS_1(ibv_rereg_mr)
IGNORED(ibv_register_driver)

/* Private: what the libraries of vendors import. */
FAILS(__ioctl_final_num_attrs) FAILS(execute_ioctl) FAILS(ibv_cmd_advise_mr) FAILS(ibv_cmd_alloc_dm)
FAILS(ibv_cmd_alloc_dmah) FAILS(ibv_cmd_alloc_mw) FAILS(ibv_cmd_alloc_pd)
FAILS(ibv_cmd_attach_mcast) FAILS(ibv_cmd_close_xrcd) FAILS(ibv_cmd_create_ah)
FAILS(ibv_cmd_create_comp_cntr) FAILS(ibv_cmd_create_counters) FAILS(ibv_cmd_create_cq)
FAILS(ibv_cmd_create_cq_ex) FAILS(ibv_cmd_create_cq_ex2) FAILS(ibv_cmd_create_flow)
FAILS(ibv_cmd_create_flow_action_esp) FAILS(ibv_cmd_create_qp) FAILS(ibv_cmd_create_qp_ex)
FAILS(ibv_cmd_create_qp_ex2) FAILS(ibv_cmd_create_rwq_ind_table) FAILS(ibv_cmd_create_srq)
FAILS(ibv_cmd_create_srq_ex) FAILS(ibv_cmd_create_wq) FAILS(ibv_cmd_dealloc_mw)
FAILS(ibv_cmd_dealloc_pd) FAILS(ibv_cmd_dereg_mr) FAILS(ibv_cmd_destroy_ah)
FAILS(ibv_cmd_destroy_comp_cntr) FAILS(ibv_cmd_destroy_counters) FAILS(ibv_cmd_destroy_cq)
FAILS(ibv_cmd_destroy_flow) FAILS(ibv_cmd_destroy_flow_action) FAILS(ibv_cmd_destroy_qp)
FAILS(ibv_cmd_destroy_rwq_ind_table) FAILS(ibv_cmd_destroy_srq) FAILS(ibv_cmd_destroy_wq)
FAILS(ibv_cmd_detach_mcast) FAILS(ibv_cmd_export_dmabuf_fd) FAILS(ibv_cmd_free_dm)
FAILS(ibv_cmd_free_dmah) FAILS(ibv_cmd_get_context) FAILS(ibv_cmd_inc_comp_cntr)
FAILS(ibv_cmd_inc_err_comp_cntr) FAILS(ibv_cmd_modify_cq) FAILS(ibv_cmd_modify_flow_action_esp)
FAILS(ibv_cmd_modify_qp) FAILS(ibv_cmd_modify_qp_ex) FAILS(ibv_cmd_modify_srq)
FAILS(ibv_cmd_modify_wq) FAILS(ibv_cmd_open_qp) FAILS(ibv_cmd_open_xrcd) FAILS(ibv_cmd_poll_cq)
FAILS(ibv_cmd_post_recv) FAILS(ibv_cmd_post_send) FAILS(ibv_cmd_post_srq_recv)
FAILS(ibv_cmd_qp_attach_comp_cntr) FAILS(ibv_cmd_query_comp_cntr_caps) FAILS(ibv_cmd_query_context)
FAILS(ibv_cmd_query_device_any) FAILS(ibv_cmd_query_mr) FAILS(ibv_cmd_query_port)
FAILS(ibv_cmd_query_port_speed) FAILS(ibv_cmd_query_qp) FAILS(ibv_cmd_query_srq)
FAILS(ibv_cmd_read_comp_cntr) FAILS(ibv_cmd_read_counters) FAILS(ibv_cmd_read_err_comp_cntr)
FAILS(ibv_cmd_reg_dm_mr) FAILS(ibv_cmd_reg_dmabuf_mr) FAILS(ibv_cmd_reg_mr) FAILS(ibv_cmd_reg_mr_ex)
FAILS(ibv_cmd_req_notify_cq) FAILS(ibv_cmd_rereg_mr) FAILS(ibv_cmd_resize_cq)
FAILS(ibv_cmd_set_comp_cntr) FAILS(ibv_cmd_set_err_comp_cntr) FAILS(ibv_dmabuf_heap_destroy)
FAILS(ibv_dmabuf_heap_free) FAILS(ibv_read_ibdev_sysfs_file) FAILS(verbs_init_cq)
FAILS(verbs_set_ops) FAILS(verbs_uninit_context)
FAILS_WITH_NULL(_verbs_init_and_alloc_context) FAILS_WITH_NULL(verbs_open_device)
FAILS_WITH_NULL(ibv_dmabuf_heap_alloc) FAILS_WITH_NULL(ibv_dmabuf_heap_cc_shared_init)
IGNORED(__verbs_log)
DRIVERS(2) DRIVERS(3) DRIVERS(4) DRIVERS(5) DRIVERS(6) DRIVERS(7) DRIVERS(8) DRIVERS(9)
EXPORT bool verbs_allow_disassociate_destroy;
