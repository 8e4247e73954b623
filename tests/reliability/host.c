/* SPDX-License-Identifier: BSD-3-Clause */
/* Life in a process with real-time threads, closed descriptors, tight limits or a sandbox. */
#include "fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* ---- A real-time client that only polls. The context's threads never get its CPU. ---- */

static void open_with_real_time_client(void)
{
    side_split(false);
    if (me.is_client) {
        pin_to_one_cpu();
        become_real_time();
    }
    side_open(NULL);
    side_listen(any_port());
}

static weft_event poll_for(int type, int status)
{
    return check_event(take_event_within(me.queue, PATIENCE_US, 0, HERE), type, status, HERE);
}

/* Without blocking, which would let the background thread run. */
static void kill_peer_and_spin(void)
{
    siginfo_t death = { 0 };
    kill(peer_pid(me.peer), SIGKILL);
    for (int64_t began = now_us(); !death.si_pid;) {
        waitid(P_PID, (id_t)peer_pid(me.peer), &death, WEXITED | WNOHANG | WNOWAIT);
        assert_true(now_us() - began < PATIENCE_US);
    }
}

static void finish_without_peer(void)
{
    peer_await_death(me.peer, SIGKILL);
    me.peer = NULL;
    side_finish();
}

static void a_real_time_poller_sees_a_death_within_100_ms(void)
{
    open_with_real_time_client();
    establish(NULL);
    if (!me.is_client)
        await_death();
    kill_peer_and_spin();
    check_event(take_event_within(me.queue, 100 * MILLISECOND, 0, HERE), WEFT_CLOSED,
                WEFT_E_PEER_DIED, HERE);
    finish_without_peer();
}

/* Direct writes end at once, so each poll finds an event waiting and has no need to work. */
static void a_real_time_poller_with_a_backlog_sees_a_death(void)
{
    open_with_real_time_client();
    me.conn = establish(NULL);
    me.allocates = true;
    struct area area = share(1, ALLOW_ALL);
    if (!me.is_client)
        await_death();
    kill_peer_and_spin();
    int64_t began = now_us();
    for (weft_event event = { 0 }; event.type != WEFT_CLOSED;) {
        weft_write(me.conn, "x", 1, area.remote, 0, 0); /* refused once the death is known */
        event = take_event_within(me.queue, PATIENCE_US, 0, HERE);
        assert_true(now_us() - began < PATIENCE_US);
    }
    finish_without_peer();
}

/* On a link that is up already, so that no handshake makes the polls look at sockets. */
static void a_real_time_poller_sees_a_timeout(void)
{
    open_with_real_time_client();
    establish(NULL);
    if (!me.is_client)
        await_death();
    assert_ok(weft_connect(new_conn(NULL), me.address, OPTIONS(connect, .timeout_us = QUIET_US)));
    poll_for(WEFT_CLOSED, WEFT_E_TIMEOUT);
    kill_peer();
    side_close();
}

static void a_real_time_poller_sees_a_request(void)
{
    open_with_real_time_client();
    me.is_client = !me.is_client;
    side_listen(any_port());
    if (me.is_client) {
        assert_ok(weft_dial(me.queue, me.address, &me.conn));
        expect(WEFT_CLOSED, WEFT_E_REJECTED);
    } else {
        assert_ok(weft_reject(poll_for(WEFT_REQUEST, WEFT_OK).request, NULL, 0));
    }
    side_finish();
}

/* The lookup runs on a thread with the poller's CPU and priority. */
static void a_real_time_poller_connects_by_name(void)
{
    char name[WEFT_ADDRESS_SIZE];
    open_with_real_time_client();
    if (me.is_client) {
        snprintf(name, sizeof(name), "localhost%s", strrchr(me.address, ':'));
        assert_ok(weft_dial(me.queue, name, &me.conn));
        poll_for(WEFT_CLOSED, WEFT_E_REJECTED);
    } else {
        assert_ok(weft_reject(expect(WEFT_REQUEST, WEFT_OK).request, NULL, 0));
    }
    side_finish();
}

static void *wait_until_closed(void *unused)
{
    assert_status(weft_wait(me.queue, NULL, 0, PATIENCE_US), WEFT_E_STALE);
    return unused;
}

