/* SPDX-License-Identifier: BSD-3-Clause */
/* Durable flushes (promise 3): to a mapped file, to persistent memory, and their refusal. */
#include "fixture.h"

#include <sys/mman.h>

#define LENGTH (256 * KIB)
#define DURABLE_RIGHTS (ALLOW_ALL | WEFT_ALLOW_DURABLE)

static uint8_t *map_and_close(int fd)
{
    assert_return_code(ftruncate(fd, LENGTH), errno);
    uint8_t *data = map_shared(fd, LENGTH);
    close(fd);
    return data;
}

static struct area share_memory(uint8_t *data, size_t length, uint32_t rights)
{
    weft_region *region = NULL;
    if (!me.is_client)
        assert_ok(weft_region_register(me.context, data, length, rights, NULL, &region));
    return publish(region);
}

static struct area share_file(void)
{
    return share_memory(map_and_close(storage_file(LENGTH)), LENGTH, DURABLE_RIGHTS);
}

static void write_silently(weft_remote to, size_t length)
{
    assert_ok(weft_write(me.conn, scratch_pattern(length, 1), length, to, 0, WEFT_SILENT));
}

static void flush_durably(weft_remote remote, int status)
{
    uint32_t flags =
        WEFT_DURABLE | (on_adapter() && status == WEFT_OK ? WEFT_TARGET_PERSISTENT : 0);
    POST(me.conn, .type = WEFT_FLUSH, .flags = flags, .id = 1, .remote = remote);
    assert_int_equal(expect_op(WEFT_FLUSH, 1, status).flags, flags);
}

static void a_durable_flush_writes_back_every_file_written(void)
{
    struct area files[] = { share_file(), share_file() };
    for (size_t round = 1; round <= 3; round++) {
        if (me.is_client) {
            write_silently(at(files[0].remote, round), LENGTH - round);
            write_silently(at(files[1].remote, 40000 * round), 5000);
            POST(me.conn, .type = WEFT_ATOMIC_WRITE, .flags = WEFT_SILENT, .operand = round,
                 .remote = at(files[1].remote, LENGTH - 8));
            flush_durably(files[round % 2].remote, WEFT_OK);
        }
        meet("flushed");
        if (!me.is_client) {
            assert_int_equal(dirty_bytes(files[0].data), 0);
            assert_int_equal(dirty_bytes(files[1].data), 0);
            assert_pattern(files[0].data + round, LENGTH - round, 1);
            assert_pattern(files[1].data + 40000 * round, 5000, 1);
        }
        meet("checked");
    }
}

/* Without this, the test above could pass on a kernel that calls nothing dirty. */
static void a_visible_flush_leaves_the_file_dirty(void)
{
    struct area file = share_file();
    bool dirty = false;
    for (int attempt = 0; attempt < 10 && !dirty; attempt++) { /* anyone may call sync() */
        if (me.is_client) {
            write_silently(file.remote, LENGTH);
            POST(me.conn, .type = WEFT_FLUSH, .remote = file.remote);
            expect(WEFT_FLUSH, WEFT_OK);
            tell("flushed");
            peer_receive(me.peer, &dirty, sizeof(dirty));
        } else {
            await("flushed");
            dirty = dirty_bytes(file.data) > 0;
            peer_send(me.peer, &dirty, sizeof(dirty));
        }
    }
    assert_true(dirty);
}

static void a_durable_region_needs_no_alignment(void)
{
    uint8_t *data = map_and_close(storage_file(LENGTH));
    struct area area = share_memory(data + 4001, 10000, DURABLE_RIGHTS);
    if (me.is_client) {
        write_silently(area.remote, 10000);
        flush_durably(area.remote, WEFT_OK);
    }
    meet("flushed");
    assert_int_equal(dirty_bytes(data), 0);
}

static void a_durable_flush_keeps_its_place_in_the_order(void)
{
    struct area file = share_file();
    if (!me.is_client)
        return;
    for (uint64_t i = 0; i < 10; i++) {
        assert_ok(weft_write(me.conn, "x", 1, file.remote, i, 0));
        POST(me.conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .id = i, .remote = file.remote);
        assert_ok(weft_read(me.conn, scratch(1), 1, file.remote, i, 0));
    }
    for (uint64_t i = 0; i < 10; i++) {
        expect_op(WEFT_WRITE, i, WEFT_OK);
        expect_op(WEFT_FLUSH, i, WEFT_OK);
        expect_op(WEFT_READ, i, WEFT_OK);
    }
}

