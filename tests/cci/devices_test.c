/* SPDX-License-Identifier: BSD-3-Clause */
/* Start-up, devices, configuration files, URIs and options. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <uchar.h>
#include <unistd.h>

enum { TEXT_SIZE = 1024 };

static cci_device_t *const *get_devices(int expected)
{
    cci_device_t *const *devices;
    int count = 0;

    assert_ok(cci_get_devices(&devices));
    while (devices[count])
        count++;
    assert_int_equal(count, expected);
    return devices;
}

/* Returns the status of cci_init(), and what it printed. */
static int try_init(char printed[TEXT_SIZE])
{
    uint32_t caps;

    stderr_capture();
    int status = cci_init(CCI_ABI_VERSION, 0, &caps);
    snprintf(printed, TEXT_SIZE, "%.*s", TEXT_SIZE - 1, stderr_restore());
    return status;
}

static void initializations_are_counted_and_can_begin_again(void)
{
    uint32_t caps = 77;
    size_t descriptors = count_descriptors();
    struct side side;

    assert_int_equal(cci_init(CCI_ABI_VERSION + 1, 0, &caps), CCI_EINVAL);
    assert_int_equal(cci_init(CCI_ABI_VERSION, 0, NULL), CCI_EINVAL);
    assert_int_equal(cci_create_endpoint(NULL, 0, &side.endpoint, NULL), CCI_ENODEV);
    for (size_t round = 1; round <= 3; round++) {
        start_library(LOOPBACK_CONFIG);
        assert_ok(cci_init(CCI_ABI_VERSION, 0, &caps));
        assert_int_equal(cci_init(CCI_ABI_VERSION, 1, &caps), CCI_ERR_NOT_IMPLEMENTED);
        assert_ok(cci_finalize());
        assert_string_equal(get_devices(1)[0]->name, "lo");
        open_side(&side);
        assert_ok(cci_finalize());
        assert_int_equal(cci_finalize(), CCI_ERROR);
        assert_int_equal(count_descriptors(), descriptors + round); /* the configuration files */
    }
    assert_int_equal(caps, 77);
}

static void each_uri_is_the_callers_to_free(void)
{
    struct side side;
    char *first, *second;

    open_side(&side);
    assert_ok(cci_get_opt(side.endpoint, CCI_OPT_ENDPT_URI, &first));
    assert_ok(cci_get_opt(side.endpoint, CCI_OPT_ENDPT_URI, &second));
    assert_ptr_not_equal(first, second);
    free(first);
    assert_ok(cci_destroy_endpoint(side.endpoint));
    assert_int_equal(cci_destroy_endpoint(side.endpoint), CCI_EINVAL);
    assert_ok(cci_finalize());
    assert_contains(second, "tcp://127.0.0.1:");
    free(second);
}

static void far_host(struct peer *test, void *unused)
{
    struct side server;

    (void)unused;
    network_isolate();
    network_join(test, false);
    start_library(NULL);
    open_side(&server);
    peer_send(test, server.uri, URI_SIZE);
    accept_next(&server);
    expect_message(&server, "hello", 5);
    assert_ok(cci_finalize());
}

static void default_devices_are_named_after_interfaces(void)
{
    struct peer *far = peer_start(far_host, NULL);
    struct side client;
    char text[URI_SIZE];

    network_isolate();
    network_join(far, true);
    start_library(NULL);
    cci_device_t *const *devices = get_devices(3);
    snprintf(text, sizeof text, "sm%d", getpid());
    const char *const expected[][2] = { { "tcp", "cable" }, { "sock", "cable" }, { "sm", text } };
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(devices[i]->transport, expected[i][0]);
        assert_string_equal(devices[i]->name, expected[i][1]);
        assert_true(devices[i]->up);
        assert_null(devices[i]->conf_argv[0]);
        assert_int_equal(devices[i]->pci.bus, UINT32_MAX);
    }

    peer_receive(far, text, URI_SIZE);
    assert_contains(text, "tcp://" NETWORK_FAR ":");
    open_side(&client);
    request(&client, text, CCI_CONN_ATTR_RO);
    expect_connected(&client);
    assert_ok(cci_send(client.connection, "hello", 5, NULL, CCI_FLAG_BLOCKING));
    assert_ok(cci_finalize());
}