static void a_real_time_close_does_not_spin_on_an_ordinary_sleeper(void)
{
    pthread_t sleeper;
    pin_to_one_cpu();
    become_real_time();
    side_open(NULL);
    pthread_create(&sleeper, NULL, wait_until_closed, NULL);
    pthread_setschedparam(sleeper, SCHED_OTHER, &(struct sched_param){ 0 });
    size_t awake = count_descriptors();
    for (int64_t began = now_us(); count_descriptors() == awake;) { /* a sleeper has an eventfd */
        assert_true(now_us() - began < PATIENCE_US);
        sleep_us(MILLISECOND);
    }
    int64_t before = cpu_time_us();
    side_close();
    assert_in_range(cpu_time_us() - before, 0, 50 * MILLISECOND);
    pthread_join(sleeper, NULL);
}

/* ---- Closed standard descriptors ---- */

static void expect_standard_descriptors_closed(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        assert_int_equal(fcntl(fd, F_GETFD), -1);
}

static void closed_standard_descriptors_stay_closed(void)
{
    side_split(false);
    close_range(0, STDERR_FILENO, 0);
    side_open(NULL);
    side_listen(any_port());
    work_out();
    assert_ok(weft_lock(me.context)); /* so that nothing is being opened */
    expect_standard_descriptors_closed();
    assert_ok(weft_unlock(me.context));
    side_finish();
}

static _Atomic bool printing = true;

static void *print_strays(void *unused)
{
    while (printing) /* not write(), in which TSan would report this deliberate race */
        assert_int_equal(syscall(SYS_write, STDOUT_FILENO, "stray", 5), -1);
    return unused;
}

static void a_stray_print_never_reaches_a_new_region(void)
{
    pthread_t printer;
    me.allocates = true;
    close(STDOUT_FILENO);
    pthread_create(&printer, NULL, print_strays, NULL);
    for (int i = 0; i < 1000; i++) {
        struct area area = area_new(8, ALLOW_ALL, NULL);
        assert_filled(area.data, 8, 0);
        assert_ok(weft_region_close(area.region));
    }
    printing = false;
    pthread_join(printer, NULL);
}

/* ---- Stacks and locked memory ---- */

/* What ulimit -s would have done when the program started. */
static void set_default_stack(size_t size)
{
    pthread_attr_t attributes;
    if (UNDER_SANITIZER || UNDER_QEMU)
        skip_because("a sanitizer or emulator has its own needs for stacks");
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, size), 0);
    assert_int_equal(pthread_setattr_default_np(&attributes), 0);
}

static _Atomic bool handled;

static void use_much_stack(const weft_event *event, void *user)
{
    volatile uint8_t room[256 * KIB];
    (void)event;
    (void)user;
    for (size_t left = sizeof(room); left; left -= KIB)
        room[left - 1] = 1;
    handled = true;
}

static void handle_on_the_background_thread(size_t default_stack)
{
    weft_queue *queue;
    set_default_stack(default_stack);
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    if (me.is_client) {
        assert_ok(weft_queue_open(me.context, OPTIONS(queue, .handler = use_much_stack), &queue));
        assert_ok(weft_dial(queue, me.address, &me.conn));
        tell("no more calls");
        WAIT_UNTIL(handled);
    } else {
        await("no more calls");
        assert_ok(weft_reject(expect(WEFT_REQUEST, WEFT_OK).request, NULL, 0));
    }
    side_finish();
}

static void a_tiny_stack_limit_leaves_handlers_room(void)
{
    handle_on_the_background_thread(128 * KIB);
}

static void a_stack_limit_beyond_the_address_space_does_no_harm(void)
{
    handle_on_the_background_thread((size_t)1 << 60);
}

static void lock_future_memory(size_t limit)
{
    set_default_stack(8 * MIB);
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }) < 0)
        skip_because("the limit on locked memory cannot be raised");
    become_user(ORDINARY_ID); /* root is exempt */
    assert_return_code(mlockall(MCL_FUTURE), errno);
}

static void traffic_fits_the_usual_limit_on_locked_memory(void)
{
    weft_region *region;
    side_split(false);
    lock_future_memory(8 * MIB);
    side_open(NULL);
    side_listen(any_port());
    exchange_messages(establish(NULL));
    assert_error(weft_region_allocate(me.context, 8 * MIB, ALLOW_ALL, NULL, &region),
                 WEFT_E_NO_MEMORY, "ulimit -l");
    side_finish();
}

