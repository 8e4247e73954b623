/* SPDX-License-Identifier: BSD-3-Clause */
/* The extremes: every awkward size, one enormous write, and very many connections. */
#include "fixture.h"

#include <sys/mman.h>

/* Around each power of two, and around each less a header or two of 24 bytes. */
#define LARGEST (SCALED(4 * MIB, 64 * KIB) + 1)

static void for_each_size(void (*check)(size_t size, void *arg), void *arg)
{
    for (size_t size = 0; size <= SCALED(300, 140); size++)
        check(size, arg);
    for (size_t power = 512; power < LARGEST; power *= 2)
        for (size_t header = 0; header <= 48; header += 24)
            for (size_t size = power - header - 1; size <= power - header + 1; size++)
                check(size, arg);
}

struct sweep {
    struct area area;
    uint8_t *source; /* patterned once; each size takes it from another offset */
    uint8_t *sink;
};

static uint8_t *source_for(const struct sweep *sweep, size_t size)
{
    return sweep->source + size % 251;
}

static struct sweep new_sweep(void)
{
    return (struct sweep){ .source = scratch_pattern(LARGEST + 251, 1),
                           .sink = scratch(LARGEST + 1) };
}

/* Checks what arrived, and that the next byte was spared; then clears it for the next size. */
static void check_arrival(const struct sweep *sweep, uint8_t *data, size_t size)
{
    if (memcmp(data, source_for(sweep, size), size) != 0 || data[size] != 0)
        fail_msg("%zu bytes did not arrive intact", size);
    memset(data, 0, size);
}

static void write_and_read(size_t size, void *arg)
{
    const struct sweep *sweep = arg;
    weft_remote remote = at(sweep->area.remote, size % 7);
    if (!me.is_client) {
        await("accessed");
        check_arrival(sweep, sweep->area.data + size % 7, size);
        tell("checked");
        return;
    }
    assert_ok(weft_write(me.conn, source_for(sweep, size), size, remote, size, 0));
    assert_ok(weft_read(me.conn, sweep->sink, size, remote, size, 0));
    assert_int_equal(expect_op(WEFT_WRITE, size, WEFT_OK).length, size);
    assert_int_equal(expect_op(WEFT_READ, size, WEFT_OK).length, size);
    tell("accessed");
    check_arrival(sweep, sweep->sink, size);
    await("checked");
}

static void writes_and_reads_of_every_size_reach_a_sleeping_target(void)
{
    struct sweep sweep = new_sweep();
    sweep.area = share(LARGEST + 8, ALLOW_ALL);
    for_each_size(write_and_read, &sweep);
}

static void send_to_a_posted_receive(size_t size, void *arg)
{
    const struct sweep *sweep = arg;
    if (me.is_client) {
        await("posted");
        assert_ok(weft_send(me.conn, source_for(sweep, size), size, size, WEFT_DELIVERED));
        expect_op(WEFT_SEND, size, WEFT_OK);
        tell("delivered");
    } else {
        assert_ok(weft_recv(me.conn, sweep->sink, size, size));
        tell("posted");
        await("delivered");
        if (!on_adapter()) /* whose bytes may be staged until the event */
            check_arrival(sweep, sweep->sink, size);
        assert_int_equal(expect_op(WEFT_RECV, size, WEFT_OK).length, size);
        if (on_adapter())
            check_arrival(sweep, sweep->sink, size);
    }
}

static void messages_of_every_size_reach_a_sleeping_target(void)
{
    struct sweep sweep = new_sweep();
    for_each_size(send_to_a_posted_receive, &sweep);
}

static void send_ahead_of_the_receive(size_t size, void *arg)
{
    const struct sweep *sweep = arg;
    if (me.is_client) {
        assert_ok(weft_send(me.conn, source_for(sweep, size), size, size, WEFT_SILENT));
        if (on_adapter())
            meet("sent");
        return;
    }
    if (on_adapter())
        meet("sent");
    else
        WAIT_UNTIL(weft_poll(me.queue, NULL, 0) == 0 && conn_info(me.conn).waiting > 0);
    assert_ok(weft_recv(me.conn, sweep->sink, LARGEST, size));
    assert_int_equal(expect_op(WEFT_RECV, size, WEFT_OK).length, size);
    check_arrival(sweep, sweep->sink, size);
}

static void messages_of_every_size_survive_waiting(void)
{
    struct sweep sweep = new_sweep();
    for_each_size(send_ahead_of_the_receive, &sweep);
}

/* The source is one piece of memory mapped over and over. 4 GiB is no multiple of its length. */
#define HUGE_WRITE (5 * GIB)
#define PIECE (5 * MIB)