static void a_host_without_a_network_offers_loopback(void)
{
    network_isolate();
    start_library(NULL);
    assert_string_equal(get_devices(3)[0]->name, "lo");
}

static void cci_ctp_keeps_or_drops_transports(void)
{
    char printed[TEXT_SIZE];

    setenv("CCI_CTP", "gni,sm", 1);
    start_library(NULL);
    assert_string_equal(get_devices(1)[0]->transport, "sm");
    assert_ok(cci_finalize());

    setenv("CCI_CTP", "s", 1);
    assert_int_equal(try_init(printed), CCI_ERR_NOT_FOUND);
    assert_contains(printed, "CCI_CTP");

    setenv("CCI_CTP", "^tcp,verbs", 1);
    start_library(LOOPBACK_CONFIG "[b]\ntransport = sock\ninterface = lo\n");
    assert_string_equal(get_devices(1)[0]->transport, "sock");
}

static void devices_are_sorted_by_default_then_priority(void)
{
    start_library("[d]\ntransport=sm\n[c]\ntransport=tcp\nip=127.0.0.1\n"
                  "[b]\ntransport=sm\npriority=99\n[a]\ntransport=sm\npriority=0\ndefault=0\n");
    cci_device_t *const *devices = get_devices(4);
    for (int i = 0; i < 4; i++)
        assert_int_equal(devices[i]->name[0], 'a' + i);
}

static void assert_same_as_clean(const void *config, size_t length)
{
    char printed[TEXT_SIZE];

    use_config(config, length);
    assert_ok(try_init(printed));
    assert_string_equal(printed, "");
    cci_device_t *const *devices = get_devices(2);
    assert_string_equal(devices[0]->name, "Near");
    assert_string_equal(devices[0]->transport, "sm");
    assert_string_equal(devices[0]->conf_argv[1], "priority=80");
    assert_string_equal(devices[0]->conf_argv[2], "mine=Own");
    assert_null(devices[0]->conf_argv[3]);
    assert_string_equal(devices[1]->name, "far");
    assert_string_equal(devices[1]->conf_argv[0], "transport=tcp");
    assert_string_equal(devices[1]->conf_argv[1], "ip=127.0.0.1");
    assert_null(devices[1]->conf_argv[2]);
    assert_ok(cci_finalize());
}

#define CLEAN(end)                                                                                 \
    "[far]" end "transport = tcp" end "ip = 127.0.0.1" end "[Near]" end "transport = sm" end       \
    "priority = 80" end "mine = Own"
#define FIFTY "01234567890123456789012345678901234567890123456789"

static void a_file_gives_the_same_devices_however_it_was_saved(void)
{
    static const char *const files[] = {
        CLEAN("\n"),
        CLEAN("\r\n") "\r\n",
        CLEAN("\r"),
        "\xef\xbb\xbf  " CLEAN("\n"),
        CLEAN("\n\n \t  "),
        CLEAN(" \t\n"),
        CLEAN("\xc2\xa0\n\xc2\xa0"),
        CLEAN("# a [comment] = 1\n"),
        CLEAN(" ; another\n"),
        CLEAN(" # " FIFTY FIFTY FIFTY FIFTY FIFTY "\n"),
        "[far]\nTRANSPORT=TCP\nIP=127.0.0.1\n[ Near ]\nTransport =Sm\nPRIORITY= 80\nMINE: Own",
        "[far]\ntransport='tcp'\nip=\"127.0.0.1\"\n[Near]\ntransport=sm\npriority=80\nmine=Own",
    };
    static const char16_t wide[] = u"\ufeff" CLEAN("\r\n");

    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_same_as_clean(files[i], strlen(files[i]));
    assert_same_as_clean(wide, sizeof wide - sizeof *wide);
}

