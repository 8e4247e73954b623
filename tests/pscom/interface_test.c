/* SPDX-License-Identifier: BSD-3-Clause */
/* The binary interface: layouts, constants and exports; and the calls that need no peer. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fixture.h"

#define assert_at(type, member, offset) assert_int_equal(offsetof(type, member), offset)

static void a_request_has_the_original_layout(void)
{
    assert_int_equal(sizeof(pscom_request_t), 168);
    assert_at(pscom_request_t, state, 0);
    assert_at(pscom_request_t, xheader_len, 8);
    assert_at(pscom_request_t, data_len, 16);
    assert_at(pscom_request_t, data, 24);
    assert_at(pscom_request_t, connection, 32);
    assert_at(pscom_request_t, socket, 40);
    assert_at(pscom_request_t, rma.origin_addr, 48);
    assert_at(pscom_request_t, rma.target_addr, 56);
    assert_at(pscom_request_t, rma.compare_addr, 64);
    assert_at(pscom_request_t, rma.result_addr, 72);
    assert_at(pscom_request_t, rma.rkey, 80);
    assert_at(pscom_request_t, ops.recv_accept, 88);
    assert_at(pscom_request_t, ops.io_done, 96);
    assert_at(pscom_request_t, user_size, 104);
    assert_at(pscom_request_t, user, 112);
    assert_at(pscom_request_t, max_xheader_len, 120);
    assert_at(pscom_request_t, header, 128);
    assert_at(pscom_request_t, xheader, 136);
}

static void headers_have_the_original_layout(void)
{
    pscom_header_net_t header = { .xheader_len = 0x0201, .msg_type = 3, .data_len = 0x0807060504 };

    assert_int_equal(sizeof header, 8);
    assert_memory_equal(&header, "\1\2\3\4\5\6\7\10", 8);
    assert_at(pscom_header_net_t, xheader, 8);
    assert_int_equal(sizeof(pscom_xheader_t), 32);
    assert_at(pscom_xheader_t, user, 0);
    assert_at(pscom_xheader_t, rma_put.common.dest, 0);
    assert_at(pscom_xheader_t, rma_put.common.memh, 8);
    assert_at(pscom_xheader_t, rma_put.user, 16);
    assert_at(pscom_xheader_t, rma_accumulate.user, 16);
    assert_at(pscom_xheader_t, rma_get.common.src, 8);
    assert_at(pscom_xheader_t, rma_get.common.src_len, 16);
    assert_at(pscom_xheader_t, rma_get.common.memh, 24);
    assert_at(pscom_xheader_t, rma_get.user, 32);
    assert_at(pscom_xheader_t, rma_get_accumulate.user, 32);
    assert_at(pscom_xheader_t, rma_fetch_op.user, 32);
    assert_at(pscom_xheader_t, rma_compare_swap.user, 32);
    assert_at(pscom_xheader_t, bcast.bcast_root, 4);
    assert_at(pscom_xheader_t, bcast.user, 16);
    assert_at(pscom_xheader_t, rma_write.dest, 0);
    assert_at(pscom_xheader_t, rma_read.src, 8);
    assert_at(pscom_xheader_t, rma_read.src_len, 16);
}

static void sockets_and_connections_have_the_original_layout(void)
{
    assert_int_equal(sizeof(pscom_socket_t), 88);
    assert_at(pscom_socket_t, ops.con_accept, 0);
    assert_at(pscom_socket_t, ops.con_error, 8);
    assert_at(pscom_socket_t, ops.default_recv, 16);
    assert_at(pscom_socket_t, listen_portno, 24);
    assert_at(pscom_socket_t, local_con_info, 32);
    assert_at(pscom_socket_t, connection_userdata_size, 72);
    assert_at(pscom_socket_t, userdata_size, 80);
    assert_at(pscom_socket_t, userdata, 88);
    assert_int_equal(sizeof(pscom_connection_t), 64);
    assert_at(pscom_connection_t, state, 8);
    assert_at(pscom_connection_t, type, 12);
    assert_at(pscom_connection_t, remote_con_info, 16);
    assert_at(pscom_connection_t, userdata_size, 56);
    assert_at(pscom_connection_t, userdata, 64);
    assert_int_equal(sizeof(pscom_con_info_t), 40);
    assert_at(pscom_con_info_t, tcp.portno, 0);
    assert_at(pscom_con_info_t, node_id, 16);
    assert_at(pscom_con_info_t, rank, 20);
    assert_at(pscom_con_info_t, id, 24);
    assert_at(pscom_con_info_t, name, 32);
}

static void every_name_is_exported(void)
{
    char names[] =
        "init init_thread open_socket close_socket socket_set_name socket_get_ep_str "
        "socket_free_ep_str listen stop_listen suspend_listen resume_listen get_nodeid get_portno "
        "open_connection connect close_connection flush get_next_connection con_type_mask_only "
        "con_type_mask_all con_type_mask_add con_type_mask_del con_type_mask_is_set "
        "con_type_mask_backup con_type_mask_restore request_create request_free post_send "
        "post_recv send send_inplace recv wait wait_any test_any iprobe probe cancel_send "
        "cancel_recv cancel wait_all mem_register mem_deregister rkey_buffer_pack "
        "rkey_buffer_release rkey_generate rkey_destroy register_rma_callbacks post_rma_put "
        "post_rma_get post_rma_accumulate post_rma_get_accumulate post_rma_fetch_op "
        "post_rma_compare_swap post_rma_read post_rma_write group_open group_close group_find "
        "group_get_id bcast post_bcast barrier err_str req_state_str con_info_str con_info_str2 "
        "con_str con_state_str con_type_str op_str dumpstr dump_connection dump_info dump_reqstat "
        "env_get_int env_get_uint env_get_size_t env_get_str env_get_dir set_debug is_cuda_enabled "
        "readall writeall atoport atoaddr ascii_to_sockaddr_in env_get env_set";
    void *library = dlopen("libpscom.so.5", RTLD_NOW | RTLD_NOLOAD);
    char symbol[64], *rest = names;
    int count = 0;

    assert_non_null(library);
    for (const char *name = NULL; (name = strsep(&rest, " ")); count++) {
        snprintf(symbol, sizeof symbol, "pscom_%s", name);
        if (!dlsym(library, symbol))
            fail_msg("%s is missing", symbol);
    }
    assert_int_equal(count, 87 + 2);
}

static void only_this_abi_is_accepted(void)
{
    capture_log();
    assert_int_equal(PSCOM_VERSION, 0x0500);
    assert_int_equal(pscom_init(PSCOM_VERSION), 0);
    assert_int_equal(pscom_init(PSCOM_VERSION), 0);
    assert_int_equal(pscom_init(0x0300), -7);
    assert_int_equal(pscom_init(0x0600), -7);
    assert_int_equal(pscom_init(0x0501), -7);
    assert_int_equal(pscom_init(0x8500), -7);
    assert_contains(logged(), "built for ABI 0x0300");
    assert_false(pscom_is_cuda_enabled());
}

static void a_new_request_is_done_and_has_its_room(void)
{
    const size_t asked[] = { 0, 12, 33, 1000 }, given[] = { 32, 32, 40, 1000 };

    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        pscom_request_t *request = pscom_request_create(asked[i], 100);
        assert_int_equal(request->state, NEW);
        assert_int_equal(request->xheader_len, asked[i]);
        assert_int_equal(request->max_xheader_len, given[i]);
        assert_int_equal(request->user_size, 100);
        assert_ptr_equal(request->user, (char *)&request->xheader + given[i]);
        memset(request->user, 1, 100);
        pscom_request_free(request);
    }
    assert_null(pscom_request_create(0, SIZE_MAX));
}

static void a_new_request_keeps_nothing_of_a_freed_one(void)
{
    pscom_request_t *old = pscom_request_create(64, 8);

    old->data = old;
    old->ops.io_done = pscom_request_free;
    memset(&old->xheader, 1, sizeof old->xheader);
    pscom_request_free(old);
    pscom_request_t *request = pscom_request_create(32, 40); /* as large in all */
    assert_null(request->data);
    assert_true(request->ops.io_done == NULL);
    assert_filled(&request->xheader, sizeof request->xheader, 0);
    assert_ptr_equal(request->user, (char *)&request->xheader + 32);
    pscom_request_t *another = pscom_request_create(32, 40);
    assert_ptr_not_equal(another, request);
    pscom_request_free(request);
    pscom_request_free(another);
}

