/* SPDX-License-Identifier: BSD-3-Clause */
/* Privileges, protection zones, and binding remote memory regions. */
#include "side.h"

#include <string.h>

static struct side client, server;

static DAT_PZ_HANDLE another_zone(const struct side *side)
{
    DAT_PZ_HANDLE pz;

    assert_ok(dat_pz_create(side->ia, &pz));
    return pz;
}

static void assert_writable(DAT_RMR_TRIPLET target)
{
    assert_ok(post_write(&client, 0, target, 1, 0));
    expect_done(client.sent, 1, DAT_DTO_SUCCESS);
}

/* After the post of operation 1: it fails and breaks the connection, which is then made again. */
static void assert_denied(DAT_RETURN posting)
{
    assert_ok(posting);
    expect_done(client.sent, 1, DAT_DTO_ERR_REMOTE_ACCESS);
    expect_event(client.connections, DAT_CONNECTION_EVENT_BROKEN);
    expect_event(server.connections, DAT_CONNECTION_EVENT_BROKEN);
    assert_ok(dat_ep_reset(client.ep));
    assert_ok(dat_ep_reset(server.ep));
    pair_connect(&client, &server);
}

static void a_post_checks_its_local_memory(void)
{
    pair_start(&client, &server);
    struct side odd = client;
    assert_status(post_send(&odd, MEMORY_SIZE - 4, 8, 1, 0), DAT_INVALID_PARAMETER);
    assert_status(post_send(&odd, (size_t)-1, 8, 1, 0), DAT_INVALID_PARAMETER);

    odd.memory = side_region(&client, another_zone(&client), ALL_PRIVILEGES);
    assert_status(post_send(&odd, 0, 8, 1, 0), DAT_PROTECTION_VIOLATION);
    assert_status(post_recv(&odd, 0, 8, 1), DAT_PROTECTION_VIOLATION);
    assert_ok(dat_lmr_free(odd.memory.lmr));
    assert_status(post_send(&odd, 0, 8, 1, 0), DAT_PRIVILEGES_VIOLATION);
    odd.memory.local = server.memory.local;
    assert_status(post_send(&odd, 0, 8, 1, 0), DAT_PRIVILEGES_VIOLATION);

    odd.memory = side_region(&client, client.pz, DAT_MEM_PRIV_NONE_FLAG);
    assert_status(post_recv(&odd, 0, 8, 1), DAT_PRIVILEGES_VIOLATION);
    assert_status(post_read(&odd, 0, remote_at(&server.memory, 0, 8), 1), DAT_PRIVILEGES_VIOLATION);
    assert_ok(post_write(&odd, 0, remote_at(&server.memory, 0, 8), 2, 0)); /* it may be read */
    expect_done(client.sent, 2, DAT_DTO_SUCCESS);
    pair_close(&client, &server);
}

static void a_peer_reaches_only_the_zone_of_its_endpoint(void)
{
    pair_start(&client, &server);
    memset(client.memory.bytes, 9, 8);
    server.pz = another_zone(&server);
    struct region elsewhere = side_region(&server, server.pz, ALL_PRIVILEGES);
    assert_denied(post_write(&client, 0, remote_at(&elsewhere, 0, 8), 1, 0));
    assert_denied(post_read(&client, 8, remote_at(&elsewhere, 0, 8), 1));
    assert_filled(server.memory.bytes, 8, 0);

    client.ep = side_endpoint(&client, NULL);
    server.ep = side_endpoint(&server, NULL);
    pair_connect(&client, &server);
    assert_writable(remote_at(&elsewhere, 0, 8));
    assert_denied(post_write(&client, 0, remote_at(&server.memory, 0, 8), 1, 0));
    assert_filled(server.memory.bytes, 8, 9);
    pair_close(&client, &server);
}

