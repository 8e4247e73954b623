/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs tests and their peers in child processes, joined by a side channel. */
#include "harness.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define TEST_LIMIT_US (120 * SECOND)
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

struct peer {
    pid_t pid;
    int channel;
    struct peer *next;
};

static struct peer *children;
static struct peer parent = { .channel = -1 };

/* cmocka catches these signals. A child restores the first handlers, which sanitizers install. */
static const int fault_signals[] = { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS };
static struct sigaction fault_actions[COUNT_OF(fault_signals)];

__attribute__((constructor)) static void set_up(void)
{
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigaction(fault_signals[i], NULL, &fault_actions[i]);
    /* Keeps the lines of several processes in order. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (getenv("TEST_ONLY"))
        cmocka_set_test_filter(getenv("TEST_ONLY"));
}

static void forget(struct peer *child)
{
    struct peer **link = &children;
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    close(child->channel);
    free(child);
}

static void become_child(pid_t parent_pid, int channel)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent_pid && getppid() != 0) /* 0 is a parent in an outer pid namespace */
        _exit(EXIT_FAILURE);

    while (children)
        forget(children);
    if (parent.channel >= 0)
        close(parent.channel);
    parent = (struct peer){ .pid = parent_pid, .channel = channel };

    /* Otherwise a failed assertion would jump back into this process's copy of the test runner. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigaction(fault_signals[i], &fault_actions[i], NULL);
}

struct peer *peer_fork(bool *is_parent)
{
    int ends[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), errno);
    fflush(NULL);
    pid_t self = getpid();
    pid_t pid = fork();
    assert_return_code(pid, errno);
    *is_parent = pid != 0;
    if (pid == 0) {
        close(ends[0]);
        become_child(self, ends[1]);
        return &parent;
    }
    close(ends[1]);
    struct peer *child = zeroes_new(sizeof(*child));
    *child = (struct peer){ .pid = pid, .channel = ends[0], .next = children };
    children = child;
    return child;
}

void peer_exit(void)
{
    while (children)
        peer_finish(children);
    exit(EXIT_SUCCESS); /* not _exit(), so that LeakSanitizer runs */
}

struct peer *peer_start(void (*role)(struct peer *parent, void *arg), void *arg)
{
    bool is_parent;
    struct peer *other = peer_fork(&is_parent);
    if (is_parent)
        return other;
    role(other, arg);
    peer_exit();
}

/* Frees the child's handle, and returns its wait status. */
static int reap(struct peer *child, int64_t timeout_us)
{
    pid_t pid = child->pid;
    int64_t deadline = now_us() + timeout_us;
    int status = 0;

    /* The channel closes just before the process ends, which saves most of the polling. */
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (now_us() > deadline) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, 0);
            forget(child);
            FAIL("process %d did not finish in time", pid);
        }
        if (is_readable_within(child->channel, SECOND / 10))
            sleep_us(MILLISECOND);
    }
    forget(child);
    return status;
}

static _Noreturn void end_as_skipped(void)
{
    if (parent.channel < 0)
        skip();
    _exit(EXIT_SKIPPED);
}

void skip_because(const char *reason)
{
    printf("skipped: %s\n", reason);
    end_as_skipped();
}

static void require_success(int status)
{
    if (WIFSIGNALED(status))
        FAIL("a child process failed: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == EXIT_SKIPPED)
        end_as_skipped();
    if (WEXITSTATUS(status) != EXIT_SUCCESS)
        FAIL("a child process failed: exit status %d", WEXITSTATUS(status));
}

void peer_finish(struct peer *child)
{
    require_success(reap(child, PATIENCE_US));
}

void peer_await_death(struct peer *child, int signal)
{
    int status = reap(child, PATIENCE_US);
    if (WIFSIGNALED(status) && WTERMSIG(status) == signal)
        return;
    require_success(status);
    FAIL("the peer ended before it could be killed");
}

void peer_kill(struct peer *child)
{
    assert_return_code(kill(child->pid, SIGKILL), errno);
    peer_await_death(child, SIGKILL);
}

void peer_stop(struct peer *child)
{
    int status = 0;
    assert_return_code(kill(child->pid, SIGSTOP), errno);
    WAIT_UNTIL(waitpid(child->pid, &status, WUNTRACED | WNOHANG) != 0);
    assert_true(WIFSTOPPED(status));
}

void peer_resume(struct peer *child)
{
    assert_return_code(kill(child->pid, SIGCONT), errno);
}

pid_t peer_pid(const struct peer *peer)
{
    return peer->pid;
}

void await_death(void)
{
    for (;;)
        pause();
}

void run_isolated(void (*role)(struct peer *parent, void *arg), void *arg)
{
    require_success(reap(peer_start(role, arg), TEST_LIMIT_US));
}

static void call_test(struct peer *runner, void *test)
{
    (void)runner;
    ((struct isolated_test *)test)->function();
}

void run_isolated_test(void **state)
{
    run_isolated(call_test, *state);
}

/* Fails because the channel closed. A child's own failure or skip is reported first. */
static _Noreturn void lost(struct peer *peer, const char *what)
{
    if (peer != &parent)
        peer_finish(peer);
    FAIL("the peer ended before \"%s\"", what);
}

static void put(struct peer *peer, const void *data, size_t length, const char *what)
{
    ssize_t sent;
    do
        sent = send(peer->channel, data, length, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        lost(peer, what);
    assert_int_equal(sent, length);
}

/* Returns the length of the whole message, even if it did not fit. */
static size_t take(struct peer *peer, void *data, size_t length, const char *what)
{
    /* Twice the usual timeout, so that a peer whose own wait times out can report it first. */
    if (!is_readable_within(peer->channel, 2 * PATIENCE_US))
        FAIL("the peer did not get to \"%s\" in time", what);
    ssize_t got = recv(peer->channel, data, length, MSG_TRUNC);
    if (got <= 0)
        lost(peer, what);
    return (size_t)got;
}

void peer_send(struct peer *peer, const void *data, size_t length)
{
    put(peer, data, length, "receiving data");
}

void peer_receive(struct peer *peer, void *data, size_t length)
{
    size_t got = take(peer, data, length, "sending data");
    assert_int_equal(got, length);
}

void peer_tell(struct peer *peer, const char *step)
{
    put(peer, step, strlen(step), step);
}

void peer_await(struct peer *peer, const char *step)
{
    char told[128] = "";
    take(peer, told, sizeof(told) - 1, step);
    if (strcmp(told, step) != 0)
        FAIL("expected the step \"%s\", but the peer is at \"%s\"", step, told);
}

void peer_meet(struct peer *peer, const char *step)
{
    peer_tell(peer, step);
    peer_await(peer, step);
}

bool peer_has_spoken(struct peer *peer)
{
    return is_readable_within(peer->channel, 0);
}
