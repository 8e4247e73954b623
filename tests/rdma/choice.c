/* SPDX-License-Identifier: BSD-3-Clause */
/* When verbs is chosen, when it gives way, and how it works beside links. */
#include "ends.h"

#include <sched.h>
#include <sys/mount.h>

/* ---- Beside links ---- */

static void one_region_and_key_serve_a_verbs_client_and_a_tcp_client_at_once(void)
{
    const size_t half = 100 * KIB;
    struct end server = open_server(NULL, device_host());
    weft_region_info region = expose(&server, 2 * half);
    struct end clients[] = { join(&server, "verbs", "verbs"), join(&server, "tcp", "tcp") };
    for (size_t i = 0; i < 2; i++)
        assert_ok(weft_write(clients[i].conn, scratch_pattern(half, i), half,
                             at(region.remote, i * half), 0, 0));
    for (size_t i = 0; i < 2; i++)
        expect_on(clients[i].queue, WEFT_WRITE, WEFT_OK);
    for (size_t i = 0; i < 2; i++)
        assert_ok(weft_read(clients[i].conn, scratch(half), half, at(region.remote, (1 - i) * half),
                            0, 0));
    for (size_t i = 0; i < 2; i++) {
        assert_pattern(expect_on(clients[i].queue, WEFT_READ, WEFT_OK).data, half, 1 - i);
        assert_pattern((uint8_t *)region.data + i * half, half, i);
    }
}

static void one_pool_serves_a_verbs_client_and_a_tcp_client(void)
{
    static const char *const transports[] = { "verbs", "tcp" };
    struct end server = open_server(NULL, device_host());
    struct end clients[2];
    weft_pool *pool;
    assert_ok(
        weft_pool_open(server.context, OPTIONS(pool, .lend_size = 8, .lend_count = 2), &pool));
    for (size_t i = 0; i < 2; i++) {
        clients[i] = open_end(transports[i]);
        dial(&clients[i], 0);
        admit(&server, &clients[i], transports[i], OPTIONS(conn, .pool = pool));
    }
    for (size_t i = 0; i < 12; i++) {
        size_t sender = i / 3 % 2;
        assert_ok(weft_send(clients[sender].conn, transports[sender], 3, 0, WEFT_SILENT));
        void *data = expect_on(server.queue, WEFT_RECV, WEFT_OK).data;
        assert_memory_equal(data, transports[sender], 3);
        assert_ok(weft_pool_release(pool, data));
    }
}

/* ---- The choice ---- */

static void shm_is_the_default_within_a_host(void)
{
    struct end server = open_server(NULL, device_host());
    join(&server, NULL, "shm");
}

static void verbs_goes_ahead_of_tcp(void)
{
    struct end server = open_server(NULL, device_host());
    struct end client = join(&server, "verbs,tcp", "verbs");
    assert_why(&client, getenv("RDMA_DEV"));
}

static void a_verbs_only_listener_is_reached_by_default(void)
{
    struct end server = open_server("verbs", device_host());
    join(&server, NULL, "verbs");
}

/* Its silence must not be taken for that of a host without RDMA. */
static void a_listener_that_is_slow_to_accept_keeps_verbs(void)
{
    struct end server = open_server(NULL, device_host());
    struct end client = open_end("verbs,tcp");
    dial(&client, 0);
    sleep_us(2 * SECOND);
    admit(&server, &client, "verbs", NULL);
    expect_quiet_on(server.queue);
}

static void a_route_that_misses_the_device_leads_to_tcp(void)
{
    struct end server = open_server(NULL, LOOPBACK);
    struct end client = join(&server, "verbs,tcp", "tcp");
    assert_why(&client, "does not run over the RDMA device");
}

static void more_private_data_than_verbs_carries_selects_a_link(void)
{
    struct end server = open_server(NULL, device_host());
    struct end client = open_end("verbs,tcp");
    dial(&client, 57);
    admit(&server, &client, "tcp", NULL);
    assert_why(&client, "56 bytes");

    client = open_end("verbs");
    dial(&client, 57);
    expect_end(&client, WEFT_E_NO_TRANSPORT, "allow tcp");
}

/* ---- Bad input ---- */

