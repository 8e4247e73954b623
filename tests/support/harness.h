/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The harness for cmocka tests between real processes. It does not link to the library under test.
 *
 *     static void server(struct peer *test, void *arg)
 *     {
 *         ...
 *         peer_send(test, &port, sizeof(port));
 *         peer_await(test, "sent");
 *     }
 *
 *     static void a_message_arrives(void)
 *     {
 *         struct peer *peer = peer_start(server, NULL);
 *         peer_receive(peer, &port, sizeof(port));
 *         ...
 *         peer_tell(peer, "sent");
 *         peer_finish(peer);
 *     }
 *
 *     const struct CMUnitTest tests[] = { ISOLATED_TEST(a_message_arrives) };
 *
 * In an isolated test and in a peer, cmocka's assertions work on any thread. A failed assertion, a
 * crash or a sanitizer's report fails the test.
 * TEST_ONLY=GLOB in the environment picks tests by name.
 */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define MILLISECOND INT64_C(1000) /* times are in microseconds */
#define SECOND INT64_C(1000000)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define HERE __FILE__, __LINE__
#define LOOPBACK "127.0.0.1"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define UNDER_TSAN true
#else
#define UNDER_TSAN false
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define UNDER_ASAN true
#else
#define UNDER_ASAN false
#endif
#define UNDER_SANITIZER (UNDER_ASAN || UNDER_TSAN)
#ifndef UNDER_QEMU /* qemu-user, in a cross-build */
#define UNDER_QEMU false
#endif

/* ---- The transport under test ---- */

/* WEFT_TRANSPORT, or "shm" if that is not set. */
const char *transport(void);
bool transport_is(const char *name);

/* Whether the transport is verbs. docs/transports.md lists what differs there. */
bool on_adapter(void);

/* The IPv4 address of the RDMA device. Fails the test if RDMA_ADDR does not give one. */
const char *device_host(void);

/* device_host() for verbs, and otherwise LOOPBACK. */
const char *own_host(void);

/* ---- Processes ---- */

/*
 * A handle on another process, with a side channel to it. A parent has one for each child, and each
 * child has one for its parent. peer_start() and peer_fork() make a child's handle; peer_finish(),
 * peer_kill() and peer_await_death() free it. The list of children has no lock, so only one thread
 * may start and end them.
 */
struct peer;

/*
 * A cmocka test that runs `void function(void)` in a process of its own, for at most two minutes.
 * Changes to the environment, to limits or to a library's state cannot affect the next test.
 */
#define ISOLATED_TEST(function)                                                                    \
    {                                                                                              \
        .name = #function, .test_func = run_isolated_test,                                         \
        .initial_state = &(struct isolated_test){ function },                                      \
    }

struct isolated_test {
    void (*function)(void);
};
void run_isolated_test(void **state);

/* Runs `role` as the whole of the current cmocka test, as ISOLATED_TEST() would. */
void run_isolated(void (*role)(struct peer *parent, void *arg), void *arg);

/* Ends the test as skipped. In a child, the skip takes effect when the parent next waits for it. */
_Noreturn void skip_because(const char *reason);

/*
 * Runs `role` in a child process, which dies with the calling thread. Start peers before any
 * thread (so before opening the library): sanitizers do not support fork() with threads.
 */
struct peer *peer_start(void (*role)(struct peer *parent, void *arg), void *arg);

/* As peer_start(), but returns in both processes. The child must end with peer_exit(). */
struct peer *peer_fork(bool *is_parent);
_Noreturn void peer_exit(void);

/* Waits for the child to exit, and fails if it failed. peer_exit() does so for every child. */
void peer_finish(struct peer *child);

/* Sends SIGKILL and reaps the child. Fails if the child had already ended in another way. */
void peer_kill(struct peer *child);

/* Waits for the child to die of `signal`, and fails if it ends in another way. */
void peer_await_death(struct peer *child, int signal);

/* SIGSTOP, which has taken effect on return, and SIGCONT. */
void peer_stop(struct peer *child);
void peer_resume(struct peer *child);

pid_t peer_pid(const struct peer *peer);

/* The side channel. Each send needs a receive of the same length, at most 64 KiB. */
void peer_send(struct peer *peer, const void *data, size_t length);
void peer_receive(struct peer *peer, void *data, size_t length);

/*
 * Named steps on the side channel. peer_await() blocks until the other process calls peer_tell(),
 * and fails if the names differ. peer_meet() is a barrier: both processes call it.
 */
void peer_tell(struct peer *peer, const char *step);
void peer_await(struct peer *peer, const char *step);
void peer_meet(struct peer *peer, const char *step);

/* Whether peer_receive() or peer_await() would return at once. */
bool peer_has_spoken(struct peer *peer);

/* Sleeps until this process is killed. */
_Noreturn void await_death(void);

/* ---- Bounded waits ---- */

/* How long a test waits for what must happen. Only a failing test waits so long. */
#define PATIENCE_US ((UNDER_SANITIZER || UNDER_QEMU ? 60 : 30) * SECOND)

/* How long a test watches for something that must not happen. */
#define QUIET_US (20 * MILLISECOND)

/* The monotonic clock, which all processes share. */
int64_t now_us(void);

/* For showing that something does not happen; never for waiting until something does. */
void sleep_us(int64_t duration);

bool is_readable_within(int fd, int64_t timeout_us);

