/* SPDX-License-Identifier: BSD-3-Clause */
/* Who encrypts, the kernel or OpenSSL, and that either can change its key under load. */
#include "../conformance/fixture.h"

#include <linux/tls.h>
#include <sys/socket.h>

#define BYTES_PER_KEY (8192 * 16 * KIB)

enum { MAX_DESCRIPTOR = 256 };

static bool kernel_should_encrypt(void)
{
    return strcmp(fact_about(WEFT_FACT_FEATURE, "ktls").value, "works") == 0;
}

/* Whether the kernel has a sending key for any socket of this process. */
static bool has_offloaded_socket(void)
{
    struct tls_crypto_info info;
    for (int fd = 0; fd < MAX_DESCRIPTOR; fd++)
        if (getsockopt(fd, SOL_TLS, TLS_TX, &info, &(socklen_t){ sizeof(info) }) == 0)
            return true;
    return false;
}

static void a_connection_says_who_encrypts(void)
{
    bool by_kernel = kernel_should_encrypt();
    assert_contains(conn_info(me.conn).why, by_kernel ? "the kernel encrypts" : "OpenSSL encrypts");
    assert_int_equal(has_offloaded_socket(), by_kernel);
    exchange_messages(me.conn);
}

/* Each side offers more than the sockets hold, so a key falls due while both are full. */
static void bulk_both_ways_outlasts_a_change_of_traffic_keys(void)
{
    uint8_t *sent = scratch_pattern(BULK, me.is_client);
    uint8_t *received = scratch(BULK);
    for (size_t total = 0; total <= BYTES_PER_KEY + BULK; total += BULK) {
        memset(received, 0, BULK);
        assert_ok(weft_recv(me.conn, received, BULK, 0));
        assert_ok(weft_send(me.conn, sent, BULK, 0, WEFT_DELIVERED));
        for (int i = 0; i < 2; i++) /* the send and the receive, in either order */
            assert_ok(next_event(me.queue).status);
        assert_pattern(received, BULK, !me.is_client);
    }
}

static size_t count_key_changes(void)
{
    FILE *counters = fopen("/proc/net/tls_stat", "re");
    assert_non_null(counters);
    char line[128], count[32] = "";
    while (fgets(line, sizeof(line), counters))
        sscanf(line, "TlsTxRekeyOk %31s", count);
    fclose(counters);
    return strtoull(count, NULL, 10);
}

static void the_kernel_is_given_new_traffic_keys(void)
{
    if (!kernel_should_encrypt())
        skip_because(fact_about(WEFT_FACT_FEATURE, "ktls").text);
    size_t before = count_key_changes();
    meet("counted");
    bulk_both_ways_outlasts_a_change_of_traffic_keys();
    meet("exchanged");
    assert_true(count_key_changes() >= before + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(a_connection_says_who_encrypts),
        CONNECTED_TEST(bulk_both_ways_outlasts_a_change_of_traffic_keys),
        CONNECTED_TEST(the_kernel_is_given_new_traffic_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
