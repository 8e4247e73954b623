/* SPDX-License-Identifier: BSD-3-Clause */
/* Settings, the options that stand for them, and the choice of a transport. */
#include "fixture.h"

#define CONTEXT_OPTIONS(...) (&(weft_options){ .size = sizeof(weft_options), __VA_ARGS__ })

struct lookup {
    uint32_t kind;
    const char *name;
    uint32_t last_kind;
    char value[WEFT_TEXT_SIZE];
};

static void look_up(const weft_fact *fact, void *user)
{
    struct lookup *lookup = user;
    assert_in_range(fact->kind, lookup->last_kind, WEFT_FACT_LIMIT);
    lookup->last_kind = fact->kind;
    assert_string_not_equal(fact->name, "");
    assert_string_not_equal(fact->text, "");
    if (fact->kind == lookup->kind && strcmp(fact->name, lookup->name) == 0)
        snprintf(lookup->value, sizeof(lookup->value), "%s", fact->value);
}

/* The value of a fact in a new context; valid until the next call. */
static const char *fact_with(const weft_options *options, uint32_t kind, const char *name)
{
    static struct lookup lookup;
    lookup = (struct lookup){ kind, name, WEFT_FACT_TRANSPORT, "no such fact" };
    weft_context *context;
    assert_ok(weft_open(options, &context, NULL));
    assert_ok(weft_describe(context, look_up, &lookup));
    assert_int_equal(lookup.last_kind, WEFT_FACT_LIMIT);
    assert_ok(weft_close(context));
    return lookup.value;
}

static const char *setting(const char *name)
{
    return fact_with(NULL, WEFT_FACT_SETTING, name);
}

static void a_context_describes_its_transports_and_settings(void)
{
    static const char *const names[] = { "WEFT_TRANSPORT", "WEFT_LOG", "WEFT_KEY_FILE",
                                         "WEFT_SHM_DIR", "WEFT_PEER_TIMEOUT" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_not_equal(setting(names[i]), "no such fact");
    assert_string_equal(setting("WEFT_TRANSPORT"), "shm,verbs,tcp");
    assert_int_equal(strtol(setting("WEFT_PEER_TIMEOUT"), NULL, 10), 10);
    assert_string_equal(fact_with(NULL, WEFT_FACT_TRANSPORT, "shm"), "works");
    assert_string_equal(fact_with(NULL, WEFT_FACT_TRANSPORT, "tcp"), "works");
    setenv("WEFT_TRANSPORT", "tcp", 1);
    assert_string_equal(fact_with(NULL, WEFT_FACT_TRANSPORT, "shm"), "not allowed");
}

static void settings_tolerate_letter_case_and_spaces(void)
{
    static const char *const spellings[] = { "TCP,SHM", " tcp , Shm ", "\ttcp,\tshm\r\n" };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        setenv("WEFT_TRANSPORT", spellings[i], 1);
        assert_string_equal(setting("WEFT_TRANSPORT"), "tcp,shm");
    }
    setenv("WEFT_PEER_TIMEOUT", " 7 ", 1);
    assert_int_equal(strtol(setting("WEFT_PEER_TIMEOUT"), NULL, 10), 7);
    setenv("WEFT_LOG", " INFO ", 1);
    assert_string_equal(setting("WEFT_LOG"), "info");
}

static void an_empty_setting_is_the_default(void)
{
    setenv("WEFT_TRANSPORT", "", 1);
    setenv("WEFT_LOG", "", 1);
    setenv("WEFT_KEY_FILE", "", 1);
    setenv("WEFT_SHM_DIR", "", 1);
    setenv("WEFT_PEER_TIMEOUT", " ", 1);
    assert_string_equal(setting("WEFT_TRANSPORT"), "shm,verbs,tcp");
}

static void an_unknown_value_is_named_with_its_setting(void)
{
    static const char *const settings[][3] = {
        { "WEFT_TRANSPORT", "pigeon", "pigeon" },
        { "WEFT_TRANSPORT", "tcp,smh", "smh" },
        { "WEFT_LOG", "loud", "loud" },
        { "WEFT_PEER_TIMEOUT", "soon", "soon" },
        { "WEFT_PEER_TIMEOUT", "-5", "-5" },
        { "WEFT_PEER_TIMEOUT", "5 apples", "5 apples" },
        { "WEFT_PEER_TIMEOUT", "nan", "nan" },
        { "WEFT_PEER_TIMEOUT", "1e99", "1e99" },
        { "WEFT_RDMA_TRAFFIC_CLASS", "256", "256" },
        { "WEFT_RDMA_TRAFFIC_CLASS", "-0", "-0" },
    };
    weft_context *context;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        setenv(settings[i][0], settings[i][1], 1);
        assert_error(weft_open(NULL, &context, NULL), WEFT_E_SETTING, settings[i][0]);
        assert_contains(weft_last_error(), settings[i][2]);
        unsetenv(settings[i][0]);
    }
    assert_error(weft_open(CONTEXT_OPTIONS(.transports = "pigeon"), &context, NULL), WEFT_E_SETTING,
                 "pigeon");
    assert_true(count_threads() == 1 || UNDER_TSAN);
}

/* Ignoring it would send in the clear what the user meant to protect. */
static void a_key_file_that_cannot_be_used_is_an_error(void)
{
    weft_context *context;
    setenv("WEFT_KEY_FILE", "/dev/null", 1);
    assert_error(weft_open(NULL, &context, NULL), WEFT_E_KEY_FILE, "WEFT_KEY_FILE");
}

