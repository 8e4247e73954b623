/* SPDX-License-Identifier: BSD-3-Clause */
/* What is peculiar to the ucx pipe: how UCX is tamed, and what happens where it cannot work. */
#include "fixture.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

static void open_pair(void)
{
    side_open(NULL);
    side_listen(LOOPBACK ":0");
}

static void connect_pair(void)
{
    open_pair();
    me.conn = establish(NULL);
    exchange_messages(me.conn);
}

static void loading_leaves_the_environment_as_it_was(void)
{
    setenv("UCX_HANDLE_ERRORS", "bt", 1);
    unsetenv("UCX_LOG_LEVEL");
    char **list = environ;
    assert_null(dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD));
    side_open(NULL);
    assert_non_null(dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD));
    assert_ptr_equal(environ, list);
    assert_string_equal(getenv("UCX_HANDLE_ERRORS"), "bt");
    assert_null(getenv("UCX_LOG_LEVEL"));
    side_finish();
}

static _Atomic bool loading;

static void *watch_environment(void *list)
{
    loading = true;
    while (loading)
        assert_ptr_equal(*(char **volatile *)&environ, list);
    return NULL;
}

/* If it were swapped for a moment, another thread's setenv() would be lost, or free the list. */
static void other_threads_see_no_other_environment_meanwhile(void)
{
    pthread_t watcher;
    pthread_create(&watcher, NULL, watch_environment, environ);
    WAIT_UNTIL(loading);
    side_open(NULL);
    loading = false;
    pthread_join(watcher, NULL);
    side_finish();
}

static void ucx_takes_no_closed_standard_descriptor(void)
{
    side_split(false);
    close(STDOUT_FILENO);
    connect_pair();
    assert_true(fcntl(STDOUT_FILENO, F_GETFL) & O_PATH);
    assert_int_equal(write(STDOUT_FILENO, "stray", 5), -1);
    assert_int_equal(errno, EBADF);
    meet("printed");
    side_close();
    assert_int_equal(fcntl(STDOUT_FILENO, F_GETFD), -1);
    side_finish();
}

/* UCX hooks a function by overwriting its first instructions. */
static void no_setting_brings_back_signal_handlers_or_memory_hooks(void)
{
    setenv("UCX_HANDLE_ERRORS", "bt", 1);
    setenv("UCX_DEBUG_SIGNO", "HUP", 1);
    setenv("UCX_MEM_EVENTS", "yes", 1);
    setenv("UCX_RCACHE_ENABLE", "try", 1);
    side_split(false);
    static const int signals[] = { SIGHUP, SIGSEGV };
    struct sigaction before[COUNT_OF(signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &before[i]);
    const void *function = dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap");
    uint8_t code[16];
    memcpy(code, function, sizeof(code));

    connect_pair();
    assert_memory_equal(function, code, sizeof(code));
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction after;
        sigaction(signals[i], NULL, &after);
        assert_true(after.sa_handler == before[i].sa_handler);
    }
    side_finish();
}

static void connect_with_output_to(struct peer *parent, void *fd)
{
    (void)parent;
    dup2(*(int *)fd, STDOUT_FILENO);
    side_split(false);
    connect_pair();
    side_finish();
}

static void ucx_logs_when_asked(void)
{
    int fd = memory_file();
    setenv("UCX_LOG_LEVEL", "info", 1);
    peer_finish(peer_start(connect_with_output_to, &fd));
    assert_contains(file_text(fd), "UCX  INFO");
}

/* ---- Where UCX cannot work ---- */

static void expect_tcp_because(const char *reason)
{
    setenv("WEFT_TRANSPORT", "tcp", 1); /* for the fixture: the context has read its settings */
    me.conn = establish(NULL);
    weft_conn_info info = conn_info(me.conn);
    assert_contains(info.why, reason);
    exchange_messages(me.conn);
}

static void fall_back(bool at_client, const char *name, const char *value, const char *reason)
{
    setenv("WEFT_TRANSPORT", "ucx,tcp", 1);
    side_split(false);
    if (me.is_client == at_client)
        setenv(name, value, 1);
    open_pair();
    expect_tcp_because(reason);
    side_finish();
}

static void a_dialler_whose_ucx_does_not_start_falls_back(void)
{
    fall_back(true, "UCX_TLS", "pigeon", "(UCX cannot start");
}

static void a_listener_whose_ucx_does_not_start_falls_back(void)
{
    fall_back(false, "UCX_TLS", "pigeon", "at the listener, UCX cannot start");
}

