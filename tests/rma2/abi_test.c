/* SPDX-License-Identifier: BSD-3-Clause */
/* The binary interface that programs built against the original rely on, on 64-bit Linux. */
#include "harness.h"

#include <dlfcn.h>
#include <rma2.h>

static void enumerators_have_their_values(void)
{
    assert_int_equal(RMA2_SUCCESS, 0);
    assert_int_equal(RMA2_ERR_ERROR, -1);
    assert_int_equal(RMA2_ERR_INV_HANDLE, -2);
    assert_int_equal(RMA2_ERR_INV_PORT, -3);
    assert_int_equal(RMA2_ERR_INV_VALUE, -4);
    assert_int_equal(RMA2_ERR_NO_ROUTE, -5);
    assert_int_equal(RMA2_ERR_PORTS_USED, -6);
    assert_int_equal(RMA2_ERR_NO_MEM, -7);
    assert_int_equal(RMA2_NO_NOTI, -9);
    assert_int_equal(RMA2_ERR_POLL_EXCEEDED, -10);
    assert_int_equal(RMA2_ERR_WRONG_ARG, -11);
    assert_int_equal(RMA2_ERR_NOT_YET, -12);
    assert_int_equal(RMA2_ERR_NO_DESC_MEM, -13);
    assert_int_equal(RMA2_ERR_NO_MATCH, -15);
    assert_int_equal(RMA2_ERR_WRONG_CMD, -16);
    assert_int_equal(RMA2_ERR_NO_DEVICE, -17);
    assert_int_equal(RMA2_ERR_NO_CONNECT, -18);
    assert_int_equal(RMA2_ERR_INVALID_VERSION, -22);
    assert_int_equal(RMA2_ERR_IOCTL, -23);
    assert_int_equal(RMA2_ERR_MMAP, -24);
    assert_int_equal(RMA2_ERR_FD, -25);
    assert_int_equal(RMA2_ERR_MAP, -26);
    assert_int_equal(RMA2_ERR_DOUBLE_MAP, 27);
    assert_int_equal(RMA2_ERR_NO_TABLE, 28);
    assert_int_equal(RMA2_ERR_NOT_FREE, 29);
    assert_int_equal(RMA2_ERR_PART, 30);
    assert_int_equal(RMA2_ERR_ATU, 31);
    assert_int_equal(RMA2_ERR_MLOCKLIMIT, 32);
    assert_int_equal(RMA2_REQUESTER_NOTIFICATION, 1);
    assert_int_equal(RMA2_RESPONDER_NOTIFICATION, 2);
    assert_int_equal(RMA2_COMPLETER_NOTIFICATION, 4);
    assert_int_equal(RMA2_REQCOMPL_NOTIFICATION, 5);
    assert_int_equal(RMA2_RESPCOMPL_NOTIFICATION, 6);
    assert_int_equal(RMA2_ALL_NOTIFICATIONS, 7);
    assert_int_equal(RMA2_NO_NOTIFICATION, 0);
    assert_int_equal(RMA2_CONN_DEFAULT, 16);
    assert_int_equal(RMA2_CONN_TC0, 0);
    assert_int_equal(RMA2_CONN_TC1, 1);
    assert_int_equal(RMA2_CONN_TC2, 2);
    assert_int_equal(RMA2_CONN_TC3, 3);
    assert_int_equal(RMA2_CONN_RRA, 4);
    assert_int_equal(RMA2_CONN_IRQ, 8);
    assert_int_equal(RMA2_CONN_TE, 16);
    assert_int_equal(RMA2_CONN_PHYSICAL, 0);
    assert_int_equal(RMA2_BT_PUT, 2);
    assert_int_equal(RMA2_QW_PUT, 3);
    assert_int_equal(RMA2_NOTIFICATION_PUT, 5);
    assert_int_equal(RMA2_IMMEDIATE_PUT, 6);
    assert_int_equal(RMA2_BT_GET, 0);
    assert_int_equal(RMA2_QW_GET, 1);
    assert_int_equal(RMA2_GET_BT_RSP, 10);
    assert_int_equal(RMA2_GET_QW_RSP, 11);
    assert_int_equal(RMA2_LOCK_REQ, 12);
    assert_int_equal(RMA2_LOCK_RSP, 13);
    assert_int_equal(RMA2_PUTS, 7);
    assert_int_equal(RMA2_GETS, 14);
    assert_int_equal(RMA2_ANY, 15);
    assert_int_equal(RMA2_CMD_DEFAULT, 0);
    assert_int_equal(RMA2_CMD_MC, 1);
    assert_int_equal(RMA2_CMD_NTR, 2);
    assert_int_equal(RMA2_CMD_ERA, 4);
    assert_int_equal(RMA2_CMD_EWA, 8);
    assert_int_equal(RMA2_NOTI_RRA, 1);
    assert_int_equal(RMA2_NOTI_IRQ, 2);
    assert_int_equal(RMA2_NOTI_TE, 4);
    assert_int_equal(RMA2_NOTI_EWA, 8);
    assert_int_equal(RMA2_NOTI_NTR, 16);
    assert_int_equal(RMA2_NOTI_ERA, 32);
    assert_int_equal(RMA2_ERROR_REQ, 1);
    assert_int_equal(RMA2_ERROR_RESP, 2);
    assert_int_equal(RMA2_ERROR_CMPL, 4);
    assert_int_equal(RMA2_REPLAY_MANUAL, 0);
    assert_int_equal(RMA2_REPLAY_POST, 1);
    assert_int_equal(RMA2_REPLAY_NOTI, 2);
    assert_int_equal(RMA2_REPLAY_CLOSE, 4);
    assert_int_equal(RMA2_REPLAY_ALL, 7);
}