static void options_come_first_but_cannot_widen_the_transports(void)
{
    setenv("WEFT_PEER_TIMEOUT", "7", 1);
    const char *timeout = fact_with(CONTEXT_OPTIONS(.peer_timeout_us = 20 * SECOND),
                                    WEFT_FACT_SETTING, "WEFT_PEER_TIMEOUT");
    assert_int_equal(strtol(timeout, NULL, 10), 20);

    weft_context *context;
    setenv("WEFT_TRANSPORT", "tcp", 1);
    assert_string_equal(
        fact_with(CONTEXT_OPTIONS(.transports = "shm,tcp"), WEFT_FACT_SETTING, "WEFT_TRANSPORT"),
        "tcp");
    assert_error(weft_open(CONTEXT_OPTIONS(.transports = "shm"), &context, NULL),
                 WEFT_E_NO_TRANSPORT, "WEFT_TRANSPORT");
}

static void open_pair(const weft_options *client, const weft_options *server)
{
    side_split(false);
    side_open(me.is_client ? client : server);
    side_listen(LOOPBACK ":0");
}

/* Connects, and checks the transport chosen and that the reason mentions one passed over. */
static void expect_choice(const char *chosen, const char *passed_over)
{
    setenv("WEFT_TRANSPORT", chosen, 1); /* for the fixture: the context has read its settings */
    me.conn = establish(NULL);
    weft_conn_info info = conn_info(me.conn);
    if (me.is_client)
        assert_contains(info.why, passed_over);
    exchange_messages(me.conn);
}

static void one_host_uses_shm_by_default(void)
{
    open_pair(NULL, NULL);
    expect_choice("shm", "");
    side_finish();
}

static void the_order_of_preference_is_followed(void)
{
    open_pair(CONTEXT_OPTIONS(.transports = "tcp,shm"), CONTEXT_OPTIONS(.transports = "tcp,shm"));
    expect_choice("tcp", "");
    side_finish();
}

static void a_transport_that_the_peer_forbids_is_passed_over(void)
{
    open_pair(NULL, CONTEXT_OPTIONS(.transports = "tcp"));
    expect_choice("tcp", "shm");
    side_finish();
}

static void no_transport_outside_either_list_is_used(void)
{
    open_pair(CONTEXT_OPTIONS(.transports = "shm"), CONTEXT_OPTIONS(.transports = "tcp"));
    if (me.is_client) {
        assert_ok(weft_dial(me.queue, me.address, &me.conn));
        expect(WEFT_CLOSED, WEFT_E_NO_TRANSPORT);
        weft_conn_info info = conn_info(me.conn);
        assert_contains(info.reason, "shm");
    }
    side_finish();
}

static void one_key_serves_every_transport(void)
{
    open_pair(NULL, NULL);
    me.allocates = true;
    struct area area = publish(me.is_client ? NULL : area_new(2, ALLOW_ALL, NULL).region);
    static const char *const transports[] = { "shm", "tcp" };
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        if (me.is_client) {
            side_close();
            unsetenv("WEFT_TRANSPORT");
            side_open(CONTEXT_OPTIONS(.transports = transports[i]));
        }
        expect_choice(transports[i], "");
        if (me.is_client) {
            assert_ok(weft_write(me.conn, transports[i], 1, at(area.remote, i), 0, WEFT_SILENT));
            assert_ok(weft_disconnect(me.conn));
        }
        expect(WEFT_CLOSED, WEFT_OK);
    }
    if (!me.is_client)
        assert_memory_equal(area.data, "st", 2);
    side_finish();
}

static void open_pair_on_two_networks(const weft_options *options)
{
    side_split(false);
    network_isolate();
    network_join(me.peer, me.is_client);
    side_open(options);
    side_listen(NETWORK_FAR ":0");
}

static void separate_hosts_fall_back_to_tcp_and_say_why(void)
{
    open_pair_on_two_networks(NULL);
    expect_choice("tcp", "shm");
    side_finish();
}

static void containers_that_share_a_directory_use_shm_and_leave_it_empty(void)
{
    char directory[] = "/tmp/weft-test-XXXXXX";
    network_isolate(); /* skips, if it must, before there is anything to remove */
    assert_non_null(mkdtemp(directory));
    open_pair_on_two_networks(CONTEXT_OPTIONS(.shm_dir = directory));
    expect_choice("shm", "");
    assert_int_equal(count_entries(directory), 0);
    side_finish();
    assert_return_code(rmdir(directory), errno);
}

int main(void)
{
    unsetenv("WEFT_TRANSPORT");
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_context_describes_its_transports_and_settings),
        ISOLATED_TEST(settings_tolerate_letter_case_and_spaces),
        ISOLATED_TEST(an_empty_setting_is_the_default),
        ISOLATED_TEST(an_unknown_value_is_named_with_its_setting),
        ISOLATED_TEST(a_key_file_that_cannot_be_used_is_an_error),
        ISOLATED_TEST(options_come_first_but_cannot_widen_the_transports),
        ISOLATED_TEST(one_host_uses_shm_by_default),
        ISOLATED_TEST(the_order_of_preference_is_followed),
        ISOLATED_TEST(a_transport_that_the_peer_forbids_is_passed_over),
        ISOLATED_TEST(no_transport_outside_either_list_is_used),
        ISOLATED_TEST(one_key_serves_every_transport),
        ISOLATED_TEST(separate_hosts_fall_back_to_tcp_and_say_why),
        ISOLATED_TEST(containers_that_share_a_directory_use_shm_and_leave_it_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