static void sides_with_no_network_in_common_fall_back(void)
{
    fall_back(false, "UCX_TLS", "sysv", "UCX cannot reach the peer");
}

/* UCX itself could abort. */
static void a_shortage_of_descriptors_falls_back(void)
{
    setenv("WEFT_TRANSPORT", "ucx,tcp", 1);
    side_split(false);
    open_pair();
    if (me.is_client)
        limit_descriptors(count_descriptors() + 8);
    expect_tcp_because("ulimit");
    limit_descriptors(256);
    side_finish();
}

static void be_refused_after_fork(struct peer *parent, void *arg)
{
    (void)arg;
    side_open(NULL);
    assert_ok(weft_dial(me.queue, me.address, &me.conn));
    expect(WEFT_CLOSED, WEFT_E_NO_TRANSPORT);
    weft_conn_info info = conn_info(me.conn);
    assert_contains(info.reason, "fork()");
    side_close();
    peer_tell(parent, "leaving");
    _exit(EXIT_SUCCESS); /* sanitizers would report the parent's threads and memory */
}

static void a_child_forked_amid_links_is_refused_and_disturbs_nothing(void)
{
    if (UNDER_TSAN)
        skip_because("TSan cannot start a thread after a fork() of several");
    if (me.is_client) {
        struct peer *child = peer_start(be_refused_after_fork, NULL);
        peer_await(child, "leaving");
        peer_finish(child);
    }
    exchange_messages(me.conn);
}

static void a_child_forked_after_the_last_link_can_use_ucx(void)
{
    for (int round = 0; round < 2; round++) {
        side_split(false);
        connect_pair();
        side_finish();
        peer_finish(me.peer);
    }
}

/* ---- Resources ---- */

static void a_link_that_ends_gives_back_its_descriptors(void)
{
    size_t before = count_descriptors();
    me.conn = establish(NULL);
    if (!me.is_parent)
        await_death();
    assert_true(count_descriptors() > before + 4);
    kill_peer();
    expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
    WAIT_UNTIL(count_descriptors() <= before + 3); /* one for jobs, and two that the waits used */
}

/* Its shared memory has no event for room to send. */
static void ucxs_shared_memory_works_on_request_and_waits_without_spinning(void)
{
    const int64_t span_us = SECOND / 4;
    setenv("UCX_TLS", "sysv", 1);
    side_split(false);
    connect_pair();
    weft_conn *conns[8]; /* their windows hold more than UCX does */
    for (size_t i = 0; i < COUNT_OF(conns); i++)
        conns[i] = establish(NULL);
    if (me.is_client) {
        uint8_t *data = scratch_pattern(MIB, 1);
        peer_stop(me.peer);
        for (size_t i = 0; i < COUNT_OF(conns); i++)
            assert_ok(weft_send(conns[i], data, MIB, 0, WEFT_DELIVERED));
        expect_quiet();
        int64_t cpu = cpu_time_us();
        check_no_event(me.queue, span_us, HERE);
        assert_in_range(cpu_time_us() - cpu, 0, span_us / 2);
        peer_resume(me.peer);
    }
    for (size_t i = 0; !me.is_client && i < COUNT_OF(conns); i++)
        assert_ok(weft_recv(conns[i], scratch(MIB), MIB, 0));
    for (size_t i = 0; i < COUNT_OF(conns); i++)
        assert_pattern(expect(me.is_client ? WEFT_SEND : WEFT_RECV, WEFT_OK).data, MIB, 1);
    side_finish();
}

int main(void)
{
    setenv("WEFT_TRANSPORT", "ucx", 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(loading_leaves_the_environment_as_it_was),
        ISOLATED_TEST(other_threads_see_no_other_environment_meanwhile),
        ISOLATED_TEST(ucx_takes_no_closed_standard_descriptor),
        ISOLATED_TEST(no_setting_brings_back_signal_handlers_or_memory_hooks),
        ISOLATED_TEST(ucx_logs_when_asked),
        ISOLATED_TEST(a_dialler_whose_ucx_does_not_start_falls_back),
        ISOLATED_TEST(a_listener_whose_ucx_does_not_start_falls_back),
        ISOLATED_TEST(sides_with_no_network_in_common_fall_back),
        ISOLATED_TEST(a_shortage_of_descriptors_falls_back),
        CONNECTED_TEST(a_child_forked_amid_links_is_refused_and_disturbs_nothing),
        ISOLATED_TEST(a_child_forked_after_the_last_link_can_use_ucx),
        PAIR_TEST(a_link_that_ends_gives_back_its_descriptors),
        ISOLATED_TEST(ucxs_shared_memory_works_on_request_and_waits_without_spinning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
