/* SPDX-License-Identifier: BSD-3-Clause */
/* Who gets in when there is a key. */
#include "keys.h"

#include <dlfcn.h>

static void listen_with(const char *key_file)
{
    enter_scratch_directory();
    assert_ok(weft_keygen("key"));
    assert_ok(weft_keygen("other"));
    side_open(WITH_KEY(key_file));
    side_listen(any_port());
}

static void assert_denied(const char *key_file, const char *cause)
{
    char reason[WEFT_TEXT_SIZE];
    assert_status(probe_with(key_file, reason), WEFT_E_DENIED);
    assert_contains(reason, cause);
    assert_contains(reason, "WEFT_KEY_FILE");
}

static void a_wrong_or_absent_key_is_refused_and_the_right_one_served(void)
{
    listen_with("key");
    assert_denied("other", "the same key on both sides");
    assert_denied(NULL, "only peers with its key");
    assert_ok(probe_with("key", NULL));
    side_finish(); /* which checks that the program heard of none of them */
}

static void a_dialler_with_a_key_never_falls_back_to_plain_text(void)
{
    listen_with(NULL);
    assert_denied("key", "does not speak TLS");
    side_finish();
}

static void transports_that_cannot_encrypt_are_not_allowed(void)
{
    static const char *const names[] = { "verbs", "ucx" };
    weft_context *context;
    setenv("WEFT_TRANSPORT", "ucx,verbs,tcp", 1);
    listen_with("key");
    assert_string_equal(fact_about(WEFT_FACT_SETTING, "WEFT_TRANSPORT").value, "tcp");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(fact_about(WEFT_FACT_TRANSPORT, names[i]).value, "not allowed");
        assert_error(
            weft_connect(new_conn(NULL), me.address, OPTIONS(connect, .transports = names[i])),
            WEFT_E_NO_TRANSPORT, "WEFT_KEY_FILE");
        setenv("WEFT_TRANSPORT", names[i], 1);
        assert_error(weft_open(WITH_KEY("key"), &context, NULL), WEFT_E_NO_TRANSPORT,
                     "cannot encrypt");
    }
    side_finish();
}

static void a_dialler_without_the_key_cannot_get_in_by_ucx(void)
{
    weft_context *context;
    setenv("WEFT_TRANSPORT", "ucx,tcp", 1);
    listen_with("key");
    setenv("WEFT_TRANSPORT", "ucx", 1);
    if (weft_open(NULL, &context, NULL) < 0)
        skip_because("it needs the ucx transport");
    assert_ok(weft_close(context));
    assert_denied(NULL, "only peers with its key");
    side_close();
}

static void tls_as_a_transport_demands_a_key(void)
{
    weft_context *context;
    setenv("WEFT_TRANSPORT", "shm,TLS", 1);
    assert_error(weft_open(NULL, &context, NULL), WEFT_E_SETTING, "needs a key");
    listen_with("key");
    assert_string_equal(fact_about(WEFT_FACT_FEATURE, "tls").value, "works");
    side_finish();
}

static void the_same_key_reaches_the_best_transport(void)
{
    enter_scratch_directory();
    assert_ok(weft_keygen("key"));
    if (transport_is("tcp"))
        setenv("WEFT_TRANSPORT", "tls", 1); /* establish() checks that this is the one in use */
    side_split(false);
    side_open(WITH_KEY("key"));
    side_listen(any_port());
    exchange_messages(establish(NULL));
    side_finish();
}

static int status_while_loading = WEFT_E_STATE;

void while_loading(void)
{
    status_while_loading = probe_with("key", NULL);
}

static void a_library_can_connect_from_its_constructor(void)
{
    listen_with("key");
    assert_non_null(dlopen(PLUGIN, RTLD_NOW));
    assert_ok(status_while_loading);
    side_finish();
}

/* As happens at exit, in a program that used OpenSSL before Weft did. */
static void a_caller_after_openssl_has_cleaned_up_crashes_nothing(void)
{
    void (*clean_up)(void);
    listen_with("key");
    void *module = dlopen(TLS_MODULE, RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(module);
    if (!dlsym(module, "OPENSSL_atexit"))
        skip_because("OpenSSL 4 cleans up only in its destructor");
    *(void **)&clean_up = dlsym(module, "OPENSSL_cleanup");
    assert_non_null(clean_up);
    clean_up();
    assert_status(probe_with(NULL, NULL), WEFT_E_REFUSED);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_wrong_or_absent_key_is_refused_and_the_right_one_served),
        ISOLATED_TEST(a_dialler_with_a_key_never_falls_back_to_plain_text),
        ISOLATED_TEST(transports_that_cannot_encrypt_are_not_allowed),
        ISOLATED_TEST(a_dialler_without_the_key_cannot_get_in_by_ucx),
        ISOLATED_TEST(tls_as_a_transport_demands_a_key),
        ISOLATED_TEST(the_same_key_reaches_the_best_transport),
        ISOLATED_TEST(a_library_can_connect_from_its_constructor),
        ISOLATED_TEST(a_caller_after_openssl_has_cleaned_up_crashes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