static void assert_reported(const char *config, size_t length, int status, int line,
                            const char *words)
{
    char printed[TEXT_SIZE];
    char place[64];

    use_config(config, length);
    assert_int_equal(try_init(printed), status);
    snprintf(place, sizeof place, "%s:%d: ", getenv("CCI_CONFIG"), line);
    assert_contains(printed, place);
    assert_contains(printed, words);
}

#define assert_broken(config, line, words)                                                         \
    assert_reported(config, sizeof(config) - 1, CCI_ERROR, line, words)

static void a_broken_file_is_refused_with_its_name_and_line(void)
{
    char printed[TEXT_SIZE];

    assert_broken("# first\r\ntransport = tcp\r\n", 2, "belongs to no device");
    assert_broken("[a\ntransport = sm\n", 1, "'[name]'");
    assert_broken("[]\ntransport = sm\n", 1, "'[name]'");
    assert_broken("[a] transport = sm\n", 1, "'[name]' alone");
    assert_broken("[" FIFTY "]\ntransport = sm\n", 1, "49 bytes");
    assert_broken(LOOPBACK_CONFIG "port 5000\nmtu = 1500\n", 4, "'key = value'");
    assert_broken(LOOPBACK_CONFIG "nonsense", 4, "'key = value'");
    assert_broken(LOOPBACK_CONFIG "= 5\n", 4, "'key = value'");
    assert_broken(LOOPBACK_CONFIG "port =\n", 4, "value is missing");
    assert_broken(LOOPBACK_CONFIG "port = \"5\n", 4, "closing quote");
    assert_broken(LOOPBACK_CONFIG "\nport = 65536\n", 5, "0 to 65535");
    assert_broken(LOOPBACK_CONFIG "mtu = 9,000\n", 4, "'9,000'");
    assert_broken(LOOPBACK_CONFIG "priority = high\n", 4, "'high'");
    assert_broken(LOOPBACK_CONFIG "transport = sm\n", 4, "has a transport already");
    assert_broken(LOOPBACK_CONFIG "x = " FIFTY FIFTY FIFTY FIFTY, 4, "too long");
    assert_broken(LOOPBACK_CONFIG "x = \0y\n", 4, "not text");
    assert_broken("[a]\ntransport = tcp\nip = 127.0.0\n", 3, "'127.0.0'");
    assert_broken("[a]\ntransport = tpc\n", 1, "not tcp, sock, sm or verbs");
    assert_broken("", 1, "without a usable device");

    setenv("CCI_CONFIG", "/proc/self/absent", 1);
    assert_int_equal(try_init(printed), CCI_ERROR);
    assert_contains(printed, "/proc/self/absent, which CCI_CONFIG names: No such file");
    setenv("CCI_CONFIG", "/", 1);
    assert_int_equal(try_init(printed), CCI_ERROR);
    assert_contains(printed, "Is a directory");
    start_library(LOOPBACK_CONFIG);
}

static void what_the_original_passes_over_gives_a_warning(void)
{
    static const char *const files[][2] = {
        { LOOPBACK_CONFIG "[b]\nport = 1\n", "no line such as 'transport" },
        { LOOPBACK_CONFIG "[b]\n", "no line such as 'transport" },
        { LOOPBACK_CONFIG "[b]\ntransport = gni\n", "its transport is not" },
        { LOOPBACK_CONFIG "[b]\ntransport = tcp\ninterface = absent0\n", "does not have" },
        { LOOPBACK_CONFIG "priority = 101\n", "priority is ignored" },
        { LOOPBACK_CONFIG "mtu = 1500 bytes\n", "'bytes' is ignored" },
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_reported(files[i][0], strlen(files[i][0]), CCI_SUCCESS, 4, files[i][1]);
        get_devices(1);
        assert_ok(cci_finalize());
    }
}

