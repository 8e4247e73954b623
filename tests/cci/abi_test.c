/* SPDX-License-Identifier: BSD-3-Clause */
/* The binary interface that programs built against the original rely on, on 64-bit Linux. */
#include "harness.h"

#include <cci.h>
#include <dlfcn.h>

#define AT(type, field, offset) assert_int_equal(offsetof(type, field), offset)

static void objects_have_their_layouts(void)
{
    assert_int_equal(sizeof(cci_device_t), 72);
    AT(cci_device_t, name, 0);
    AT(cci_device_t, transport, 8);
    AT(cci_device_t, up, 16);
    AT(cci_device_t, info, 24);
    AT(cci_device_t, conf_argv, 32);
    AT(cci_device_t, max_send_size, 40);
    AT(cci_device_t, rate, 48);
    AT(cci_device_t, pci.domain, 56);
    AT(cci_device_t, pci.bus, 60);
    AT(cci_device_t, pci.dev, 64);
    AT(cci_device_t, pci.func, 68);

    assert_int_equal(sizeof(cci_endpoint_t), 8);
    assert_int_equal(sizeof(cci_rma_handle_t), 32);
    assert_int_equal(sizeof(cci_connection_t), 32);
    AT(cci_connection_t, max_send_size, 0);
    AT(cci_connection_t, endpoint, 8);
    AT(cci_connection_t, attribute, 16);
    AT(cci_connection_t, context, 24);

    assert_int_equal(sizeof(cci_alignment_t), 24);
    AT(cci_alignment_t, rma_write_local_addr, 0);
    AT(cci_alignment_t, rma_write_remote_addr, 4);
    AT(cci_alignment_t, rma_write_length, 8);
    AT(cci_alignment_t, rma_read_local_addr, 12);
    AT(cci_alignment_t, rma_read_remote_addr, 16);
    AT(cci_alignment_t, rma_read_length, 20);
}

static void events_have_their_layouts(void)
{
    assert_int_equal(sizeof(cci_event_t), 24);
    AT(cci_event_t, send.status, 4);
    AT(cci_event_t, send.connection, 8);
    AT(cci_event_t, send.context, 16);
    AT(cci_event_t, recv.len, 4);
    AT(cci_event_t, recv.ptr, 8);
    AT(cci_event_t, recv.connection, 16);
    AT(cci_event_t, connect.status, 4);
    AT(cci_event_t, connect.context, 8);
    AT(cci_event_t, connect.connection, 16);
    AT(cci_event_t, accept.status, 4);
    AT(cci_event_t, accept.context, 8);
    AT(cci_event_t, accept.connection, 16);
    AT(cci_event_t, request.data_len, 4);
    AT(cci_event_t, request.data_ptr, 8);
    AT(cci_event_t, request.attribute, 16);
    AT(cci_event_t, keepalive.connection, 8);
    AT(cci_event_t, dev_failed.endpoint, 8);
}

#define assert_counts_up(...) check_counts_up((int[]){ __VA_ARGS__, -1 })

static void check_counts_up(const int *values)
{
    for (int i = 0; values[i] >= 0; i++)
        assert_int_equal(values[i], i);
}