static void texts_are_the_originals(void)
{
    pscom_con_info_t info = { .tcp.portno = 71, .node_id = 0x0a000102, .rank = 3 };

    pscom_init(PSCOM_VERSION);
    memcpy(info.name, "12345678", sizeof info.name);
    assert_string_equal(pscom_con_info_str(&info), "(10.0.1.2:portno 71,3,(nil),12345678)");
    assert_contains(pscom_con_info_str2(&info, &info), "12345678) to (10.0.1.2:portno71,");
    assert_string_equal(pscom_req_state_str(TRUNCATED), "recv(psdt)done");
    assert_string_equal(pscom_req_state_str(~0U), "sendrecvrmarrmawrdvu(Pgpsdectm)done");
    assert_string_equal(pscom_err_str(-5), "End of file");
    assert_string_equal(pscom_err_str(-99), "error -99");
    errno = ENOENT;
    assert_string_equal(pscom_err_str(-1), strerror(ENOENT));
    assert_string_equal(pscom_con_state_str(0x208), "con_ondemand");
    assert_string_equal(pscom_con_state_str(0x999), "state0x999");
    assert_string_equal(pscom_con_type_str(10), "demand");
    assert_string_equal(pscom_con_type_str(20), "portals");
    assert_string_equal(pscom_con_type_str(21), "type0x15");
    assert_string_equal(pscom_op_str(3), "connect");
    assert_string_equal(pscom_op_str(0), "op0");
    assert_string_equal(pscom_dumpstr("a\n\xff", 3), "<61><0a><ff>'a..'");
}

