/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks around a siege. */
#include "siege.h"

#include <glob.h>
#include <sys/resource.h>

static struct budget allowed;
static size_t resident_before;
static size_t descriptors_before;

size_t stated_limit(const char *name)
{
    return strtoull(fact_about(WEFT_FACT_LIMIT, name).value, NULL, 10);
}

/* All but eventfds: the honest link gains its message doorbells at any time. */
static size_t count_lasting_descriptors(void)
{
    glob_t found;
    size_t count = 0;
    assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[64] = "";
        count += readlink(found.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
                 !strstr(target, "[eventfd]");
    }
    globfree(&found);
    return count;
}

static void open_side(void)
{
    const char *tested = transport();
    setenv("WEFT_TRANSPORT", strcmp(tested, "shm") == 0 ? "shm,tcp" : "tcp", 1);
    side_open(NULL);
    setenv("WEFT_TRANSPORT", tested, 1);
}

void siege_begin(struct budget budget)
{
    need_descriptors(4096);
    side_split(false);
    open_side();
    side_listen(any_port());
    me.conn = establish(NULL);
    expect_quiet(); /* the first sleep opens a descriptor */
    allowed = budget;
    allowed.cpu_us *= UNDER_SANITIZER ? 10 : 1;
    resident_before = resident_bytes();
    descriptors_before = count_lasting_descriptors();
    if (!me.is_client) {
        rlim_t seconds = (rlim_t)(allowed.cpu_us / SECOND + 1); /* ends a server that spins */
        assert_return_code(setrlimit(RLIMIT_CPU, &(struct rlimit){ seconds, seconds }), errno);
    }
    meet("the siege begins");
}

static void check_budget(void)
{
    size_t peak = proc_number("/proc/self/status", "VmHWM") * KIB;
    size_t growth = peak > resident_before ? peak - resident_before : 0;
    int64_t cpu_us = cpu_time_us();
    printf("the server grew by %.1f MiB at most, and used %.2f s of CPU\n", (double)growth / MIB,
           (double)cpu_us / SECOND);
    assert_true(growth <= allowed.memory || UNDER_SANITIZER);
    assert_in_range(cpu_us, 0, allowed.cpu_us);
}

void siege_admit_newcomer(void)
{
    struct side resident = me;
    if (me.is_client)
        assert_ok(weft_open(NULL, &me.context, &me.queue));
    weft_conn *conn = establish(NULL);
    exchange_messages(conn);
    if (me.is_client)
        side_close();
    else
        assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).conn, conn);
    me = resident;
}

size_t siege_serve(void)
{
    weft_pool *pool;
    size_t accepted = 0;
    assert_ok(weft_pool_open(me.context, OPTIONS(pool, .lend_size = KIB, .lend_count = 8), &pool));
    for (bool over = false; !over;) {
        over = peer_has_spoken(me.peer) && count_lasting_descriptors() == descriptors_before;
        for (weft_event event; weft_wait(me.queue, &event, 1, 10 * MILLISECOND) == 1;) {
            assert_ptr_not_equal(event.conn, me.conn);
            accepted += event.type == WEFT_REQUEST;
            if (event.type == WEFT_REQUEST)
                assert_ok(weft_accept(event.request, new_conn(OPTIONS(conn, .pool = pool)), "", 0));
            else if (event.type == WEFT_RECV)
                assert_ok(weft_pool_release(pool, event.data));
            else if (event.type == WEFT_CLOSED)
                assert_ok(weft_conn_close(event.conn));
        }
    }
    await("done");
    assert_ok(weft_pool_close(pool)); /* it would be busy if a connection had not ended */
    return accepted;
}

void siege_end(void)
{
    meet("the siege is over");
    if (!me.is_client) {
        WAIT_UNTIL(count_lasting_descriptors() == descriptors_before);
        check_budget();
    }
    exchange_messages(me.conn);
    siege_admit_newcomer();
    side_finish();
}
