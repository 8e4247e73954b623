/* SPDX-License-Identifier: BSD-3-Clause */
/* librpma's defaults, descriptors, stand-in device and log, and its answers to bad arguments. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define assert_invalid(call) assert_int_equal(call, RPMA_E_INVAL)
#define assert_provider(call) assert_int_equal(call, RPMA_E_PROVIDER)

#define assert_setting(kind, cfg, name, type, initial, other)                                      \
    do {                                                                                           \
        type value;                                                                                \
        assert_ok(rpma_##kind##_get_##name(cfg, &value));                                          \
        assert_true(value == (initial));                                                           \
        assert_ok(rpma_##kind##_set_##name(cfg, other));                                           \
        assert_ok(rpma_##kind##_get_##name(cfg, &value));                                          \
        assert_true(value == (other));                                                             \
        assert_invalid(rpma_##kind##_set_##name(NULL, other));                                     \
        assert_invalid(rpma_##kind##_get_##name(NULL, &value));                                    \
        assert_invalid(rpma_##kind##_get_##name(cfg, NULL));                                       \
    } while (0)

#define assert_destructor(function, type)                                                          \
    do {                                                                                           \
        assert_invalid(function(NULL));                                                            \
        assert_ok(function(&(struct type *){ NULL }));                                             \
    } while (0)

static void settings_have_their_defaults_and_keep_what_is_set(void)
{
    struct rpma_conn_cfg *conn;
    struct rpma_srq_cfg *srq;
    struct rpma_peer_cfg *peer;
    struct rpma_srq *some_srq = (struct rpma_srq *)&some_srq;

    assert_ok(rpma_conn_cfg_new(&conn));
    assert_setting(conn_cfg, conn, timeout, int, 1000, 0);
    assert_setting(conn_cfg, conn, sq_size, uint32_t, 10, 1);
    assert_setting(conn_cfg, conn, rq_size, uint32_t, 10, 2);
    assert_setting(conn_cfg, conn, cq_size, uint32_t, 10, UINT32_MAX);
    assert_setting(conn_cfg, conn, rcq_size, uint32_t, 0, 4);
    assert_setting(conn_cfg, conn, compl_channel, bool, false, true);
    assert_setting(conn_cfg, conn, srq, struct rpma_srq *, NULL, some_srq);
    assert_invalid(rpma_conn_cfg_set_timeout(conn, -1));
    assert_invalid(rpma_conn_cfg_set_srq(conn, NULL));
    assert_ok(rpma_srq_cfg_new(&srq));
    assert_setting(srq_cfg, srq, rq_size, uint32_t, 20, 1);
    assert_setting(srq_cfg, srq, rcq_size, uint32_t, 20, 0);
    assert_ok(rpma_peer_cfg_new(&peer));
    assert_setting(peer_cfg, peer, direct_write_to_pmem, bool, false, true);

    assert_ok(rpma_conn_cfg_delete(&conn));
    assert_ok(rpma_srq_cfg_delete(&srq));
    assert_ok(rpma_peer_cfg_delete(&peer));
    assert_true(!conn && !srq && !peer);
    assert_invalid(rpma_conn_cfg_new(NULL));
    assert_invalid(rpma_srq_cfg_new(NULL));
    assert_invalid(rpma_peer_cfg_new(NULL));
}

static void destructors_accept_an_object_that_is_gone(void)
{
    assert_destructor(rpma_conn_cfg_delete, rpma_conn_cfg);
    assert_destructor(rpma_srq_cfg_delete, rpma_srq_cfg);
    assert_destructor(rpma_peer_cfg_delete, rpma_peer_cfg);
    assert_destructor(rpma_peer_delete, rpma_peer);
    assert_destructor(rpma_mr_dereg, rpma_mr_local);
    assert_destructor(rpma_mr_remote_delete, rpma_mr_remote);
    assert_destructor(rpma_srq_delete, rpma_srq);
    assert_destructor(rpma_ep_shutdown, rpma_ep);
    assert_destructor(rpma_conn_req_delete, rpma_conn_req);
    assert_destructor(rpma_conn_delete, rpma_conn);
}

static void a_region_descriptor_is_21_little_endian_bytes(void)
{
    static const uint8_t size_bytes[] = { 0x34, 0x12, 0, 0, 0, 0, 0, 0 };
    uint8_t descriptor[DESCRIPTOR_SIZE + 1] = { [DESCRIPTOR_SIZE] = 0xee };
    struct rpma_mr_remote *remote;
    struct side side;
    uint64_t address;
    size_t size;
    void *data;
    int flush_type;

    side_open(&side);
    struct rpma_mr_local *mr = new_region(&side, side.memory + 3, 0x1234, 0x19);
    assert_ok(rpma_mr_get_ptr(mr, &data));
    assert_ptr_equal(data, side.memory + 3);
    assert_ok(rpma_mr_get_size(mr, &size));
    assert_int_equal(size, 0x1234);
    assert_ok(rpma_mr_get_descriptor_size(mr, &size));
    assert_int_equal(size, DESCRIPTOR_SIZE);
    assert_ok(rpma_mr_get_descriptor(mr, descriptor));
    memcpy(&address, descriptor, sizeof address);
    assert_int_equal(le64toh(address), (uintptr_t)data);
    assert_memory_equal(descriptor + 8, size_bytes, sizeof size_bytes);
    assert_int_equal(descriptor[20], 0x19);
    assert_int_equal(descriptor[21], 0xee);

    assert_ok(rpma_mr_remote_from_descriptor(descriptor, sizeof descriptor, &remote));
    assert_ok(rpma_mr_remote_get_size(remote, &size));
    assert_int_equal(size, 0x1234);
    assert_ok(rpma_mr_remote_get_flush_type(remote, &flush_type));
    assert_int_equal(flush_type, RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY);
    assert_ok(rpma_mr_remote_delete(&remote));
    assert_invalid(rpma_mr_remote_from_descriptor(descriptor, DESCRIPTOR_SIZE - 1, &remote));
    descriptor[20] = 0;
    assert_invalid(rpma_mr_remote_from_descriptor(descriptor, DESCRIPTOR_SIZE, &remote));
    assert_ok(rpma_mr_dereg(&mr));
    side_close(&side);
}

static void a_peer_descriptor_is_one_byte(void)
{
    struct rpma_peer_cfg *cfg;
    size_t size;

    for (uint8_t byte = 0; byte < 3; byte++) {
        uint8_t descriptor[] = { byte, 0xee };

        assert_ok(rpma_peer_cfg_from_descriptor(descriptor, sizeof descriptor, &cfg));
        assert_ok(rpma_peer_cfg_get_descriptor_size(cfg, &size));
        assert_int_equal(size, 1);
        assert_ok(rpma_peer_cfg_get_descriptor(cfg, descriptor));
        assert_int_equal(descriptor[0], byte != 0);
        assert_int_equal(descriptor[1], 0xee);
        assert_ok(rpma_peer_cfg_delete(&cfg));
    }
    assert_invalid(rpma_peer_cfg_from_descriptor("", 0, &cfg));
    assert_invalid(rpma_peer_cfg_from_descriptor(NULL, 1, &cfg));
}

static void a_context_stands_in_for_the_device(void)
{
    struct ibv_context *local, *remote;
    struct ibv_device_attr_ex device;
    struct ibv_port_attr port;
    int odp = 0;

    assert_ok(rpma_utils_get_ibv_context(LOOPBACK, RPMA_UTIL_IBV_CONTEXT_LOCAL, &local));
    assert_ok(rpma_utils_get_ibv_context("localhost", RPMA_UTIL_IBV_CONTEXT_REMOTE, &remote));
    assert_ptr_equal(local, remote);
    assert_ok(rpma_utils_ibv_context_is_odp_capable(local, &odp));
    assert_int_equal(odp, 1);
    assert_ok(ibv_query_device_ex(local, NULL, &device));
    assert_int_equal(device.orig_attr.phys_port_cnt, 1);
    assert_ok(ibv_query_port(local, 1, &port));
    assert_int_equal(port.state, IBV_PORT_ACTIVE);
    assert_int_equal(ibv_query_port(local, 2, &port), EINVAL);

    assert_invalid(rpma_utils_get_ibv_context(NULL, RPMA_UTIL_IBV_CONTEXT_LOCAL, &local));
    assert_invalid(rpma_utils_get_ibv_context(LOOPBACK, RPMA_UTIL_IBV_CONTEXT_LOCAL, NULL));
    assert_invalid(rpma_utils_get_ibv_context(LOOPBACK, 2, &local));
}

static void an_unusable_address_is_a_provider_error_with_a_logged_cause(void)
{
    struct ibv_context *context;
    struct rpma_conn_req *req;
    struct rpma_ep *ep;
    struct side side;

    network_isolate();
    side_open(&side);
    const char *log = capture_log();
    assert_provider(rpma_utils_get_ibv_context(NETWORK_FAR, RPMA_UTIL_IBV_CONTEXT_LOCAL, &context));
    assert_contains(log, "1: cannot use " NETWORK_FAR " as this host's address");
    assert_provider(rpma_conn_req_new(side.peer, NETWORK_FAR, "7204", NULL, &req));
    assert_contains(log, "1: cannot reach " NETWORK_FAR);
    assert_provider(rpma_conn_req_new(side.peer, LOOPBACK, "no-such-service", NULL, &req));
    assert_provider(rpma_ep_listen(side.peer, "", "7204", &ep));
    assert_contains(log, "1: cannot resolve host ''");
    struct port port = side_listen(&side);
    assert_provider(rpma_ep_listen(side.peer, LOOPBACK, port.text, &ep));
    assert_contains(log, "in use");
    side_close(&side);
}

static void a_bad_setting_fails_the_peer_and_is_logged(void)
{
    struct ibv_context *context;
    struct rpma_peer *peer = NULL;
    const char *log = capture_log();

    assert_ok(setenv("WEFT_TRANSPORT", "pigeon", 1));
    assert_ok(rpma_utils_get_ibv_context(LOOPBACK, RPMA_UTIL_IBV_CONTEXT_LOCAL, &context));
    assert_provider(rpma_peer_new(context, &peer));
    assert_null(peer);
    assert_contains(log, "pigeon");
}

static void registration_checks_its_arguments_and_needs_no_alignment(void)
{
    struct rpma_mr_local *mr;
    struct side side;

    side_open(&side);
    assert_invalid(rpma_mr_reg(NULL, side.memory, 1, 1, &mr));
    assert_invalid(rpma_mr_reg(side.peer, NULL, 1, 1, &mr));
    assert_invalid(rpma_mr_reg(side.peer, side.memory, 0, 1, &mr));
    assert_invalid(rpma_mr_reg(side.peer, side.memory, 1, 0, &mr));
    assert_invalid(rpma_mr_reg(side.peer, side.memory, 1, 0x101, &mr));
    assert_invalid(rpma_mr_reg(side.peer, side.memory, 1, 1, NULL));
    mr = new_region(&side, side.memory + 1, 1, RPMA_MR_USAGE_RECV);
    assert_ok(rpma_mr_advise(mr, 0, 1, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0));
    assert_invalid(rpma_mr_advise(mr, 1, 1, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0));
    assert_invalid(rpma_mr_advise(NULL, 0, 1, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0));
    assert_ok(rpma_mr_dereg(&mr));
    side_close(&side);
}

static void memory_that_an_adapter_could_not_pin_is_refused(void)
{
    struct rpma_mr_local *mr;
    struct side side;

    side_open(&side);
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ok(mprotect(pages + page, page, PROT_NONE));
    assert_ok(munmap(pages + 2 * page, page));
    assert_provider(rpma_mr_reg(side.peer, pages, page, RPMA_MR_USAGE_WRITE_DST, &mr));
    assert_provider(rpma_mr_reg(side.peer, pages, page, RPMA_MR_USAGE_RECV, &mr));
    assert_provider(rpma_mr_reg(side.peer, pages, 2 * page, RPMA_MR_USAGE_READ_SRC, &mr));
    assert_provider(rpma_mr_reg(side.peer, pages + 2 * page, 1, RPMA_MR_USAGE_SEND, &mr));
    assert_provider(rpma_mr_reg(side.peer, side.memory, SIZE_MAX, RPMA_MR_USAGE_SEND, &mr));
    mr = new_region(&side, pages, page, RPMA_MR_USAGE_READ_SRC | RPMA_MR_USAGE_SEND);
    assert_ok(rpma_mr_dereg(&mr));
    side_close(&side);
}

static void posts_check_null_arguments_and_flags(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct rpma_conn *conn = pair.client.conn;
    struct rpma_mr_local *mr = pair.client.mr;
    struct rpma_mr_remote *remote = pair.client.remote;
    const char word[8] = { 0 };

    assert_invalid(rpma_read(NULL, mr, 0, remote, 0, 1, ALWAYS, NULL));
    assert_invalid(rpma_read(conn, mr, 0, remote, 0, 1, 0, NULL));
    assert_invalid(rpma_read(conn, NULL, 0, remote, 0, 0, ALWAYS, NULL));
    assert_invalid(rpma_read(conn, mr, 0, NULL, 0, 0, ALWAYS, NULL));
    assert_invalid(rpma_write(conn, NULL, 1, NULL, 0, 0, ALWAYS, NULL));
    assert_invalid(rpma_write(conn, NULL, 0, NULL, 1, 0, ALWAYS, NULL));
    assert_invalid(rpma_write(conn, NULL, 0, NULL, 0, 1, ALWAYS, NULL));
    assert_invalid(rpma_write_with_imm(conn, remote, 0, NULL, 0, 0, ALWAYS, 1, NULL));
    assert_invalid(rpma_send(NULL, mr, 0, 1, ALWAYS, NULL));
    assert_invalid(rpma_send(conn, mr, 0, 1, 0, NULL));
    assert_invalid(rpma_send(conn, NULL, 0, 1, ALWAYS, NULL));
    assert_invalid(rpma_send_with_imm(conn, NULL, 1, 0, ALWAYS, 1, NULL));
    assert_invalid(rpma_recv(NULL, mr, 0, 1, NULL));
    assert_invalid(rpma_recv(conn, NULL, 0, 1, NULL));
    assert_invalid(rpma_srq_recv(NULL, mr, 0, 1, NULL));
    assert_invalid(rpma_atomic_write(NULL, remote, 0, word, ALWAYS, NULL));
    assert_invalid(rpma_atomic_write(conn, NULL, 0, word, ALWAYS, NULL));
    assert_invalid(rpma_atomic_write(conn, remote, 4, word, ALWAYS, NULL));
    assert_invalid(rpma_atomic_write(conn, remote, 0, NULL, ALWAYS, NULL));
    assert_invalid(rpma_atomic_write(conn, remote, 0, word, 0, NULL));
    assert_invalid(rpma_flush(NULL, remote, 0, 8, RPMA_FLUSH_TYPE_VISIBILITY, ALWAYS, NULL));
    assert_invalid(rpma_flush(conn, NULL, 0, 8, RPMA_FLUSH_TYPE_VISIBILITY, ALWAYS, NULL));
    assert_invalid(rpma_flush(conn, remote, 0, 8, RPMA_FLUSH_TYPE_VISIBILITY, 0, NULL));

    /* None of them left a trace. */
    assert_ok(rpma_read(conn, mr, 0, remote, 0, 1, ALWAYS, id(1)));
    expect_success(pair.client.cq, 1, IBV_WC_RDMA_READ);
    pair_close(&pair);
}

