/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of a burst goes back to the system, once, when the burst is over. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>

#include "fixture.h"

enum { LENGTH = 16 * KIB, BURST = 4096 };

/* More than twice the time after which Weft looks whether a burst is over. */
#define WATCH_US (700 * MILLISECOND)

static atomic_int trims;

/* Counts the library's calls, and passes them on. */
__attribute__((visibility("default"))) int malloc_trim(size_t pad)
{
    int (*real)(size_t);
    *(void **)&real = dlsym(RTLD_NEXT, "malloc_trim");
    trims++;
    return real(pad);
}

/* Leaves `count` copies in this process, until the receiving end takes them. */
static void send_copies(weft_conn *conn, size_t count)
{
    static uint8_t message[LENGTH];
    for (size_t i = 0; i < count; i++)
        assert_ok(weft_send(conn, message, LENGTH, 0, WEFT_COPY | WEFT_DELIVERED | WEFT_SILENT));
}

static void receive(weft_conn *conn, size_t count)
{
    static uint8_t message[LENGTH];
    for (size_t i = 0; i < count; i++) {
        assert_ok(weft_recv(conn, message, LENGTH, 0));
        expect(WEFT_RECV, WEFT_OK);
    }
}

static void need_plain_heap(void)
{
    if (UNDER_SANITIZER || UNDER_QEMU)
        skip_because("the memory and pace of a sanitizer or an emulator would be measured");
}

static void a_burst_of_copies_is_given_back_once(void)
{
    need_plain_heap();
    weft_conn *conn = establish(OPTIONS(conn, .depth = BURST));
    if (!me.is_client) {
        await("sent");
        receive(conn, BURST);
        return;
    }
    size_t before = resident_bytes(), burst = (size_t)BURST * LENGTH;
    send_copies(conn, BURST);
    scratch(LENGTH); /* lies above the copies, so free() alone cannot shrink the heap */
    assert_true(resident_bytes() > before + burst / 2);
    tell("sent");
    WAIT_UNTIL(resident_bytes() < before + burst / 8);

    sleep_us(WATCH_US);
    int settled = trims;
    sleep_us(WATCH_US);
    assert_int_equal(trims, settled);
}

static bool traffic_causes_a_trim(weft_conn *from, weft_conn *to)
{
    enum { ROUND = 128 }; /* more than a window, or none would need a copy */
    int before = trims;
    for (int64_t end = now_us() + WATCH_US; now_us() < end;) {
        send_copies(from, ROUND);
        receive(to, ROUND);
    }
    return trims != before;
}

/* A busy machine can break the pace of one attempt, but not of all. */
static void steady_traffic_causes_no_trim(void)
{
    need_plain_heap();
    weft_conn *from, *to = new_conn(NULL);
    side_listen(any_port());
    assert_ok(weft_dial(me.queue, me.address, &from));
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, to, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    expect(WEFT_CONNECTED, WEFT_OK);
    WAIT_UNTIL(!traffic_causes_a_trim(from, to));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_burst_of_copies_is_given_back_once),
        SOLO_TEST(steady_traffic_causes_no_trim),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