static void dumps_describe_what_is_pending(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    pscom_connection_t *loop = connect_to(open_listening("dumped"), NULL, DIRECT);

    expect_state(post_send(loop, 1, 8), SENT);
    pscom_dump_info(out);
    fclose(out);
    assert_contains(text, "dumped): loop, open");
    assert_contains(text, "1 unreceived messages");
    free(text);
}

static void addresses_are_converted(void)
{
    struct sockaddr_in address;

    assert_int_equal(pscom_atoport("7100", NULL), htons(7100));
    assert_int_equal(pscom_atoport("70000", "tcp"), -1);
    assert_int_equal(pscom_atoport("no-such-service", "tcp"), -1);
    assert_int_equal(pscom_ascii_to_sockaddr_in("127.0.0.9", "80", "tcp", &address), 0);
    assert_int_equal(address.sin_addr.s_addr, htonl(0x7f000009));
    assert_int_equal(address.sin_port, htons(80));
    assert_int_equal(pscom_ascii_to_sockaddr_in(NULL, "80", "tcp", &address), -1);
    assert_int_equal(pscom_atoaddr("127.0.0.1", NULL), -1);
}

static void reading_stops_short_only_at_the_end(void)
{
    char text[8] = "";
    int fds[2];

    assert_int_equal(pipe(fds), 0);
    assert_int_equal(pscom_writeall(fds[1], "abcde", 5), 5);
    close(fds[1]);
    assert_int_equal(pscom_readall(fds[0], text, 2), 2);
    assert_int_equal(pscom_readall(fds[0], text + 2, 5), 3);
    assert_string_equal(text, "abcde");
    assert_int_equal(pscom_writeall(fds[1], "x", 1), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_request_has_the_original_layout),
        ISOLATED_TEST(headers_have_the_original_layout),
        ISOLATED_TEST(sockets_and_connections_have_the_original_layout),
        ISOLATED_TEST(every_name_is_exported),
        ISOLATED_TEST(only_this_abi_is_accepted),
        ISOLATED_TEST(a_new_request_is_done_and_has_its_room),
        ISOLATED_TEST(a_new_request_keeps_nothing_of_a_freed_one),
        ISOLATED_TEST(texts_are_the_originals),
        ISOLATED_TEST(dumps_describe_what_is_pending),
        ISOLATED_TEST(addresses_are_converted),
        ISOLATED_TEST(reading_stops_short_only_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