static void a_port_can_be_chosen_and_has_one_owner(void)
{
    struct side first, second;
    char config[TEXT_SIZE];

    network_isolate();
    snprintf(config, sizeof config, "%sport = 5000\n", LOOPBACK_CONFIG);
    start_library(config);
    open_side(&first);
    assert_string_equal(first.uri, "tcp://127.0.0.1:5000");
    cci_device_t *device = first.endpoint->device;
    assert_int_equal(cci_create_endpoint_at(device, "5000", 0, &second.endpoint, NULL), CCI_EBUSY);
    assert_int_equal(cci_create_endpoint_at(device, "65536", 0, &second.endpoint, NULL),
                     CCI_EINVAL);
    assert_int_equal(cci_create_endpoint_at(device, "1/2", 0, &second.endpoint, NULL), CCI_EINVAL);
    assert_int_equal(cci_create_endpoint_at(NULL, "5001", 0, &second.endpoint, NULL), CCI_EINVAL);
    assert_ok(cci_create_endpoint_at(device, "5001", 0, &second.endpoint, NULL));
    get_uri(second.endpoint, second.uri);
    assert_string_equal(second.uri, "tcp://127.0.0.1:5001");
}

/* The path makes the name this run's own. */
static void start_sm(pid_t run)
{
    char config[TEXT_SIZE];

    snprintf(config, sizeof config, "[sm]\ntransport=sm\npath=/run/%d/\npid=7\nid=32\n", run);
    start_library(config);
}

static void sm_owner(struct peer *test, void *unused)
{
    struct side server;

    (void)unused;
    start_sm(getppid());
    open_side(&server);
    peer_tell(test, "listening");
    accept_next(&server);
    await_death();
}

static void an_sm_name_is_known_beforehand_and_has_one_owner(void)
{
    struct peer *owner = peer_start(sm_owner, NULL);
    struct side client;
    cci_endpoint_t *heir;
    char host[80], uri[URI_SIZE];

    assert_int_equal(gethostname(host, sizeof host), 0);
    snprintf(uri, sizeof uri, "sm:///run/%d/%s/7/32", getpid(), host);
    start_sm(getpid());
    peer_await(owner, "listening");
    open_side(&client);
    assert_contains(client.uri, "/7/33");
    request(&client, uri, CCI_CONN_ATTR_RO);
    expect_connected(&client);

    cci_device_t *device = client.endpoint->device;
    assert_int_equal(cci_create_endpoint_at(device, "7", 0, &heir, NULL), CCI_EINVAL);
    assert_int_equal(cci_create_endpoint_at(device, "7/32", 0, &heir, NULL), CCI_EBUSY);
    peer_kill(owner);
    assert_int_equal(cci_connect(client.endpoint, uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL),
                     EHOSTUNREACH);
    assert_ok(cci_create_endpoint_at(device, "7/32", 0, &heir, NULL));
    assert_ok(cci_finalize());
}

static void every_kind_of_device_carries_a_small_rpc(void)
{
    char *rpc = pattern_new(494, 1);

    start_library(LOOPBACK_CONFIG "[b]\ntransport=sock\ninterface=LO\n[c]\ntransport=sm\n"
                                  "[d]\ntransport=verbs\nip=127.0.0.1\n");
    for (cci_device_t *const *device = get_devices(4); *device; device++) {
        struct side sides[2];
        for (size_t i = 0; i < 2; i++)
            assert_ok(cci_create_endpoint(*device, 0, &sides[i].endpoint, &sides[i].fd));
        get_uri(sides[1].endpoint, sides[1].uri);
        assert_ptr_equal(strstr(sides[1].uri, (*device)->transport), sides[1].uri);
        join(&sides[0], &sides[1], CCI_CONN_ATTR_RO);
        assert_ok(cci_send(sides[0].connection, rpc, 494, NULL, 0));
        expect_message(&sides[1], rpc, 494);
    }
    assert_ok(cci_finalize());
    free(rpc);
}