static uint8_t *reserve(size_t length)
{
    uint8_t *data = mmap(NULL, length, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        skip_because("5 GiB of memory cannot be mapped");
    return data;
}

static uint8_t *repeated_pattern(void)
{
    uint8_t *data = reserve(HUGE_WRITE);
    int fd = memfd_create("piece", MFD_CLOEXEC);
    assert_return_code(ftruncate(fd, PIECE), errno);
    for (size_t offset = 0; offset < HUGE_WRITE; offset += PIECE)
        assert_ptr_equal(mmap(data + offset, PIECE, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0),
                         data + offset);
    close(fd);
    pattern_fill(data, PIECE, 1);
    return data;
}

/* A virtual machine can take many seconds to supply the pages, so each step has its own wait. */
static void fault_in(uint8_t *data)
{
    if (!me.is_client)
        madvise(data, HUGE_WRITE, MADV_HUGEPAGE);
    for (size_t offset = 0; offset < HUGE_WRITE; offset += 4 * KIB) {
        if (!me.is_client)
            data[offset] = 0;
        if (offset % (GIB / 4) == 0)
            meet("faulting in");
    }
}

static size_t available_memory(void)
{
    size_t available = proc_number("/proc/meminfo", "MemAvailable") * KIB;
    char text[32];
    FILE *limit = fopen("/sys/fs/cgroup/memory.max", "re");
    if (!limit)
        return available;
    size_t allowed = fgets(text, sizeof(text), limit) ? strtoull(text, NULL, 10) : 0;
    fclose(limit);
    return allowed != 0 && allowed < available ? allowed : available;
}

/* A busy machine takes long over the whole write, so here too each step has its own wait. */
static void follow_write(const uint8_t *data)
{
    for (size_t offset = 0; offset < HUGE_WRITE; offset += GIB / 4) {
        if (!me.is_client)
            WAIT_UNTIL(peek_word(data + offset) != 0);
        meet("writing");
    }
}

static void one_write_of_5_gib_reaches_a_sleeping_target(void)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer's shadow of 5 GiB is too large");
    if (available_memory() < HUGE_WRITE + GIB)
        skip_because("less than 6 GiB of memory is available");
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    me.conn = establish(NULL);

    uint8_t *data = me.is_client ? repeated_pattern() : reserve(HUGE_WRITE);
    fault_in(data);
    weft_region *region = NULL;
    if (!me.is_client)
        assert_ok(weft_region_register(me.context, data, HUGE_WRITE, ALLOW_ALL, NULL, &region));
    struct area area = publish(region);
    if (me.is_client)
        assert_ok(weft_write(me.conn, data, HUGE_WRITE, area.remote, 0, 0));
    follow_write(data);
    if (me.is_client) {
        assert_int_equal(expect(WEFT_WRITE, WEFT_OK).length, HUGE_WRITE);
        assert_int_equal(conn_info(me.conn).bytes, HUGE_WRITE);
    }
    meet("written");
    if (!me.is_client) {
        assert_pattern(area.data, PIECE, 1);
        for (size_t offset = PIECE; offset < HUGE_WRITE; offset += PIECE)
            if (memcmp(area.data + offset, area.data, PIECE) != 0)
                fail_msg("the piece at %zu did not arrive intact", offset);
    }
    side_finish();
}

#define CONNECTIONS SCALED((size_t)100000, 200)
#define AT_ONCE SCALED((size_t)500, 20)

/* Each connection sends its number, as private data and as a message. */
static void dial_many(uint64_t *numbers)
{
    for (size_t dialled = 0, ended = 0; ended < CONNECTIONS;) {
        for (; dialled < CONNECTIONS && dialled - ended < AT_ONCE; dialled++) {
            uint64_t *number = &numbers[dialled];
            weft_conn *conn = new_conn(NULL);
            *number = dialled;
            assert_ok(weft_send(conn, number, sizeof(*number), 0, WEFT_DELIVERED));
            assert_ok(weft_connect(conn, me.address,
                                   OPTIONS(connect, .data = number, .length = sizeof(*number),
                                           .timeout_us = PATIENCE_US)));
        }
        weft_event event = next_event(me.queue);
        check_event(event, event.type == WEFT_SEND ? WEFT_SEND : WEFT_CONNECTED, WEFT_OK, HERE);
        ended += event.type == WEFT_SEND;
    }
}

static void accept_many(uint64_t *numbers)
{
    for (size_t received = 0; received < CONNECTIONS;) {
        weft_event event = next_event(me.queue);
        assert_ok(event.status);
        if (event.type == WEFT_REQUEST) {
            uint64_t number = *(uint64_t *)event.data;
            assert_in_range(number, 0, CONNECTIONS - 1);
            weft_conn *conn = new_conn(NULL);
            assert_ok(weft_recv(conn, &numbers[number], sizeof(number), number));
            assert_ok(weft_accept(event.request, conn, NULL, 0));
        }
        received += event.type == WEFT_RECV;
    }
    for (size_t i = 0; i < CONNECTIONS; i++)
        assert_int_equal(numbers[i], i);
}

static void a_hundred_thousand_connections_need_64_descriptors_and_1_kib_each(void)
{
    limit_descriptors(64);
    uint64_t *numbers = (uint64_t *)scratch_pattern(CONNECTIONS * sizeof(*numbers), 1);
    size_t before = resident_bytes();
    if (me.is_client)
        dial_many(numbers);
    else
        accept_many(numbers);
    meet("all idle");

    /* A sanitizer's own memory would be counted too; and a queue pair takes more than this. */
    if (!UNDER_SANITIZER && !on_adapter()) {
        size_t each = (resident_bytes() - before) / CONNECTIONS;
        printf("%s: %zu bytes for each connection\n", me.is_client ? "client" : "server", each);
        assert_in_range(each, 1, KIB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(writes_and_reads_of_every_size_reach_a_sleeping_target),
        CONNECTED_TEST(messages_of_every_size_reach_a_sleeping_target),
        CONNECTED_TEST(messages_of_every_size_survive_waiting),
        PAIR_TEST(a_hundred_thousand_connections_need_64_descriptors_and_1_kib_each),
    };
    struct CMUnitTest of_links[] = {
        ISOLATED_TEST(one_write_of_5_gib_reaches_a_sleeping_target),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + run_link_tests(of_links, "an adapter refuses 2 GiB, as tests/rdma shows");
}