static void constants_have_their_values(void)
{
    assert_counts_up(CCI_SUCCESS, CCI_ERROR, CCI_ERR_DISCONNECTED, CCI_ERR_RNR, CCI_ERR_DEVICE_DEAD,
                     CCI_ERR_RMA_HANDLE, CCI_ERR_RMA_OP, CCI_ERR_NOT_IMPLEMENTED,
                     CCI_ERR_NOT_FOUND);
    assert_counts_up(CCI_EVENT_NONE, CCI_EVENT_SEND, CCI_EVENT_RECV, CCI_EVENT_CONNECT,
                     CCI_EVENT_CONNECT_REQUEST, CCI_EVENT_ACCEPT, CCI_EVENT_KEEPALIVE_TIMEDOUT,
                     CCI_EVENT_ENDPOINT_DEVICE_FAILED);
    assert_counts_up(CCI_CONN_ATTR_RO, CCI_CONN_ATTR_RU, CCI_CONN_ATTR_UU, CCI_CONN_ATTR_UU_MC_TX,
                     CCI_CONN_ATTR_UU_MC_RX);
    assert_counts_up(CCI_OPT_ENDPT_SEND_TIMEOUT, CCI_OPT_ENDPT_RECV_BUF_COUNT,
                     CCI_OPT_ENDPT_SEND_BUF_COUNT, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT,
                     CCI_OPT_ENDPT_URI, CCI_OPT_ENDPT_RMA_ALIGN, CCI_OPT_CONN_SEND_TIMEOUT,
                     CCI_OPT_CONN_KEEPALIVE_TIMEOUT);

    const int others[] = { CCI_FLAG_BLOCKING, CCI_FLAG_NO_COPY, CCI_FLAG_SILENT, CCI_FLAG_READ,
                           CCI_FLAG_WRITE,    CCI_FLAG_FENCE,   CCI_ABI_VERSION, CCI_CONN_REQ_LEN };
    const int values[] = { 1, 2, 8, 16, 32, 64, 2, 1024 };
    assert_memory_equal(others, values, sizeof values);
}

#define NAMES_ERRNO(name) assert_string_equal(cci_strerror(NULL, name), "CCI_" #name)

static void statuses_and_events_have_their_names(void)
{
    NAMES_ERRNO(EINVAL);
    NAMES_ERRNO(ETIMEDOUT);
    NAMES_ERRNO(ENOMEM);
    NAMES_ERRNO(ENODEV);
    NAMES_ERRNO(ENETDOWN);
    NAMES_ERRNO(EBUSY);
    NAMES_ERRNO(ERANGE);
    NAMES_ERRNO(EAGAIN);
    NAMES_ERRNO(ENOBUFS);
    NAMES_ERRNO(EMSGSIZE);
    NAMES_ERRNO(ENOMSG);
    NAMES_ERRNO(EADDRNOTAVAIL);
    NAMES_ERRNO(ECONNREFUSED);
    assert_string_equal(cci_strerror(NULL, CCI_ERR_RMA_HANDLE), "CCI_ERR_RMA_HANDLE");
    assert_string_equal(cci_strerror(NULL, 9), "unknown error");
    assert_string_equal(cci_strerror(NULL, (cci_status_t)-1), "unknown error");
    assert_string_equal(cci_event_type_str(CCI_EVENT_ACCEPT), "CCI_EVENT_ACCEPT");
    assert_string_equal(cci_event_type_str(8), "Unknown event");
}

static void the_library_has_its_soname_and_exports(void)
{
    static const char *const functions[] = {
        "cci_init",
        "cci_finalize",
        "cci_strerror",
        "cci_get_devices",
        "cci_create_endpoint",
        "cci_create_endpoint_at",
        "cci_destroy_endpoint",
        "cci_accept",
        "cci_reject",
        "cci_connect",
        "cci_disconnect",
        "cci_arm_os_handle",
        "cci_get_event",
        "cci_return_event",
        "cci_set_opt",
        "cci_get_opt",
        "cci_send",
        "cci_sendv",
        "cci_rma_register",
        "cci_rma_deregister",
        "cci_rma",
    };
    void *library = dlopen("libcci.so.2", RTLD_NOW | RTLD_NOLOAD);

    assert_non_null(library);
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        assert_non_null(dlsym(library, functions[i]));
    assert_null(dlsym(library, "endpoint_open"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(objects_have_their_layouts),
        ISOLATED_TEST(events_have_their_layouts),
        ISOLATED_TEST(constants_have_their_values),
        ISOLATED_TEST(statuses_and_events_have_their_names),
        ISOLATED_TEST(the_library_has_its_soname_and_exports),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