static void a_connection_allows_the_size_of_either_device(void)
{
    struct side small, large;

    start_library(LOOPBACK_CONFIG "mtu=1500\n[jumbo]\ntransport=tcp\nip=127.0.0.1\nmtu=65536\n");
    open_side(&small);
    assert_int_equal(small.endpoint->device->max_send_size, 1492);
    assert_ok(cci_create_endpoint(get_devices(2)[1], 0, &large.endpoint, &large.fd));
    get_uri(large.endpoint, large.uri);
    for (int turn = 0; turn < 2; turn++) {
        join(turn ? &small : &large, turn ? &large : &small, CCI_CONN_ATTR_RO);
        assert_int_equal(small.connection->max_send_size, 8992);
        assert_int_equal(large.connection->max_send_size, 8992);
    }
    char *message = pattern_new(8992, 1);
    assert_ok(cci_send(large.connection, message, 8992, NULL, 0));
    expect_message(&small, message, 8992);
    assert_ok(cci_finalize());
    free(message);
}

static void options_read_back_and_connections_inherit_them(void)
{
    struct side client, server;
    cci_alignment_t alignment = { 1, 1, 1, 1, 1, 1 };

    open_side(&client);
    open_side(&server);
    assert_ok(cci_get_opt(client.endpoint, CCI_OPT_ENDPT_RMA_ALIGN, &alignment));
    assert_filled(&alignment, sizeof alignment, 0);
    for (cci_opt_name_t name = 0; name <= CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT; name++) {
        bool is_count =
            name == CCI_OPT_ENDPT_RECV_BUF_COUNT || name == CCI_OPT_ENDPT_SEND_BUF_COUNT;
        uint32_t value = is_count ? 100 + name : 100000000 + name;
        assert_int_equal(get_number(client.endpoint, name), is_count ? 16384 : 0);
        assert_int_equal(set_number(client.endpoint, name, 0), is_count ? CCI_EINVAL : CCI_SUCCESS);
        assert_ok(set_number(client.endpoint, name, value));
        assert_int_equal(get_number(client.endpoint, name), value);
    }
    join(&client, &server, CCI_CONN_ATTR_RO);
    assert_int_equal(get_number(client.connection, CCI_OPT_CONN_SEND_TIMEOUT), 100000000);
    assert_int_equal(get_number(client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT), 100000003);

    assert_int_equal(set_number(client.endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT, 9), CCI_EBUSY);
    assert_int_equal(set_number(client.endpoint, CCI_OPT_ENDPT_URI, 9), CCI_EINVAL);
    assert_int_equal(set_number(client.endpoint, 8, 9), CCI_EINVAL);
    assert_int_equal(set_number(NULL, CCI_OPT_ENDPT_SEND_TIMEOUT, 9), CCI_EINVAL);
    assert_int_equal(cci_get_opt(client.endpoint, CCI_OPT_ENDPT_URI, NULL), CCI_EINVAL);
    assert_ok(cci_finalize());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(initializations_are_counted_and_can_begin_again),
        ISOLATED_TEST(each_uri_is_the_callers_to_free),
        ISOLATED_TEST(default_devices_are_named_after_interfaces),
        ISOLATED_TEST(a_host_without_a_network_offers_loopback),
        ISOLATED_TEST(cci_ctp_keeps_or_drops_transports),
        ISOLATED_TEST(devices_are_sorted_by_default_then_priority),
        ISOLATED_TEST(a_file_gives_the_same_devices_however_it_was_saved),
        ISOLATED_TEST(a_broken_file_is_refused_with_its_name_and_line),
        ISOLATED_TEST(what_the_original_passes_over_gives_a_warning),
        ISOLATED_TEST(a_port_can_be_chosen_and_has_one_owner),
        ISOLATED_TEST(an_sm_name_is_known_beforehand_and_has_one_owner),
        ISOLATED_TEST(every_kind_of_device_carries_a_small_rpc),
        ISOLATED_TEST(a_connection_allows_the_size_of_either_device),
        ISOLATED_TEST(options_read_back_and_connections_inherit_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