static void other_calls_check_null_arguments(void)
{
    struct pair pair;
    struct rpma_conn_private_data data;
    struct rpma_conn_req *req;
    struct rpma_srq *srq;
    struct rpma_cq *cq;
    struct ibv_wc wc[2];
    int number;

    pair_open(&pair, NULL);
    struct side *side = &pair.server;
    assert_invalid(rpma_peer_new(NULL, &side->peer));
    assert_invalid(rpma_ep_listen(side->peer, NULL, "1", &side->ep));
    assert_invalid(rpma_ep_listen(side->peer, LOOPBACK, NULL, &side->ep));
    assert_invalid(rpma_ep_next_conn_req(side->ep, NULL, NULL));
    assert_invalid(rpma_ep_get_fd(NULL, &number));
    assert_invalid(rpma_conn_req_new(NULL, LOOPBACK, "1", NULL, &req));
    assert_invalid(rpma_conn_req_new(side->peer, LOOPBACK, NULL, NULL, &req));
    assert_invalid(rpma_conn_req_get_private_data(NULL, &data));
    assert_invalid(rpma_conn_req_connect(NULL, NULL, &side->conn));
    assert_invalid(rpma_conn_next_event(side->conn, NULL));
    assert_invalid(rpma_conn_get_event_fd(side->conn, NULL));
    assert_invalid(rpma_conn_get_private_data(side->conn, NULL));
    assert_invalid(rpma_conn_get_qp_num(side->conn, NULL));
    assert_invalid(rpma_conn_get_cq(NULL, &cq));
    assert_invalid(rpma_conn_get_rcq(side->conn, NULL));
    assert_invalid(rpma_conn_get_compl_fd(side->conn, NULL));
    assert_invalid(rpma_conn_wait(side->conn, 0, NULL, NULL));
    assert_invalid(rpma_conn_apply_remote_peer_cfg(side->conn, NULL));
    assert_invalid(rpma_conn_disconnect(NULL));
    assert_invalid(rpma_srq_new(NULL, NULL, &srq));
    assert_invalid(rpma_srq_get_rcq(NULL, &cq));
    assert_invalid(rpma_cq_wait(NULL));
    assert_invalid(rpma_cq_get_fd(side->cq, NULL));
    assert_invalid(rpma_cq_get_wc(NULL, 1, wc, NULL));
    assert_invalid(rpma_cq_get_wc(side->cq, 0, wc, &number));
    assert_invalid(rpma_cq_get_wc(side->cq, 1, NULL, &number));
    assert_invalid(rpma_cq_get_wc(side->cq, 2, wc, NULL));
    pair_close(&pair);
}

