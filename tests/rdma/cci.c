/* SPDX-License-Identifier: BSD-3-Clause */
/* The CCI drop-in over verbs. */
#include "../cci/fixture.h"
#include "steady.h"

#include <stdio.h>
#include <stdlib.h>

static struct side client, server;

static void start_on_device(void)
{
    char config[128];
    snprintf(config, sizeof config, "[rdma]\ntransport = verbs\nip = %s\n", device_host());
    start_library(config);
}

static void pass_one(size_t length)
{
    static char message[8 * KIB];
    pattern_fill(message, length, length);
    assert_ok(cci_send(client.connection, message, (uint32_t)length, TAG(1), 0));
    expect_message(&server, message, length);
    expect_send(&client, TAG(1), CCI_SUCCESS);
}

static void messages_register_and_allocate_nothing(void)
{
    start_on_device();
    open_pair(&client, &server);
    assert_steady(pass_one, 8);
    assert_steady(pass_one, 8000);
    assert_true(quirks()->receives > STEADY_ROUNDS);
}

static void a_server_accepts_on_a_device_without_shared_queues(void)
{
    setenv("WEFT_TRANSPORT", "verbs,tcp", 1);
    start_on_device();
    quirks()->intel_no_srq = true; /* an endpoint reads the device's limits as it opens */
    open_side(&server);
    quirks()->intel_no_srq = false;
    open_side(&client);
    join(&client, &server, CCI_CONN_ATTR_RO);
    pass_one(100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(messages_register_and_allocate_nothing),
        ISOLATED_TEST(a_server_accepts_on_a_device_without_shared_queues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
