/* SPDX-License-Identifier: BSD-3-Clause */
/* Life in a process that has timers, forks, or nothing to do for a long time. */
#include "stream.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { IDLE_CONNECTIONS = 1000 };

static atomic_int ticks;

static void count_tick(int number)
{
    (void)number;
    ticks++;
}

static void fork_a_child(void)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(weft_poll(me.queue, NULL, 0) == WEFT_E_STALE ? EXIT_SUCCESS : EXIT_FAILURE);
    assert_int_equal(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), pid);
    assert_int_equal(status, 0);
}

static void run_a_program(void)
{
    assert_true(RUN("true"));
}

/* Without SA_RESTART, so every tick breaks a system call if it can. */
static void traffic_survives_a_1_khz_timer_and_forks(void)
{
    static void (*const disturbances[])(void) = { NULL, fork_a_child, NULL, run_a_program };
    struct timeval period = { .tv_usec = MILLISECOND };
    stream_begin();
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count_tick }, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
    for (bool enough = false, peer_has_enough = false; !enough || !peer_has_enough;) {
        for (size_t i = 0; i < 10 * COUNT_OF(disturbances); i++)
            stream_round(disturbances[i % COUNT_OF(disturbances)]);
        enough = ticks >= 200;
        peer_send(me.peer, &enough, sizeof(enough));
        peer_receive(me.peer, &peer_has_enough, sizeof(peer_has_enough));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

/* The last of the set-up's timers may fall in the first span or two. */
static void expect_idleness(void)
{
    const int64_t span_us = SECOND;
    const int64_t allowed_us = span_us / 1000;
    int64_t used_us = INT64_MAX;
    for (int span = 0; span < 5 && used_us >= allowed_us; span++) {
        int64_t before = cpu_time_us();
        check_no_event(me.queue, span_us, HERE);
        used_us = cpu_time_us() - before;
    }
    printf("%s: %.4f%% of a core\n", me.is_client ? "client" : "server",
           100.0 * (double)used_us / (double)span_us);
    assert_in_range(used_us, 0, allowed_us - 1);
    meet("idled");
}

static void stay_idle(bool on_one_link)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer's own work would be counted");
    need_descriptors(4 * IDLE_CONNECTIONS);
    weft_conn *first = establish(NULL);
    for (size_t i = 1; i < IDLE_CONNECTIONS; i++) {
        if (!on_one_link)
            side_listen(any_port());
        establish(NULL);
    }
    expect_idleness();
    exchange_messages(first);
}

static void a_thousand_idle_connections_use_under_a_thousandth_of_a_core(void)
{
    stay_idle(true);
}

static void a_thousand_idle_links_use_under_a_thousandth_of_a_core(void)
{
    stay_idle(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(traffic_survives_a_1_khz_timer_and_forks),
        PAIR_TEST(a_thousand_idle_connections_use_under_a_thousandth_of_a_core),
        PAIR_TEST(a_thousand_idle_links_use_under_a_thousandth_of_a_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