static void a_failed_connect_call_consumes_its_request(void)
{
    const struct rpma_conn_private_data empty[] = { { NULL, 1 }, { &(char){ 0 }, 0 } };
    struct side side;

    side_open(&side);
    struct port port = reserve_port();
    for (size_t i = 0; i < COUNT_OF(empty); i++) {
        struct rpma_conn_req *req = side_request(&side, port, NULL);

        assert_invalid(rpma_conn_req_recv(req, NULL, 0, 0, NULL));
        assert_invalid(rpma_conn_req_connect(&req, &empty[i], &side.conn));
        assert_null(req);
        req = side_request(&side, port, NULL);
        assert_invalid(rpma_conn_req_connect(&req, NULL, NULL));
        assert_null(req);
    }
    side_close(&side);
}

static void codes_and_events_have_their_names(void)
{
    assert_string_equal(rpma_err_2str(0), "Success");
    assert_string_equal(rpma_err_2str(RPMA_E_INVAL), "Invalid argument");
    assert_string_equal(rpma_err_2str(1), "Unknown error");
    for (int code = RPMA_E_NOSUPP; code >= RPMA_E_NOT_SHARED_CHNL; code--)
        assert_string_not_equal(rpma_err_2str(code), rpma_err_2str(RPMA_E_UNKNOWN));
    assert_string_equal(rpma_utils_conn_event_2str(RPMA_CONN_CLOSED), "Connection closed");
    assert_contains(rpma_utils_conn_event_2str(RPMA_CONN_UNDEFINED), "Undefined");
    assert_contains(rpma_utils_conn_event_2str(-2), "Unsupported");
    assert_contains(rpma_utils_conn_event_2str(RPMA_CONN_UNREACHABLE + 1), "Unsupported");
}

