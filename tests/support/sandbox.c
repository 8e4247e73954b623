/* SPDX-License-Identifier: BSD-3-Clause */
/* The restrictions of a container, which a test applies singly, and scheduling settings. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Matches the call if the low word of its first argument, under `mask`, is `first`. */
static void add_filter(int number, uint32_t mask, uint32_t first, uint32_t action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { .len = COUNT_OF(steps), .filter = steps };
    unsigned threads = action == SECCOMP_RET_KILL_PROCESS ? SECCOMP_FILTER_FLAG_TSYNC : 0;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, threads, &filter) != 0)
        skip_because("this kernel takes no seccomp filter");
}

void deny_call(int number, int error)
{
    add_filter(number, 0, 0, SECCOMP_RET_ERRNO | (uint32_t)error);
}

void deny_call_with(int number, uint32_t first, int error)
{
    add_filter(number, UINT32_MAX, first, SECCOMP_RET_ERRNO | (uint32_t)error);
}

void kill_on_call(int number)
{
    add_filter(number, 0, 0, SECCOMP_RET_KILL_PROCESS);
}

void become_user(uid_t id)
{
    if (geteuid() != 0)
        return;
    if (setgroups(0, NULL) < 0 || setgid(id) < 0 || setuid(id) < 0)
        skip_because("there is no ordinary user to become");
    /* setuid() has cleared both settings. LeakSanitizer needs a dumpable process. */
    assert_return_code(prctl(PR_SET_PDEATHSIG, SIGKILL), errno);
    assert_return_code(prctl(PR_SET_DUMPABLE, UNDER_ASAN), errno);
}

void pin_to_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_return_code(sched_setaffinity(0, sizeof(one), &one), errno);
}

void become_real_time(void)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer's own locks rely on sched_yield");
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }) < 0)
        skip_because("no privilege for a real-time priority");
}

void mounts_isolate(void)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        skip_because("no privilege to make a mount namespace");
}

void mount_tmpfs(const char *directory, const char *options)
{
    assert_return_code(mount("tmpfs", directory, "tmpfs", 0, options), errno);
}

void mount_own_tmp(void)
{
    const char *build = getenv("WEFT_BUILD_DIR");
    int kept = build ? open(build, O_PATH | O_CLOEXEC) : -1;
    mount_tmpfs("/tmp", NULL);
    if (kept < 0)
        return;
    if (access(build, F_OK) < 0) {
        char source[32];
        snprintf(source, sizeof(source), "/proc/self/fd/%d", kept);
        assert_true(RUN("mkdir", "-p", build));
        assert_return_code(mount(source, build, NULL, MS_BIND, NULL), errno);
    }
    close(kept);
}