static void a_limit_on_locked_memory_that_fits_no_thread_is_named(void)
{
    lock_future_memory(500 * KIB);
    assert_error(weft_open(NULL, &me.context, NULL), WEFT_E_NO_MEMORY, "ulimit -l");
}

/* ---- Sandboxes ---- */

/* As systemd's SystemCallFilter=~@resources does. */
static void forbid_resource_calls(void)
{
    static const int calls[] = { SYS_sched_setattr,  SYS_sched_setscheduler,
                                 SYS_sched_setparam, SYS_sched_setaffinity,
                                 SYS_setpriority,    SYS_ioprio_set,
                                 SYS_mbind,          SYS_set_mempolicy,
                                 SYS_setrlimit };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        kill_on_call(calls[i]);
}

static void a_sandbox_may_kill_on_scheduler_calls(void)
{
    forbid_resource_calls();
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    work_out();
    side_finish();
}

/* On one CPU, a new thread has seldom run by the time that its creator goes on. */
static void such_a_sandbox_may_begin_right_after_the_open(void)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer needs prctl");
    pin_to_one_cpu();
    assert_ok(weft_open(NULL, &me.context, NULL));
    kill_on_call(SYS_prctl); /* the question whether there is a sandbox must have been asked */
    side_close();
}

enum { SENDERS = 2, PER_SENDER = 2000 };

static void *send_numbers(void *sender)
{
    for (uint64_t i = 0; i < PER_SENDER; i++) {
        uint64_t message[] = { (uintptr_t)sender, i };
        assert_ok(weft_send(me.conn, message, sizeof(message), 0, WEFT_SILENT | WEFT_COPY));
    }
    return NULL;
}

static void send_from_threads(void)
{
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, send_numbers, (void *)1), 0);
    send_numbers(NULL);
    pthread_join(other, NULL);
}

static void receive_from_threads(void)
{
    uint64_t next[SENDERS] = { 0 };
    for (size_t i = 0; i < SENDERS * PER_SENDER; i++) {
        uint64_t message[2];
        assert_ok(weft_recv(me.conn, message, sizeof(message), 0));
        expect(WEFT_RECV, WEFT_OK);
        assert_in_range(message[0], 0, SENDERS - 1);
        assert_int_equal(message[1], next[message[0]]++);
    }
}

/* The first game leaves the lock biased and the rings without fences, which both owe the call. */
static void a_sandbox_may_deny_membarrier_amid_traffic(void)
{
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    me.conn = establish(OPTIONS(conn, .depth = 2 * SENDERS * PER_SENDER));
    play_ping_pong();
    deny_call(SYS_membarrier, EPERM);
    if (me.is_client)
        send_from_threads();
    else
        receive_from_threads();
    play_ping_pong();
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_real_time_poller_sees_a_death_within_100_ms),
        ISOLATED_TEST(a_real_time_poller_with_a_backlog_sees_a_death),
        ISOLATED_TEST(a_real_time_poller_sees_a_timeout),
        ISOLATED_TEST(a_real_time_poller_sees_a_request),
        ISOLATED_TEST(a_real_time_poller_connects_by_name),
        ISOLATED_TEST(a_real_time_close_does_not_spin_on_an_ordinary_sleeper),
        ISOLATED_TEST(closed_standard_descriptors_stay_closed),
        SOLO_TEST(a_stray_print_never_reaches_a_new_region),
        ISOLATED_TEST(a_tiny_stack_limit_leaves_handlers_room),
        ISOLATED_TEST(a_stack_limit_beyond_the_address_space_does_no_harm),
        ISOLATED_TEST(traffic_fits_the_usual_limit_on_locked_memory),
        ISOLATED_TEST(a_limit_on_locked_memory_that_fits_no_thread_is_named),
        ISOLATED_TEST(a_sandbox_may_kill_on_scheduler_calls),
        ISOLATED_TEST(such_a_sandbox_may_begin_right_after_the_open),
        ISOLATED_TEST(a_sandbox_may_deny_membarrier_amid_traffic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
