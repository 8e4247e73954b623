/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * shm under the restrictions of a container: each alone, and then all at once. work_out() checks
 * that the transport is shm, and that direct access begins unless the test says otherwise.
 */
#include "fixture.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum who { SERVER = 1, CLIENT = 2, BOTH = SERVER | CLIENT };

static void hide_dev_shm(void)
{
    mounts_isolate();
    mount_tmpfs("/dev", "size=4k");
    assert_int_equal(access("/dev/shm", F_OK), -1);
}

static void deny_ptrace(void)
{
    if (!UNDER_ASAN) /* LeakSanitizer needs it */
        deny_call(SYS_ptrace, EPERM);
    deny_call(SYS_process_vm_readv, EPERM);
    deny_call(SYS_process_vm_writev, EPERM);
    deny_call(SYS_pidfd_getfd, EPERM);
}

/* Root is exempt from the limit. */
static void deny_locked_memory(uid_t user)
{
    assert_return_code(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }), errno);
    become_user(user);
}

static void open_and_work_out(const char *address)
{
    side_open(NULL);
    side_listen(address);
    work_out();
}

static void work_out_after(void (*restrict_process)(void))
{
    restrict_process();
    side_split(false);
    open_and_work_out(any_port());
    side_finish();
}

static void shm_needs_no_dev_shm(void)
{
    work_out_after(hide_dev_shm);
}

static void shm_needs_neither_ptrace_nor_cross_memory_attach(void)
{
    work_out_after(deny_ptrace);
}

static void shm_joins_two_ordinary_users_without_direct_access(void)
{
    if (geteuid() != 0)
        skip_because("only root can become two users");
    side_split(false);
    deny_locked_memory(me.is_client ? ORDINARY_ID : ORDINARY_ID - 1);
    me.lacks_direct_access = true;
    open_and_work_out(any_port());
    assert_int_equal(conn_info(me.conn).direct, 0);
    side_finish();
}

/* ---- Namespaces ---- */

/* The child is process 1 of a namespace from which the parent cannot be seen. */
static void split_pid_namespaces(bool server_is_parent)
{
    int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (unshare(CLONE_NEWPID) < 0)
        skip_because("no privilege to make a pid namespace");
    side_split(server_is_parent);
    mounts_isolate();
    if (me.is_parent)
        assert_return_code(setns(own, CLONE_NEWPID), errno); /* or it could start no thread */
    else
        assert_return_code(mount("proc", "/proc", "proc", 0, NULL), errno);
    assert_true(me.is_parent || getpid() == 1);
    close(own);
}

/* They share a cable, for the dial, and one directory. */
static void split_into_containers(bool server_is_parent)
{
    mounts_isolate();
    mount_tmpfs("/run", "mode=1777");
    setenv("WEFT_SHM_DIR", "/run", 1);
    split_pid_namespaces(server_is_parent);
    assert_return_code(unshare(CLONE_NEWIPC | CLONE_NEWUTS), errno);
    mount_tmpfs("/dev/shm", NULL);
    mount_own_tmp();
    network_isolate();
    network_join(me.peer, me.is_parent);
}

static void work_out_between_containers(void)
{
    open_and_work_out(me.is_client == me.is_parent ? NETWORK_FAR ":0" : NETWORK_NEAR ":0");
    assert_int_equal(count_entries("/run"), 0);
}

static void shm_reaches_a_server_in_other_namespaces(void)
{
    split_into_containers(false);
    work_out_between_containers();
    side_finish();
}

static void shm_reaches_a_client_in_other_namespaces(void)
{
    split_into_containers(true);
    work_out_between_containers();
    side_finish();
}

static void shm_works_and_tells_of_a_death_under_all_restrictions_at_once(void)
{
    split_into_containers(false);
    hide_dev_shm();
    deny_ptrace();
    deny_locked_memory(ORDINARY_ID);
    work_out_between_containers();
    meet("worked out");
    if (!me.is_parent)
        await_death();
    kill_peer();
    expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
    side_finish();
}

/* ---- Missing system calls ---- */

/* Returns whether this side is one of `who`. */
static bool split_and_deny(int call, enum who who)
{
    side_split(false);
    bool denied = who & (me.is_client ? CLIENT : SERVER);
    if (denied)
        deny_call(call, who == BOTH ? ENOSYS : EPERM); /* an old kernel, or a sandbox */
    return denied;
}

static void work_out_without_membarrier(struct peer *test, void *who)
{
    (void)test;
    bool denied = split_and_deny(SYS_membarrier, *(enum who *)who);
    open_and_work_out(any_port());
    play_ping_pong();
    weft_fact fact = fact_about(WEFT_FACT_FEATURE, "membarrier");
    assert_string_equal(fact.value, denied ? "unavailable" : "works");
    assert_contains(fact.text, denied ? "allow membarrier" : "no lock");
    side_finish();
}

/* The listener makes the rings, and only a memfd can be sealed against a peer that shrinks it. */
static void work_out_without_memfd(struct peer *test, void *who)
{
    (void)test;
    bool has_rings = !(*(enum who *)who & SERVER);
    bool denied = split_and_deny(SYS_memfd_create, *(enum who *)who);
    setenv("WEFT_TRANSPORT", "shm,tcp", 1);
    side_open(NULL);
    setenv("WEFT_TRANSPORT", has_rings ? "shm" : "tcp", 1); /* what the fixture expects */
    side_listen(any_port());
    work_out();
    weft_conn_info info = conn_info(me.conn);
    assert_contains(info.why, has_rings ? "first choice" : "memfd");
    if (denied)
        assert_contains(fact_about(WEFT_FACT_TRANSPORT, "shm").text, "memfd");
    side_finish();
}

static void shm_works_without_membarrier_and_says_so(void)
{
    for (enum who who = SERVER; who <= BOTH; who++)
        peer_finish(peer_start(work_out_without_membarrier, &who));
}

static void a_listener_without_memfd_falls_back_to_tcp_and_says_why(void)
{
    for (enum who who = SERVER; who <= BOTH; who++)
        peer_finish(peer_start(work_out_without_memfd, &who));
}

static void with_shm_alone_the_want_of_memfd_is_a_named_error(void)
{
    split_and_deny(SYS_memfd_create, SERVER);
    side_open(&(weft_options){ .size = sizeof(weft_options), .transports = "shm" });
    side_listen(any_port());
    if (me.is_client) {
        assert_ok(weft_dial(me.queue, me.address, &me.conn));
        weft_conn_info info = conn_info(expect(WEFT_CLOSED, WEFT_E_NO_TRANSPORT).conn);
        assert_contains(info.reason, "memfd");
    }
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(shm_needs_no_dev_shm),
        ISOLATED_TEST(shm_needs_neither_ptrace_nor_cross_memory_attach),
        ISOLATED_TEST(shm_joins_two_ordinary_users_without_direct_access),
        ISOLATED_TEST(shm_reaches_a_server_in_other_namespaces),
        ISOLATED_TEST(shm_reaches_a_client_in_other_namespaces),
        ISOLATED_TEST(shm_works_and_tells_of_a_death_under_all_restrictions_at_once),
        ISOLATED_TEST(shm_works_without_membarrier_and_says_so),
        ISOLATED_TEST(a_listener_without_memfd_falls_back_to_tcp_and_says_why),
        ISOLATED_TEST(with_shm_alone_the_want_of_memfd_is_a_named_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