static void log_an_error(int times)
{
    struct rpma_peer_cfg *cfg;

    while (times--)
        assert_invalid(rpma_peer_cfg_from_descriptor("", 0, &cfg));
}

static void the_main_threshold_guards_the_log_function(void)
{
    enum rpma_log_level level;

    assert_ok(rpma_log_get_threshold(RPMA_LOG_THRESHOLD, &level));
    assert_int_equal(level, RPMA_LOG_LEVEL_WARNING);
    assert_ok(rpma_log_get_threshold(RPMA_LOG_THRESHOLD_AUX, &level));
    assert_int_equal(level, RPMA_LOG_DISABLED);
    assert_invalid(rpma_log_get_threshold(RPMA_LOG_THRESHOLD_MAX, &level));
    assert_invalid(rpma_log_get_threshold(RPMA_LOG_THRESHOLD, NULL));
    assert_invalid(rpma_log_set_threshold(RPMA_LOG_THRESHOLD_MAX, RPMA_LOG_LEVEL_INFO));
    assert_invalid(rpma_log_set_threshold(RPMA_LOG_THRESHOLD, RPMA_LOG_LEVEL_DEBUG + 1));
    assert_invalid(rpma_log_set_threshold(RPMA_LOG_THRESHOLD, RPMA_LOG_DISABLED - 1));

    const char *log = capture_log();
    log_an_error(1);
    assert_ok(rpma_log_set_threshold(RPMA_LOG_THRESHOLD, RPMA_LOG_LEVEL_FATAL));
    log_an_error(2);
    assert_string_equal(log, "1: the peer descriptor is empty\n");
}

