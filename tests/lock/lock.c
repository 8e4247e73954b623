/* SPDX-License-Identifier: BSD-3-Clause */
/* The biased lock: granting the bias, exclusion in a sandbox, and fairness to a waiter. */
#include "base/lock.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include "base/barrier.h"

#undef COUNT_OF /* the harness has its own */
#include "harness.h"

enum { THREADS = 100, LONG_STREAK = 2000 };

static struct lock *locks[2];
static sem_t has_bias, may_exit;

static void create_locks(void)
{
    if (!barrier_enable_threads())
        skip_because("there is no bias without membarrier");
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        locks[i] = lock_create();
}

static bool earns_bias(struct lock *lock)
{
    for (int i = 0; i < LONG_STREAK; i++) {
        lock_acquire(lock);
        lock_release(lock);
    }
    bool biased = lock_acquire_fast(lock);
    if (biased)
        lock_release(lock);
    return biased;
}

static size_t count_slots(const struct lock *lock, bool taken_only)
{
    size_t count = 0;
    for (const struct thread_slot *slot = lock->slots; slot; slot = slot->next_of_lock)
        count += !taken_only || slot->thread;
    return count;
}

static pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run, NULL), 0);
    return thread;
}

static void *earn_each_bias_and_stay(void *unused)
{
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        assert_true(earns_bias(locks[i]));
    sem_post(&has_bias);
    sem_wait(&may_exit);
    return unused;
}

static void a_late_thread_gets_the_bias_and_slots_are_reused(void)
{
    pthread_t threads[THREADS];
    create_locks();
    sem_init(&has_bias, 0, 0);
    sem_init(&may_exit, 0, 0);
    for (int generation = 0; generation < 2; generation++) {
        for (size_t i = 0; i < THREADS; i++) {
            threads[i] = start(earn_each_bias_and_stay);
            sem_wait(&has_bias);
        }
        for (size_t i = 0; i < THREADS; i++)
            sem_post(&may_exit);
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        for (size_t i = 0; i < COUNT_OF(locks); i++) {
            assert_int_equal(count_slots(locks[i], false), THREADS);
            assert_int_equal(count_slots(locks[i], true), 0);
        }
    }
}

/* ---- Exclusion ---- */

static volatile size_t sections;

static void *count_sections(void *unused)
{
    for (int i = 0; i < LONG_STREAK; i++) {
        lock_acquire(locks[0]);
        sections = sections + 1;
        lock_release(locks[0]);
    }
    return unused;
}

static void threads_that_come_and_go_exclude_each_other(void)
{
    create_locks();
    for (size_t i = 0; i < THREADS; i++) {
        pthread_t rivals[] = { start(count_sections), start(count_sections) };
        count_sections(NULL);
        pthread_join(rivals[0], NULL);
        pthread_join(rivals[1], NULL);
    }
    assert_int_equal(sections, 3 * THREADS * LONG_STREAK);
}

/* The seccomp filter applies to this thread alone. Load only lengthens the waits that it checks. */
static void *revoke_in_a_sandbox(void *unused)
{
    deny_call(SYS_membarrier, EPERM);
    int64_t began = now_us();
    lock_acquire(locks[0]);
    lock_release(locks[0]);
    assert_true(now_us() - began >= 10 * MILLISECOND);
    barrier_processes();
    assert_true(now_us() - began >= 20 * MILLISECOND);
    return unused;
}

static void once_membarrier_is_denied_barriers_wait_and_no_bias_is_given(void)
{
    create_locks();
    assert_true(earns_bias(locks[0]));
    pthread_join(start(revoke_in_a_sandbox), NULL);
    assert_false(earns_bias(locks[0]));
    assert_false(earns_bias(locks[1]));
    assert_false(barrier_enable_processes());
}

/* ---- Fairness ---- */

static void a_real_time_thread_lets_an_ordinary_waiter_on_its_cpu_in(void)
{
    create_locks();
    pin_to_one_cpu();
    lock_acquire(locks[0]);
    pthread_t waiter = start(count_sections);
    WAIT_UNTIL(locks[0]->waiters);
    become_real_time();
    /* The limit takes milliseconds. After a second the kernel would run the waiter anyway. */
    for (int turns = 0; !sections; turns++) {
        assert_in_range(turns, 0, 100000);
        lock_release(locks[0]);
        lock_acquire(locks[0]);
    }
    lock_release(locks[0]);
    pthread_join(waiter, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_late_thread_gets_the_bias_and_slots_are_reused),
        ISOLATED_TEST(threads_that_come_and_go_exclude_each_other),
        ISOLATED_TEST(once_membarrier_is_denied_barriers_wait_and_no_bias_is_given),
        ISOLATED_TEST(a_real_time_thread_lets_an_ordinary_waiter_on_its_cpu_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
