/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 8: Weft is a good guest in its process and on its machine. */
#include "fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

static void listen_and_work_out(void)
{
    side_listen(any_port());
    work_out();
}

static void no_thread_runs_before_the_first_context(void)
{
    size_t threads = count_threads();
    assert_true(threads == 1 || UNDER_TSAN);
    assert_string_equal(weft_version(), WEFT_VERSION);
    assert_status(weft_close(NULL), WEFT_E_NULL);
    assert_int_equal(count_threads(), threads);
    side_open(NULL);
    assert_true(count_threads() == 2 || UNDER_TSAN);
    side_finish();
}

static void signal_dispositions_and_the_mask_are_untouched(void)
{
    side_split(false);
    struct sigaction before[NSIG] = { 0 };
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    side_open(NULL);
    listen_and_work_out();
    sigset_t blocked_after;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked_after);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = { 0 };
        sigaction(number, NULL, &after);
        assert_true(after.sa_handler == before[number].sa_handler);
        assert_int_equal(sigismember(&blocked_after, number), sigismember(&blocked, number));
    }
    side_finish();
}

/* If a thread of Weft's or UCX's took it, its default action would end the process. */
static void a_signal_that_the_program_blocks_stays_pending(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
    assert_return_code(kill(getpid(), SIGUSR1), errno);
    sleep_us(QUIET_US);
    assert_int_equal(sigtimedwait(&set, NULL, &(struct timespec){ 0 }), SIGUSR1);
}

static void ignore(int number)
{
    (void)number;
}

static void traffic_survives_a_storm_of_signals(void)
{
    side_split(false);
    side_open(NULL);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
    struct timeval period = { .tv_usec = SCALED(500, 20000) };
    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
    listen_and_work_out();
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    side_finish();
}

/* The lock keeps the death a secret, so that the sends go to a pipe with no reader. */
static void sending_to_a_dead_peer_raises_no_sigpipe(void)
{
    if (!me.is_parent)
        await_death();
    signal(SIGPIPE, SIG_DFL);
    assert_ok(weft_lock(me.context));
    kill_peer();
    uint8_t *data = scratch(100 * KIB);
    int posted = 0;
    for (; posted < 5 && weft_send(me.conn, data, 100 * KIB, 0, WEFT_DELIVERED) == 0; posted++)
        sleep_us(MILLISECOND);
    assert_ok(weft_unlock(me.context));
    for (int i = 0; i < posted; i++)
        expect(WEFT_SEND, i == 0 ? lost_as(WEFT_E_PEER_DIED, true) : WEFT_E_CANCELLED);
    expect(WEFT_CLOSED, lost_as(WEFT_E_PEER_DIED, true));
}

static void work_out_with_output_to(struct peer *parent, void *fd)
{
    (void)parent;
    dup2(*(int *)fd, STDOUT_FILENO);
    dup2(*(int *)fd, STDERR_FILENO);
    side_split(false);
    side_open(NULL);
    listen_and_work_out();
    side_finish();
}

static const char *output_of_a_work_out(void)
{
    int fd = memory_file();
    peer_finish(peer_start(work_out_with_output_to, &fd));
    return file_text(fd);
}

static void nothing_is_printed_unless_asked(void)
{
    assert_string_equal(output_of_a_work_out(), "");
    setenv("WEFT_LOG", " Info ", 1);
    assert_contains(output_of_a_work_out(), transport());
}

/* A killed process cannot tidy up, so nothing may be there while it runs either. */
static void no_files_are_made(void)
{
    char directory[] = "/tmp/weft-test-XXXXXX";
    assert_non_null(mkdtemp(directory));
    assert_return_code(chdir(directory), errno);
    setenv("TMPDIR", directory, 1);
    setenv("XDG_RUNTIME_DIR", directory, 1);
    side_split(false);
    side_open(NULL);
    listen_and_work_out();
    assert_int_equal(count_entries("."), 0);
    assert_int_equal(count_mappings("/dev/shm"), 0);
    side_finish();
    assert_return_code(rmdir(directory), errno);
}

static void no_root_locked_memory_or_ptrace_is_needed(void)
{
    become_user(ORDINARY_ID);
    rlim_t locked = on_adapter() ? 8 * MIB : 0; /* an adapter does need it: Linux's default */
    assert_return_code(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ locked, locked }), errno);
    /* Denies ptrace and its kin, but LeakSanitizer needs it. */
    assert_return_code(prctl(PR_SET_DUMPABLE, UNDER_ASAN), errno);
    side_split(false);
    side_open(NULL);
    listen_and_work_out();
    side_finish();
}

static size_t count_sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_nvcsw;
}