/* Evaluates `condition` until it holds, yielding the processor in between. */
#define WAIT_UNTIL(condition)                                                                      \
    for (int64_t wait_began = now_us(); !(condition);)                                             \
    wait_a_moment(wait_began, #condition, __FILE__, __LINE__)

void wait_a_moment(int64_t began, const char *condition, const char *file, int line);

/* Acquire loads, hidden from TSan, of memory that a peer may be writing. */
uint8_t peek_byte(const void *address);
uint64_t peek_word(const void *address);

/* ---- Patterns ---- */

/* Bytes that depend on the seed and on their offset, so that a misplaced piece shows. */
void pattern_fill(void *data, size_t length, uint64_t seed);

/* A pattern in exactly `length` bytes from malloc(). Never null. */
void *pattern_new(size_t length, uint64_t seed);

/* Zeroed memory from calloc(). Never null. */
void *zeroes_new(size_t length);

#define assert_pattern(data, length, seed) check_pattern(data, length, seed, __FILE__, __LINE__)
#define assert_filled(data, length, byte) check_filled(data, length, byte, __FILE__, __LINE__)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

void check_pattern(const void *data, size_t length, uint64_t seed, const char *file, int line);
void check_filled(const void *data, size_t length, uint8_t byte, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);

/* Fails the test with a message. A helper passes its caller's file and line. */
__attribute__((format(printf, 3, 4))) _Noreturn void fail_at(const char *file, int line,
                                                             const char *format, ...);

/* ---- Seeded random numbers ---- */

/* TEST_SEED from the environment, or 1. */
uint64_t test_seed(void);

/* A hash of `value`. */
uint64_t scramble(uint64_t value);

/* A random number below `limit`. Set `*state` to a seed before the first call. */
size_t random_below(uint64_t *state, size_t limit);

void random_fill(uint64_t *state, void *data, size_t length);

/* ---- This process and its machine ---- */

/* The entries of a directory, "." and ".." apart. */
size_t count_entries(const char *directory);
size_t count_descriptors(void);
size_t count_threads(void);

/* The mappings whose line in /proc/self/maps contains `name`. */
size_t count_mappings(const char *name);

/* The number after "FIELD:" in a file such as /proc/self/status. */
size_t proc_number(const char *path, const char *field);

size_t resident_bytes(void);
int64_t cpu_time_us(void);
void limit_descriptors(size_t limit);

/* As limit_descriptors(), but skips the test if the hard limit is lower. */
void need_descriptors(size_t limit);

/* Zeroed memory that later children share with this process. */
void *shared_new(size_t length);

/* Both apply to the calling thread and its later threads. become_real_time() may skip the test. */
void pin_to_one_cpu(void);
void become_real_time(void);

/* Runs a program from PATH, and returns whether it succeeded. */
#define RUN(...) run_program((const char *[]){ __VA_ARGS__, NULL })
bool run_program(const char *argv[]);

/* Opens a nameless file of zeroes on real storage, or skips the test if there is none. */
int storage_file(size_t length);

/* The dirty bytes of the mapping that begins at `data`: those not yet written back. */
size_t dirty_bytes(const void *data);

/* A shared, writable mapping of the start of a file. */
void *map_shared(int fd, size_t length);

/* ---- Files in memory ---- */

/* An empty file. Writes append, so that several processes can log to it. */
int memory_file(void);

/* A memory_file() whose path is put in an environment variable. */
int memory_file_in(const char *variable);

/* The first 16 KiB of a file, as a string that is valid until the next call. */
const char *file_text(int fd);

/* Diverts standard error until stderr_restore(), which returns the output as file_text() does. */
void stderr_capture(void);
const char *stderr_restore(void);

/* ---- Plain TCP sockets ---- */

/* The number after the last colon. */
uint16_t port_in(const char *address);

/* A socket bound to a free port of an IPv4 address; tcp_port() returns the port. */
int tcp_bind(const char *host);
uint16_t tcp_port(int fd);

/* Each returns a socket with TCP_NODELAY, on which no call blocks for longer than PATIENCE_US. */
int tcp_dial(uint16_t loopback_port);
int tcp_accept(int listening);

/* Sends all the bytes. Returns false if the peer has closed the connection. */
bool tcp_send(int fd, const void *data, size_t length);

/* ---- Sandboxes. Each applies to this process and later children, or skips the test. ---- */

/* Makes a system call fail with `error`: always, or when its first argument is `first`. */
void deny_call(int number, int error);
void deny_call_with(int number, uint32_t first, int error);

/* Makes a system call kill the process. This filter applies to existing threads too. */
void kill_on_call(int number);

/* Gives up root, if this process has it, for the user and group with this number. */
void become_user(uid_t id);

/* Moves to a new mount namespace, whose mounts the host never sees. Call before any thread. */
void mounts_isolate(void);

/* Covers a directory with an empty tmpfs. Call mounts_isolate() first. */
void mount_tmpfs(const char *directory, const char *options);

/* Covers /tmp likewise. A build directory in /tmp stays visible, for its key and modules. */
void mount_own_tmp(void);

/* ---- Networks ---- */

/* Moves this process to a new network namespace with loopback up, or skips the test. */
void network_isolate(void);

/*
 * Joins this process's namespace (NETWORK_NEAR) to a peer's (NETWORK_FAR) by a veth pair, whose
 * ends are both named "cable". Both processes call it after network_isolate(), one with `near` set.
 */
#define NETWORK_NEAR "192.0.2.1"
#define NETWORK_FAR "192.0.2.2"
void network_join(struct peer *peer, bool near);

/* As network_join(), with a round-trip time and a rate. Call it before any thread starts. */
void network_join_by_path(struct peer *peer, bool near, double round_trip_ms, double mbit);

/* Has UCX use the cable. Call it after network_join(), and before any thread starts. */
void network_show_to_ucx(void);

/* Limits what this end of the cable sends, to a rate such as "4mbit". */
void network_slow_down(const char *rate);

/* Makes this end of the cable drop every incoming packet, with no error to either side. */
void network_fall_silent(void);

/* Makes this end of the cable drop a random share of incoming packets. 0 ends the loss. */
void network_lose(unsigned percent);

#endif
