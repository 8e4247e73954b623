/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks that the harness notices failures: every other test relies on it. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void role_fn(struct peer *parent, void *arg);

static role_fn *role_on_trial;

static void run_role_on_trial(void)
{
    peer_tell(peer_start(role_on_trial, NULL), "go");
}

/* How many tests fail in a silenced cmocka run whose one test has `role` as its peer. */
static int failures_with(role_fn *role)
{
    role_on_trial = role;
    pid_t pid = fork();
    assert_return_code(pid, errno);
    if (pid == 0) {
        int null = open("/dev/null", O_WRONLY);
        dup2(null, STDOUT_FILENO);
        dup2(null, STDERR_FILENO);
        cmocka_set_test_filter("*");
        const struct CMUnitTest tests[] = { ISOLATED_TEST(run_role_on_trial) };
        _exit(cmocka_run_group_tests(tests, NULL, NULL));
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void behave(struct peer *parent, void *arg)
{
    (void)arg;
    peer_await(parent, "go");
    uint8_t data[21];
    pattern_fill(data, sizeof(data), 1);
    assert_pattern(data, sizeof(data), 1);
}

static void fail_an_assertion(struct peer *parent, void *arg)
{
    peer_await(parent, "go");
    assert_non_null(arg);
}

static void crash(struct peer *parent, void *arg)
{
    (void)arg;
    peer_await(parent, "go");
    raise(SIGSEGV);
}

static void await_another_step(struct peer *parent, void *arg)
{
    (void)arg;
    peer_await(parent, "stop");
}

static size_t spoiled_byte;

static void spoil_a_pattern(struct peer *parent, void *arg)
{
    (void)arg;
    peer_await(parent, "go");
    uint8_t data[21];
    pattern_fill(data, sizeof(data), 1);
    data[spoiled_byte] ^= 1;
    assert_pattern(data, sizeof(data), 1);
}

static void leak(struct peer *parent, void *arg)
{
    (void)arg;
    peer_await(parent, "go");
    for (int i = 0; i < 100; i++)
        pattern_new(100, 0);
}

static void a_peer_that_behaves_passes(void **state)
{
    (void)state;
    assert_int_equal(failures_with(behave), 0);
}

static void a_peer_that_fails_fails_the_test(void **state)
{
    (void)state;
    assert_int_equal(failures_with(fail_an_assertion), 1);
    assert_int_equal(failures_with(crash), 1);
    assert_int_equal(failures_with(await_another_step), 1);
}

static void one_wrong_bit_fails_a_pattern(void **state)
{
    (void)state;
    for (spoiled_byte = 0; spoiled_byte < 21; spoiled_byte += 5)
        assert_int_equal(failures_with(spoil_a_pattern), 1);
}

static void a_leak_fails_the_test_under_asan_only(void **state)
{
    (void)state;
    assert_int_equal(failures_with(leak), UNDER_ASAN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_peer_that_behaves_passes),
        cmocka_unit_test(a_peer_that_fails_fails_the_test),
        cmocka_unit_test(one_wrong_bit_fails_a_pattern),
        cmocka_unit_test(a_leak_fails_the_test_under_asan_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