static void a_peer_without_an_rdma_listener_is_reached_over_tcp(void)
{
    struct end server = open_server("tcp", device_host());
    struct end client = join(&server, "verbs,tcp", "tcp");
    assert_why(&client, "over RDMA");

    client = open_end("verbs");
    dial(&client, 0);
    expect_end(&client, WEFT_E_REFUSED, "WEFT_TRANSPORT");
}

/* Alone, verbs is an error that names `remedy`; beside tcp it is passed over. */
static void check_left_out(const char *remedy)
{
    weft_context *context;
    weft_options options = { .size = sizeof(options), .transports = "verbs" };
    assert_error(weft_open(&options, &context, NULL), WEFT_E_NO_TRANSPORT, remedy);
    struct end server = open_server("verbs,tcp", device_host());
    join(&server, "verbs,tcp", "tcp");
}

/* From this process alone. */
static void hide(const char *directory)
{
    if (unshare(CLONE_NEWNS) < 0)
        skip_because("no privilege to make a mount namespace");
    /* Where the root is no mount point of its own, nothing propagates anyway. */
    assert_true(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 || errno == EINVAL);
    assert_return_code(mount("empty", directory, "tmpfs", 0, NULL), errno);
}

static void without_a_device_verbs_is_left_out(void)
{
    hide("/dev");
    check_left_out("no RDMA device; add one");
}

static void with_an_unknown_device_verbs_is_left_out(void)
{
    setenv("WEFT_DEVICE", "absent0", 1);
    check_left_out("change WEFT_DEVICE");
}

static void without_its_module_verbs_is_left_out(void)
{
    char modules[4096];
    snprintf(modules, sizeof(modules), "%s/lib/weft", getenv("WEFT_BUILD_DIR"));
    hide(modules);
    check_left_out("install it");
}

static void a_region_too_large_to_lock_works_over_links_only(void)
{
    lock_at_most(64 * KIB);
    weft_region *refused;
    assert_error(weft_region_register(open_end("verbs").context, scratch(MIB), MIB, ALLOW_ALL, NULL,
                                      &refused),
                 WEFT_E_LIMIT, "ulimit -l");

    struct end server = open_server(NULL, device_host());
    weft_region_info region = expose(&server, MIB);
    struct end client = join(&server, "verbs,tcp", "tcp");
    assert_ok(weft_write(client.conn, scratch_pattern(MIB, 1), MIB, region.remote, 0, 0));
    expect_on(client.queue, WEFT_WRITE, WEFT_OK);
    assert_pattern(region.data, MIB, 1);
}

static void a_buffer_too_large_to_lock_fails_with_the_remedy(void)
{
    lock_at_most(256 * KIB);
    struct end server = open_server("verbs", device_host());
    struct end client = join(&server, "verbs", "verbs");
    assert_ok(weft_send(client.conn, scratch(MIB), MIB, 0, 0));
    expect_on(client.queue, WEFT_SEND, WEFT_E_LIMIT);
    expect_end(&client, WEFT_E_LIMIT, "ulimit -l");
}

static void with_no_locked_memory_verbs_is_left_out(void)
{
    lock_at_most(0);
    check_left_out("ulimit -l");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(one_region_and_key_serve_a_verbs_client_and_a_tcp_client_at_once),
        ISOLATED_TEST(one_pool_serves_a_verbs_client_and_a_tcp_client),
        ISOLATED_TEST(shm_is_the_default_within_a_host),
        ISOLATED_TEST(verbs_goes_ahead_of_tcp),
        ISOLATED_TEST(a_verbs_only_listener_is_reached_by_default),
        ISOLATED_TEST(a_listener_that_is_slow_to_accept_keeps_verbs),
        ISOLATED_TEST(a_route_that_misses_the_device_leads_to_tcp),
        ISOLATED_TEST(more_private_data_than_verbs_carries_selects_a_link),
        ISOLATED_TEST(a_peer_without_an_rdma_listener_is_reached_over_tcp),
        ISOLATED_TEST(without_a_device_verbs_is_left_out),
        ISOLATED_TEST(with_an_unknown_device_verbs_is_left_out),
        ISOLATED_TEST(without_its_module_verbs_is_left_out),
        ISOLATED_TEST(a_region_too_large_to_lock_works_over_links_only),
        ISOLATED_TEST(a_buffer_too_large_to_lock_fails_with_the_remedy),
        ISOLATED_TEST(with_no_locked_memory_verbs_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