static void exported_constants_have_their_values(void)
{
    assert_int_equal(RMA2_CLASS_ANY, 255);
    assert_int_equal(RMA2_NODEID_ANY, 65535);
    assert_int_equal(RMA2_VPID_ANY, 65535);
    assert_int_equal(RMA2_LOCK_ANY, 4294967295);
    assert_int_equal(RMA2_ANY_NLA, UINT64_MAX);
    assert_int_equal(RMA2_DEFAULT_FLAG, 0);
    assert_int_equal(RMA2_BLOCK_FLAG, 1);
    assert_int_equal(RMA2_MATCH_LAST_NLA_FLAG, 2);
}

static void types_have_their_layouts(void)
{
    assert_int_equal(sizeof(RMA2_ERROR), 4);
    assert_int_equal(sizeof(RMA2_Nodeid), 2);
    assert_int_equal(sizeof(RMA2_VPID), 2);
    assert_int_equal(sizeof(RMA2_NLA), 8);
    assert_int_equal(sizeof(RMA2_Class), 1);
    assert_int_equal(sizeof(RMA2_Notification), 16);
    assert_int_equal(sizeof(RMA2_Region), 80);
    assert_int_equal(sizeof(RMA2_Descriptor), 64);
    assert_int_equal(_Alignof(RMA2_Notification), 1);
    assert_int_equal(offsetof(RMA2_Notification, word0.value), 0);
    assert_int_equal(offsetof(RMA2_Notification, word1.value), 8);
    assert_int_equal(offsetof(RMA2_Region, list), 0);
    assert_int_equal(offsetof(RMA2_Region, start), 16);
    assert_int_equal(offsetof(RMA2_Region, nla), 24);
    assert_int_equal(offsetof(RMA2_Region, count), 32);
    assert_int_equal(offsetof(RMA2_Region, offset), 36);
    assert_int_equal(offsetof(RMA2_Region, end), 40);
    assert_int_equal(offsetof(RMA2_Region, size), 48);
    assert_int_equal(offsetof(RMA2_Region, refcount), 56);
    assert_int_equal(offsetof(RMA2_Region, endpoint), 64);
    assert_int_equal(offsetof(RMA2_Region, parent), 72);
    assert_int_equal(offsetof(RMA2_Descriptor, list), 0);
    assert_int_equal(offsetof(RMA2_Descriptor, handle), 16);
    assert_int_equal(offsetof(RMA2_Descriptor, reserved0), 24);
    assert_int_equal(offsetof(RMA2_Descriptor, value), 32);
    assert_int_equal(offsetof(RMA2_Descriptor, reserved1), 56);
}