static void a_peer_needs_the_privilege_the_range_and_a_live_region(void)
{
    pair_start(&client, &server);
    memset(client.memory.bytes, 9, 8);
    struct region readable = side_region(&server, server.pz, DAT_MEM_PRIV_READ_FLAG);
    struct region writable = side_region(&server, server.pz, DAT_MEM_PRIV_WRITE_FLAG);
    assert_denied(post_write(&client, 0, remote_at(&readable, 0, 8), 1, SUPPRESS));
    assert_denied(post_read(&client, 8, remote_at(&writable, 0, 8), 1));
    assert_denied(post_write(&client, 0, remote_at(&writable, MEMORY_SIZE - 4, 8), 1, 0));
    assert_ok(dat_lmr_free(writable.lmr));
    assert_denied(post_write(&client, 0, remote_at(&writable, 0, 8), 1, 0));
    assert_filled(server.memory.bytes, MEMORY_SIZE, 0);
    pair_close(&client, &server);
}

static void a_receive_does_not_touch_a_freed_region(void)
{
    pair_start(&client, &server);
    memset(client.memory.bytes, 9, 8);
    assert_ok(post_recv(&server, 0, 8, 1));
    assert_ok(post_recv(&server, 8, 8, 2));
    assert_ok(dat_lmr_free(server.memory.lmr));
    assert_ok(post_send(&client, 0, 8, 3, 0));
    expect_done(server.received, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
    expect_done(server.received, 2, DAT_DTO_ERR_FLUSHED);
    assert_filled(server.memory.bytes, 16, 0);
    pair_close(&client, &server);
}

/* Binds part of `region` on the server's endpoint, and describes that part for the client. */
static DAT_RETURN try_bind(DAT_RMR_HANDLE rmr, const struct region *region, size_t offset,
                           size_t length, DAT_COMPLETION_FLAGS flags, DAT_RMR_TRIPLET *window)
{
    DAT_LMR_TRIPLET segment = local_at(region, offset, length);

    *window = remote_at(region, offset, length);
    return dat_rmr_bind(rmr, region->lmr, &segment, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA,
                        server.ep, COOKIE(offset), flags, &window->rmr_context);
}

static void expect_bound(DAT_RMR_HANDLE rmr, uint64_t offset, DAT_DTO_COMPLETION_STATUS status)
{
    DAT_RMR_BIND_COMPLETION_EVENT_DATA done =
        expect_event(server.sent, DAT_RMR_BIND_COMPLETION_EVENT)
            .event_data.rmr_completion_event_data;

    assert_true(done.rmr_handle == rmr && done.user_cookie.as_64 == offset);
    assert_int_equal(done.status, status);
}

static void a_bind_opens_a_window_and_revokes_the_last(void)
{
    DAT_RMR_TRIPLET first, second, none;
    DAT_RMR_HANDLE rmr;
    DAT_RMR_PARAM param;

    pair_start(&client, &server);
    memset(client.memory.bytes, 9, KIB);
    struct region private = side_region(&server, server.pz, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
    assert_ok(dat_rmr_create(server.pz, &rmr));
    assert_ok(try_bind(rmr, &private, 100, 50, 0, &first));
    expect_bound(rmr, 100, DAT_RMR_BIND_SUCCESS);
    assert_ok(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
    assert_true(param.rmr_context == first.rmr_context && param.lmr_triplet.segment_length == 50);
    assert_status(dat_lmr_free(private.lmr), DAT_INVALID_STATE);
    assert_writable(first);
    assert_denied(post_read(&client, KIB, first, 1));
    first.virtual_address++;
    assert_denied(post_write(&client, 0, first, 1, 0));
    first.virtual_address--;

    assert_ok(try_bind(rmr, &private, 150, 10, SUPPRESS, &second));
    assert_writable(second);
    assert_denied(post_write(&client, 0, first, 1, 0));
    assert_ok(try_bind(rmr, &private, 0, 0, 0, &none));
    expect_bound(rmr, 0, DAT_RMR_BIND_SUCCESS);
    assert_denied(post_write(&client, 0, second, 1, 0));
    assert_ok(dat_lmr_free(private.lmr));
    assert_filled(server.memory.bytes, 100, 0);
    assert_filled(server.memory.bytes + 100, 60, 9);
    assert_filled(server.memory.bytes + 160, 100, 0);

    assert_ok(try_bind(rmr, &server.memory, 0, 8, SUPPRESS, &first));
    assert_writable(first);
    assert_ok(dat_rmr_free(rmr));
    assert_denied(post_write(&client, 0, first, 1, 0));
    assert_ok(dat_lmr_free(server.memory.lmr));
    pair_close(&client, &server);
}

static void a_bind_completes_in_order_among_requests(void)
{
    DAT_RMR_TRIPLET window;
    DAT_RMR_HANDLE rmr;

    pair_start(&client, &server);
    assert_ok(dat_rmr_create(server.pz, &rmr));
    assert_ok(post_send(&server, 0, 8, 1, 0));
    assert_ok(try_bind(rmr, &server.memory, 64, 8, 0, &window));
    assert_ok(post_write(&server, 0, remote_at(&client.memory, 0, 0), 2, 0));
    assert_quiet(server.sent);
    assert_ok(post_recv(&client, 0, 8, 0));
    expect_done(server.sent, 1, DAT_DTO_SUCCESS);
    expect_bound(rmr, 64, DAT_RMR_BIND_SUCCESS);
    expect_done(server.sent, 2, DAT_DTO_SUCCESS);
    pair_close(&client, &server);
}

static void a_bind_needs_a_connection_one_zone_and_the_privilege(void)
{
    DAT_RMR_TRIPLET window;
    DAT_RMR_HANDLE rmr, foreign;

    pair_open(&client, &server);
    DAT_PZ_HANDLE zone = another_zone(&server);
    struct region elsewhere = side_region(&server, zone, ALL_PRIVILEGES);
    struct region read_only = side_region(&server, server.pz, DAT_MEM_PRIV_READ_FLAG);
    assert_ok(dat_rmr_create(server.pz, &rmr));
    assert_ok(dat_rmr_create(zone, &foreign));
    assert_status(try_bind(rmr, &server.memory, 0, 8, 0, &window), DAT_INVALID_STATE);
    pair_connect(&client, &server);
    assert_status(try_bind(rmr, &elsewhere, 0, 8, 0, &window), DAT_PROTECTION_VIOLATION);
    assert_status(try_bind(foreign, &elsewhere, 0, 8, 0, &window), DAT_PROTECTION_VIOLATION);
    assert_status(try_bind(rmr, &read_only, 0, 8, 0, &window), DAT_PRIVILEGES_VIOLATION);
    assert_status(try_bind(rmr, &server.memory, MEMORY_SIZE, 8, 0, &window), DAT_INVALID_PARAMETER);

    assert_ok(dat_ep_disconnect(client.ep, DAT_CLOSE_DEFAULT));
    expect_event(server.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    assert_ok(try_bind(rmr, &server.memory, 16, 8, SUPPRESS, &window));
    expect_bound(rmr, 16, DAT_RMR_BIND_FAILURE);
    assert_ok(dat_lmr_free(server.memory.lmr));
    pair_close(&client, &server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_post_checks_its_local_memory),
        ISOLATED_TEST(a_peer_reaches_only_the_zone_of_its_endpoint),
        ISOLATED_TEST(a_peer_needs_the_privilege_the_range_and_a_live_region),
        ISOLATED_TEST(a_receive_does_not_touch_a_freed_region),
        ISOLATED_TEST(a_bind_opens_a_window_and_revokes_the_last),
        ISOLATED_TEST(a_bind_completes_in_order_among_requests),
        ISOLATED_TEST(a_bind_needs_a_connection_one_zone_and_the_privilege),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
