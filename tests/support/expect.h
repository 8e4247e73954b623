/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Assertions on the results and events of weft.h. A failure names what came instead.
 *
 * tests/release compiles this file and expect.c with the weft.h of release 0.1.0, so they may use
 * nothing newer.
 */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <weft.h>

#include "harness.h"

/* Begins each failure's message, to tell the processes of a test apart. */
extern const char *side_name;

/* A pointer to an options struct: OPTIONS(conn, .depth = 4) is a weft_conn_options. */
#define OPTIONS(kind, ...)                                                                         \
    (&(weft_##kind##_options){ .size = sizeof(weft_##kind##_options), __VA_ARGS__ })

#define assert_status(call, status) check_status(call, status, #call, HERE)
#define assert_ok(call) assert_status(call, WEFT_OK)

/* The call fails with `status`, and weft_last_error() contains `cause`. */
#define assert_error(call, status, cause)                                                          \
    (assert_status(call, status), assert_contains(weft_last_error(), cause))

/* Posts one operation, given by its fields; BUFFER() gives it one buffer. */
#define TRY_POST(conn, ...) weft_post(conn, &(weft_op){ __VA_ARGS__ }, 1)
#define POST(conn, ...) check_status(TRY_POST(conn, __VA_ARGS__), 1, "weft_post", HERE)
#define BUFFER(...) .buffers = &(weft_buffer){ __VA_ARGS__ }, .count = 1

/* Both wait for the queue's next event and return it. expect_on() checks its type and status. */
#define next_event(queue) take_event(queue, HERE)
#define expect_on(queue, type, status) check_event(next_event(queue), type, status, HERE)

/* No event comes for QUIET_US. */
#define expect_quiet_on(queue) check_no_event(queue, QUIET_US, HERE)

weft_conn_info conn_info(weft_conn *conn);
weft_listener_info listener_info(weft_listener *listener);
weft_region_info region_info(weft_region *region);

/*
 * Takes the queue's next event in waits of `step_us`, or by polling if that is 0, and fails after
 * `limit_us`. When a wait overruns by more than a millisecond, the excess does not count: the
 * thread was preempted.
 */
weft_event take_event_within(weft_queue *queue, int64_t limit_us, int64_t step_us, const char *file,
                             int line);

void check_status(int result, int expected, const char *call, const char *file, int line);
weft_event take_event(weft_queue *queue, const char *file, int line);
weft_event check_event(weft_event event, int type, int status, const char *file, int line);
weft_event check_id(weft_event event, uint64_t id, const char *file, int line);
void check_no_event(weft_queue *queue, int64_t duration_us, const char *file, int line);

#endif