static void the_public_functions_are_exported(void)
{
    static const char *const names[] = {
        "rma2_close",
        "rma2_connect",
        "rma2_desc_alloc",
        "rma2_desc_free",
        "rma2_desc_query_free",
        "rma2_desc_set_immediate_put",
        "rma2_desc_set_lock",
        "rma2_desc_set_noti_put",
        "rma2_desc_set_put_get",
        "rma2_disconnect",
        "rma2_get_nla",
        "rma2_get_node_num",
        "rma2_get_nodeid",
        "rma2_get_page_count",
        "rma2_get_proc_num",
        "rma2_get_queue_segment_size",
        "rma2_get_queue_size",
        "rma2_get_region_contained",
        "rma2_get_region_equal",
        "rma2_get_region_overlap",
        "rma2_get_replay_buffer_mode",
        "rma2_get_size",
        "rma2_get_va",
        "rma2_get_vpid",
        "rma2_handle_get_node",
        "rma2_handle_get_vpid",
        "rma2_noti_dump",
        "rma2_noti_dup",
        "rma2_noti_fdump",
        "rma2_noti_free",
        "rma2_noti_get_block",
        "rma2_noti_get_cmd",
        "rma2_noti_get_error",
        "rma2_noti_get_local_address",
        "rma2_noti_get_lock_number",
        "rma2_noti_get_lock_result",
        "rma2_noti_get_lock_value",
        "rma2_noti_get_mode",
        "rma2_noti_get_notification_type",
        "rma2_noti_get_notiput_class",
        "rma2_noti_get_notiput_payload",
        "rma2_noti_get_remote_nodeid",
        "rma2_noti_get_remote_vpid",
        "rma2_noti_get_size",
        "rma2_noti_get_total_size",
        "rma2_noti_lock_match",
        "rma2_noti_lock_match_block",
        "rma2_noti_match",
        "rma2_noti_match_block",
        "rma2_noti_noti_match",
        "rma2_noti_noti_match_block",
        "rma2_noti_probe",
        "rma2_noti_sdump",
        "rma2_open",
        "rma2_perror",
        "rma2_post_descriptor",
        "rma2_post_get_bt",
        "rma2_post_get_bt_direct",
        "rma2_post_get_qw",
        "rma2_post_get_qw_direct",
        "rma2_post_immediate_put",
        "rma2_post_lock",
        "rma2_post_notification",
        "rma2_post_put_bt",
        "rma2_post_put_bt_direct",
        "rma2_post_put_qw",
        "rma2_post_put_qw_direct",
        "rma2_register",
        "rma2_register_cached",
        "rma2_register_nomalloc",
        "rma2_replay_buffer_drain",
        "rma2_serror",
        "rma2_set_queue_segment_size",
        "rma2_set_queue_size",
        "rma2_set_replay_mode",
        "rma2_unregister",
        "rma2_unregister_cached",
        "rma2_unregister_nofree",
    };
    void *library = dlopen("librma2.so.2", RTLD_NOW | RTLD_NOLOAD);

    assert_non_null(library);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!dlsym(library, names[i]))
            fail_at(HERE, "%s is not exported", names[i]);
    }
    assert_null(dlsym(library, "region_acquire"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(enumerators_have_their_values),
        ISOLATED_TEST(exported_constants_have_their_values),
        ISOLATED_TEST(types_have_their_layouts),
        ISOLATED_TEST(the_public_functions_are_exported),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
