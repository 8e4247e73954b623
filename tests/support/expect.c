/* SPDX-License-Identifier: BSD-3-Clause */
/* Assertions on results and events, which say in words what came instead. */
#include "expect.h"

#include <inttypes.h>
#include <stdio.h>

const char *side_name = "test";

static const char *status_name(int status)
{
    switch (status) {
#define STATUS_CASE(name, value, text)                                                             \
    case name:                                                                                     \
        return #name;
        WEFT_STATUSES(STATUS_CASE)
    default:
        return "a count";
    }
}

static const char *type_name(int type)
{
    static const char *const names[] = {
        [WEFT_SEND] = "SEND",
        [WEFT_RECV] = "RECV",
        [WEFT_WRITE] = "WRITE",
        [WEFT_READ] = "READ",
        [WEFT_ATOMIC_WRITE] = "ATOMIC_WRITE",
        [WEFT_FETCH_ADD] = "FETCH_ADD",
        [WEFT_COMPARE_SWAP] = "COMPARE_SWAP",
        [WEFT_FLUSH] = "FLUSH",
        [WEFT_REQUEST] = "REQUEST",
        [WEFT_CONNECTED] = "CONNECTED",
        [WEFT_CLOSED] = "CLOSED",
    };
    return (size_t)type < COUNT_OF(names) && names[type] ? names[type] : "an unknown type";
}

static _Noreturn void unexpected(const weft_event *event, const char *wanted, const char *file,
                                 int line)
{
    weft_conn_info info = { .size = sizeof(info) };
    weft_conn_query(event->conn, &info);
    fail_at(file, line, "%s: expected %s, but got %s %s (id %" PRIu64 ") %s", side_name, wanted,
            type_name(event->type), status_name(event->status), event->id, info.reason);
}

void check_status(int result, int expected, const char *call, const char *file, int line)
{
    if (result != expected)
        fail_at(file, line, "%s: %s gave %s (%d), not %s (%d) %s", side_name, call,
                status_name(result), result, status_name(expected), expected,
                result < 0 ? weft_last_error() : "");
}

weft_event take_event(weft_queue *queue, const char *file, int line)
{
    weft_event event;
    int count = weft_wait(queue, &event, 1, PATIENCE_US);
    if (count == 0)
        fail_at(file, line, "%s: no event came", side_name);
    check_status(count, 1, "weft_wait", file, line);
    return event;
}

weft_event take_event_within(weft_queue *queue, int64_t limit_us, int64_t step_us, const char *file,
                             int line)
{
    const int64_t longest = step_us + MILLISECOND;
    weft_event event;
    int count = 0;
    for (int64_t spent = 0, before = now_us(); count == 0;) {
        count = step_us ? weft_wait(queue, &event, 1, step_us) : weft_poll(queue, &event, 1);
        int64_t took = now_us() - before;
        before += took;
        spent += took < longest ? took : longest;
        if (spent > limit_us)
            fail_at(file, line, "%s: no event came within %" PRId64 " us", side_name, limit_us);
    }
    check_status(count, 1, "weft_wait", file, line);
    return event;
}

weft_event check_event(weft_event event, int type, int status, const char *file, int line)
{
    if (event.type == type && event.status == status)
        return event;
    char wanted[64];
    snprintf(wanted, sizeof(wanted), "%s %s", type_name(type), status_name(status));
    unexpected(&event, wanted, file, line);
}

weft_event check_id(weft_event event, uint64_t id, const char *file, int line)
{
    if (event.id == id)
        return event;
    char wanted[64];
    snprintf(wanted, sizeof(wanted), "id %" PRIu64, id);
    unexpected(&event, wanted, file, line);
}

void check_no_event(weft_queue *queue, int64_t duration_us, const char *file, int line)
{
    weft_event event;
    int count = weft_wait(queue, &event, 1, duration_us);
    if (count > 0)
        unexpected(&event, "no event", file, line);
    check_status(count, 0, "weft_wait", file, line);
}

weft_conn_info conn_info(weft_conn *conn)
{
    weft_conn_info info = { .size = sizeof(info) };
    assert_ok(weft_conn_query(conn, &info));
    return info;
}

weft_listener_info listener_info(weft_listener *listener)
{
    weft_listener_info info = { .size = sizeof(info) };
    assert_ok(weft_listener_query(listener, &info));
    return info;
}

weft_region_info region_info(weft_region *region)
{
    weft_region_info info = { .size = sizeof(info) };
    assert_ok(weft_region_query(region, &info));
    return info;
}