static void an_idle_context_uses_no_cpu(void)
{
    const int64_t span_us = SCALED(SECOND / 4, SECOND);
    exchange_messages(me.conn);
    for (int waiting = 0; waiting < 2; waiting++) {
        int64_t cpu = cpu_time_us();
        size_t sleeps = count_sleeps();
        if (waiting)
            check_no_event(me.queue, span_us, HERE);
        else
            sleep_us(span_us);
        assert_in_range(cpu_time_us() - cpu, 0, span_us / SCALED(10, 2));
        assert_in_range(count_sleeps() - sleeps, 0, 30); /* a 1 ms tick would make 250 */
    }
}

static void descriptors_close_on_exec(void)
{
    bool inherited[256];
    if (transport_is("ucx"))
        skip_because("UCX opens its own descriptors without close-on-exec");
    side_split(false);
    for (int fd = 0; fd < (int)COUNT_OF(inherited); fd++)
        inherited[fd] = fcntl(fd, F_GETFD) >= 0;
    side_open(NULL);
    listen_and_work_out();
    assert_true(weft_queue_fd(me.queue) >= 0);
    for (int fd = 0; fd < (int)COUNT_OF(inherited); fd++)
        assert_true(inherited[fd] || fcntl(fd, F_GETFD) != 0);
    side_finish();
}

/* Sanitizers would report, at an ordinary exit, the threads and memory of the parent's context. */
static _Noreturn void leave(struct peer *parent)
{
    peer_tell(parent, "leaving");
    _exit(EXIT_SUCCESS);
}

static void use_weft_after_fork(struct peer *parent, void *arg)
{
    (void)arg;
    assert_status(weft_send(me.conn, "x", 1, 0, 0), WEFT_E_STALE);
    assert_status(weft_poll(me.queue, NULL, 0), WEFT_E_STALE);
    assert_status(weft_close(me.context), WEFT_E_STALE);

    weft_queue *inherited = me.queue;
    side_open(NULL);
    assert_status(weft_poll(inherited, NULL, 0), WEFT_E_STALE);
    me.conn = new_conn(NULL);
    assert_ok(weft_send(me.conn, "child", 6, 0, WEFT_DELIVERED));
    assert_ok(weft_connect(me.conn, me.address, NULL));
    expect(WEFT_CONNECTED, WEFT_OK);
    expect(WEFT_SEND, WEFT_OK);
    side_close();
    leave(parent);
}

static void a_forked_child_opens_its_own_context_and_disturbs_nothing(void)
{
    if (UNDER_TSAN)
        skip_because("TSan cannot start a thread after a fork() of several");
    if (UNDER_QEMU)
        skip_because("qemu-user cannot start a thread after a fork() of several");
    if (transport_is("ucx"))
        skip_because("UCX cannot work after a fork() amid its links; the refusal has its own test");
    struct area area = share(100, ALLOW_ALL);
    if (me.is_client) {
        struct peer *child = peer_start(use_weft_after_fork, NULL);
        peer_await(child, "leaving");
        peer_finish(child);
        assert_ok(weft_write(me.conn, "parent", 7, area.remote, 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
    } else {
        weft_conn *conn = new_conn(NULL);
        assert_ok(weft_recv(conn, scratch(6), 6, 0));
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
        assert_string_equal(expect(WEFT_RECV, WEFT_OK).data, "child");
        expect(WEFT_CLOSED, WEFT_OK);
    }
    exchange_messages(me.conn);
    if (!me.is_client)
        assert_string_equal((char *)area.data, "parent");
}

static void a_forked_child_keeps_neither_links_nor_ports_alive(void)
{
    int lifeline[2];
    assert_return_code(pipe(lifeline), errno);
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    me.conn = establish(NULL);
    if (!me.is_parent) {
        /* A plain fork(): this child outlives its parent, until the test's process ends. */
        if (fork() == 0) {
            close(lifeline[1]);
            peer_tell(me.peer, "forked");
            _exit(is_readable_within(lifeline[0], 4 * PATIENCE_US) ? EXIT_SUCCESS : EXIT_FAILURE);
        }
        await_death();
    }
    await("forked");
    kill_peer();
    expect(WEFT_CLOSED, lost_as(WEFT_E_PEER_DIED, false));
    assert_ok(weft_listen(me.queue, me.address, NULL, &me.listener));
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(no_thread_runs_before_the_first_context),
        ISOLATED_TEST(signal_dispositions_and_the_mask_are_untouched),
        CONNECTED_TEST(a_signal_that_the_program_blocks_stays_pending),
        ISOLATED_TEST(traffic_survives_a_storm_of_signals),
        VICTIM_TESTS(sending_to_a_dead_peer_raises_no_sigpipe),
        ISOLATED_TEST(nothing_is_printed_unless_asked),
        ISOLATED_TEST(no_files_are_made),
        ISOLATED_TEST(no_root_locked_memory_or_ptrace_is_needed),
        CONNECTED_TEST(an_idle_context_uses_no_cpu),
        ISOLATED_TEST(descriptors_close_on_exec),
        REGION_TESTS(a_forked_child_opens_its_own_context_and_disturbs_nothing),
        ISOLATED_TEST(a_forked_child_keeps_neither_links_nor_ports_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