static void the_default_function_writes_to_stderr_only_when_asked(void)
{
    capture_log();
    assert_ok(rpma_log_set_function(RPMA_LOG_USE_DEFAULT_FUNCTION));
    stderr_capture();
    log_an_error(2);
    rpma_log_set_threshold(RPMA_LOG_THRESHOLD_AUX, RPMA_LOG_LEVEL_ERROR);
    log_an_error(1);
    const char *text = stderr_restore();
    assert_contains(text, "error: the peer descriptor is empty\n");
    assert_ptr_equal(strchr(text, '\n'), strrchr(text, '\n'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(settings_have_their_defaults_and_keep_what_is_set),
        ISOLATED_TEST(destructors_accept_an_object_that_is_gone),
        ISOLATED_TEST(a_region_descriptor_is_21_little_endian_bytes),
        ISOLATED_TEST(a_peer_descriptor_is_one_byte),
        ISOLATED_TEST(a_context_stands_in_for_the_device),
        ISOLATED_TEST(an_unusable_address_is_a_provider_error_with_a_logged_cause),
        ISOLATED_TEST(a_bad_setting_fails_the_peer_and_is_logged),
        ISOLATED_TEST(registration_checks_its_arguments_and_needs_no_alignment),
        ISOLATED_TEST(memory_that_an_adapter_could_not_pin_is_refused),
        ISOLATED_TEST(posts_check_null_arguments_and_flags),
        ISOLATED_TEST(other_calls_check_null_arguments),
        ISOLATED_TEST(a_failed_connect_call_consumes_its_request),
        ISOLATED_TEST(codes_and_events_have_their_names),
        ISOLATED_TEST(the_main_threshold_guards_the_log_function),
        ISOLATED_TEST(the_default_function_writes_to_stderr_only_when_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