static void a_durable_flush_passes_over_a_region_closed_since(void)
{
    struct area closed = share_file();
    struct area open = share_file();
    if (me.is_client) {
        assert_ok(weft_write(me.conn, "x", 1, closed.remote, 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
        tell("written");
        await("closed");
        flush_durably(open.remote, WEFT_OK);
    } else {
        await("written");
        assert_ok(weft_region_close(closed.region));
        assert_return_code(munmap(closed.data, LENGTH), errno);
        tell("closed");
    }
}

static void flush_range(weft_conn *conn, weft_remote remote, uint64_t length)
{
    POST(conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = remote, .operand = length);
    expect(WEFT_FLUSH, WEFT_OK);
}

static void a_range_is_covered_whoever_wrote_it(void)
{
    enum { OTHER_CONNECTION, OTHER_REGION, OTHER_MAPPING, OWNER, WRITERS };
    enum { START = 70001, SIZE = 90000 };
    int fd = storage_file(LENGTH);
    uint8_t *data = map_shared(fd, LENGTH);
    uint8_t *alias = map_and_close(fd);
    struct area areas[] = { share_memory(data, LENGTH, DURABLE_RIGHTS),
                            share_memory(data, LENGTH, ALLOW_ALL),
                            share_memory(alias, LENGTH, ALLOW_ALL) };
    weft_conn *other = establish(NULL);
    for (int writer = 0; writer < WRITERS; writer++) {
        if (me.is_client && writer != OWNER) {
            assert_ok(weft_write(writer == OTHER_CONNECTION ? other : me.conn, scratch(SIZE), SIZE,
                                 at(areas[writer].remote, START), 0, 0));
            expect(WEFT_WRITE, WEFT_OK);
        } else if (!me.is_client && writer == OWNER) {
            synchronise();
            memset(data + START, 1, SIZE);
        }
        meet("written");
        if (me.is_client)
            flush_range(me.conn, at(areas[0].remote, START), SIZE);
        meet("flushed");
        assert_int_equal(dirty_bytes(data) + dirty_bytes(alias), 0);
        meet("checked");
    }
}

/* The first release ignored the operand of a flush, so programs may have left anything there. */
static void a_range_is_cut_at_the_end_of_its_region(void)
{
    static const uint64_t lengths[] = { LENGTH, GIB, INT64_MAX, UINT64_MAX };
    struct area file = share_file();
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        if (!me.is_client)
            file.data[LENGTH - 1]++;
        meet("written");
        if (me.is_client)
            flush_range(me.conn, at(file.remote, 5), lengths[i]);
        meet("flushed");
        if (!me.is_client)
            assert_int_equal(dirty_bytes(file.data), 0);
    }
}

static void a_region_may_span_files_in_any_order(void)
{
    enum { PIECES = 4, PIECE = LENGTH / PIECES };
    int fds[] = { storage_file(16 * MIB), storage_file(16 * MIB) };
    uint8_t *data = shared_new(LENGTH);
    for (size_t i = 0; i < PIECES; i++)
        assert_ptr_equal(mmap(data + i * PIECE, PIECE, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED, fds[i % 2], (off_t)((PIECES - i) * 3 * MIB)),
                         data + i * PIECE);
    close(fds[0]);
    close(fds[1]);
    struct area area = share_memory(data + 1, LENGTH - 2, DURABLE_RIGHTS);
    if (me.is_client) {
        write_silently(area.remote, LENGTH - 2);
        flush_durably(area.remote, WEFT_OK);
    }
    meet("flushed");
    for (size_t i = 0; i < PIECES; i++)
        assert_int_equal(dirty_bytes(data + i * PIECE), 0);
}

static void a_durable_flush_must_name_a_durable_region(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    if (me.is_client)
        flush_durably(area.remote, WEFT_E_NOT_DURABLE);
    expect(WEFT_CLOSED, me.is_client ? WEFT_E_NOT_DURABLE : lost_as(WEFT_E_NOT_DURABLE, false));
}

static void an_adapter_flushes_durably_only_if_the_initiator_vouches(void)
{
    struct area area = share_memory(scratch(LENGTH), LENGTH, DURABLE_RIGHTS | WEFT_ASSUME_DURABLE);
    if (me.is_client) {
        write_silently(area.remote, LENGTH);
        flush_durably(area.remote, WEFT_E_NOT_DURABLE);
        weft_conn_info info = conn_info(me.conn);
        assert_contains(info.reason, "WEFT_TARGET_PERSISTENT");
    }
    expect(WEFT_CLOSED, me.is_client ? WEFT_E_NOT_DURABLE : WEFT_OK);
    if (!me.is_client)
        assert_pattern(area.data, LENGTH, 1);
}

static void an_adapter_flushes_by_reading(void)
{
    struct area area = share(LENGTH, WEFT_ALLOW_WRITE);
    if (me.is_client) {
        POST(me.conn, .type = WEFT_FLUSH, .remote = area.remote);
        expect(WEFT_FLUSH, WEFT_E_ACCESS);
    }
    expect(WEFT_CLOSED, WEFT_E_ACCESS);
}

static void memory_that_cannot_be_durable_is_refused(void)
{
    int fd = storage_file(LENGTH);
    void *refused[] = {
        scratch(LENGTH),
        mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0),
        map_and_close(memfd_create("test", MFD_CLOEXEC)),
        /* Only its first half is a shared mapping of a file. */
        mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
    };
    assert_ptr_equal(
        mmap(refused[4], LENGTH / 2, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
        refused[4]);
    close(fd);

    weft_region *region;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_error(
            weft_region_register(me.context, refused[i], LENGTH, DURABLE_RIGHTS, NULL, &region),
            WEFT_E_NOT_DURABLE, "file");
    assert_status(weft_region_allocate(me.context, LENGTH, DURABLE_RIGHTS, NULL, &region),
                  WEFT_E_NOT_DURABLE);
}

static void the_caller_can_vouch_for_any_memory(void)
{
    struct area area = share_memory(scratch(LENGTH), LENGTH, DURABLE_RIGHTS | WEFT_ASSUME_DURABLE);
    if (me.is_client) {
        write_silently(area.remote, LENGTH);
        flush_durably(at(area.remote, LENGTH - 1), WEFT_OK);
    }
    meet("flushed");
    if (!me.is_client)
        assert_pattern(area.data, LENGTH, 1);
}

static void a_durable_flush_works_on_persistent_memory(void)
{
    /* libpmem2 then takes any shared mapping for persistent memory. */
    setenv("PMEM2_FORCE_GRANULARITY", "CACHE_LINE", 1);
    side_split(false);
    side_open(NULL);
    if (strcmp(fact_about(WEFT_FACT_FEATURE, "libpmem2").value, "works") != 0)
        skip_because("libpmem2 is not available");
    side_listen(any_port());
    me.conn = establish(NULL);

    uint8_t *data = map_and_close(memfd_create("test", MFD_CLOEXEC));
    struct area area = share_memory(data, LENGTH, DURABLE_RIGHTS);
    if (me.is_client) {
        write_silently(at(area.remote, 3), LENGTH - 3);
        flush_durably(area.remote, WEFT_OK);
        if (!on_adapter()) {
            flush_range(me.conn, at(area.remote, LENGTH - 5), 100);
            flush_range(me.conn, at(area.remote, 3), UINT64_MAX); /* long enough for a job */
        }
    }
    meet("flushed");
    if (!me.is_client)
        assert_pattern(data + 3, LENGTH - 3, 1);
    side_finish();
}

int main(void)
{
    struct CMUnitTest of_links[] = {
        CONNECTED_TEST(a_durable_flush_writes_back_every_file_written),
        CONNECTED_TEST(a_visible_flush_leaves_the_file_dirty),
        CONNECTED_TEST(a_durable_region_needs_no_alignment),
        CONNECTED_TEST(a_durable_flush_keeps_its_place_in_the_order),
        CONNECTED_TEST(a_durable_flush_passes_over_a_region_closed_since),
        CONNECTED_TEST(a_range_is_covered_whoever_wrote_it),
        CONNECTED_TEST(a_range_is_cut_at_the_end_of_its_region),
        CONNECTED_TEST(a_region_may_span_files_in_any_order),
        SOLO_TEST(memory_that_cannot_be_durable_is_refused),
    };
    const struct CMUnitTest of_adapters[] = {
        CONNECTED_TEST(an_adapter_flushes_durably_only_if_the_initiator_vouches),
        CONNECTED_TEST(an_adapter_flushes_by_reading),
    };
    const struct CMUnitTest tests[] = {
        REGION_TESTS(a_durable_flush_must_name_a_durable_region),
        CONNECTED_TEST(the_caller_can_vouch_for_any_memory),
        ISOLATED_TEST(a_durable_flush_works_on_persistent_memory),
    };
    int failures = run_link_tests(of_links, "an adapter is never given a file");
    if (on_adapter())
        failures += cmocka_run_group_tests(of_adapters, NULL, NULL);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
