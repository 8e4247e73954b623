/* SPDX-License-Identifier: BSD-3-Clause */
/* Regions on a memfd that the program owns. */
#include "fixture.h"

#include <fcntl.h>
#include <sys/mman.h>

#define FILE_SIZE (1 * MIB)
#define IN(fd) OPTIONS(region, .memfd = (fd))

struct file {
    int fd;
    uint8_t *data;
};

static struct file file_new(unsigned flags)
{
    int fd = memfd_create("owned", MFD_CLOEXEC | flags);
    assert_return_code(ftruncate(fd, FILE_SIZE), errno);
    return (struct file){ fd, map_shared(fd, FILE_SIZE) };
}

static int try_register(void *data, size_t length, const weft_region_options *options)
{
    weft_region *region;
    return weft_region_register(me.context, data, length, ALLOW_ALL, options, &region);
}

/* Both sides call it. The server's own descriptor is closed before the client comes. */
static struct area offer(struct file file, uint8_t *data, size_t length)
{
    weft_region *region = NULL;
    if (!me.is_client)
        assert_ok(weft_region_register(me.context, data, length, ALLOW_ALL, IN(file.fd), &region));
    close(file.fd);
    struct area area = publish(region);
    if (me.is_client)
        warm_up(me.conn, area.remote);
    return area;
}

/* Neither the mapping nor the region starts where the file does, and the region is not aligned. */
static void peers_reach_any_part_of_the_file_directly(void)
{
    enum { START = 128 * KIB, SKIP = 70003, LENGTH = 100001, WORD_AT = 5 };
    struct file file = file_new(MFD_ALLOW_SEALING);
    uint8_t *later = mmap(NULL, FILE_SIZE / 2, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd, START);
    struct area area = offer(file, later + SKIP, LENGTH);
    if (!me.is_client) {
        await("written");
        assert_filled(file.data, START + SKIP, 0);
        assert_pattern(file.data + START + SKIP, LENGTH, 1);
        assert_filled(file.data + START + SKIP + LENGTH, 64 * KIB, 0);
        return;
    }
    uint64_t before = conn_info(me.conn).direct;
    uint64_t old = 1;
    uint8_t *back = scratch(LENGTH);
    POST(me.conn, .type = WEFT_FETCH_ADD, BUFFER(&old, 8), .remote = at(area.remote, WORD_AT));
    expect(WEFT_FETCH_ADD, WEFT_OK);
    assert_int_equal(old, 0);
    assert_ok(weft_write(me.conn, scratch_pattern(LENGTH, 1), LENGTH, area.remote, 0, 0));
    expect(WEFT_WRITE, WEFT_OK);
    assert_ok(weft_read(me.conn, back, LENGTH, area.remote, 0, 0));
    expect(WEFT_READ, WEFT_OK);
    assert_pattern(back, LENGTH, 1);
    assert_int_equal(conn_info(me.conn).direct - before, expects_direct_access() ? 3 : 0);
    tell("written");
}

static void the_rest_of_the_file_is_out_of_range(void)
{
    struct file file = file_new(MFD_ALLOW_SEALING);
    struct area area = offer(file, file.data, 100);
    if (me.is_client) {
        assert_ok(weft_write(me.conn, "xx", 2, at(area.remote, 99), 0, 0));
        expect(WEFT_WRITE, refused_as(WEFT_E_RANGE));
    }
    assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
    assert_filled(file.data, 4 * KIB, 0);
}

static void a_close_keeps_the_memory_and_stops_a_peer_that_has_not_heard(void)
{
    struct file file = file_new(MFD_ALLOW_SEALING);
    pattern_fill(file.data, FILE_SIZE, 2);
    struct area area = offer(file, file.data, FILE_SIZE);
    if (me.is_client) {
        assert_ok(weft_lock(me.context));
        tell("deaf");
        await("closed");
        assert_ok(weft_write(me.conn, "too late", 8, area.remote, 0, 0));
        assert_ok(weft_unlock(me.context));
        expect(WEFT_WRITE, refused_as(WEFT_E_NO_REGION));
    } else {
        await("deaf");
        assert_ok(weft_region_close(area.region));
        tell("closed");
    }
    assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
    assert_pattern(file.data, FILE_SIZE, 2);
    assert_int_equal(count_mappings("memfd:owned"), 1);
}

static void the_file_can_grow_but_no_longer_shrink(void)
{
    struct file file = file_new(MFD_ALLOW_SEALING);
    assert_ok(try_register(file.data, 100, IN(file.fd)));
    assert_int_equal(ftruncate(file.fd, FILE_SIZE / 2), -1);
    assert_return_code(ftruncate(file.fd, 2 * FILE_SIZE), errno);
    assert_return_code(fcntl(file.fd, F_ADD_SEALS, F_SEAL_SEAL), errno);
    assert_ok(try_register(file.data, 100, IN(file.fd)));
    close(file.fd);
}

static void a_region_takes_a_descriptor_only_while_there_are_plenty(void)
{
    struct file file = file_new(MFD_ALLOW_SEALING);
    size_t before = count_descriptors();
    limit_descriptors(128);
    assert_ok(try_register(file.data, 100, IN(file.fd)));
    assert_int_equal(count_descriptors(), before + 1);
    for (int i = 0; i < 128; i++)
        assert_ok(try_register(file.data, 100, IN(file.fd)));
    assert_in_range(count_descriptors(), 90, 100);
    close(file.fd);
}

static void memory_that_the_file_does_not_hold_is_refused(void)
{
    const int both = PROT_READ | PROT_WRITE;
    struct file file = file_new(MFD_ALLOW_SEALING);
    struct file other = file_new(MFD_ALLOW_SEALING);
    uint8_t *copy = mmap(NULL, FILE_SIZE, both, MAP_PRIVATE, file.fd, 0);
    uint8_t *overlong = mmap(NULL, 2 * FILE_SIZE, both, MAP_SHARED, file.fd, 0);
    assert_error(try_register(scratch(8), 8, IN(file.fd)), WEFT_E_INVALID, "MAP_SHARED");
    assert_error(try_register(other.data, 8, IN(file.fd)), WEFT_E_INVALID, "MAP_SHARED");
    assert_error(try_register(copy, 8, IN(file.fd)), WEFT_E_INVALID, "MAP_SHARED");
    assert_error(try_register(overlong, FILE_SIZE + 1, IN(file.fd)), WEFT_E_INVALID, "ftruncate");
    assert_true(mmap(overlong + FILE_SIZE / 2, FILE_SIZE / 2, both, MAP_SHARED | MAP_FIXED, file.fd,
                     0) != MAP_FAILED);
    assert_error(try_register(overlong, FILE_SIZE, IN(file.fd)), WEFT_E_INVALID, "continue");
    assert_int_equal(fcntl(file.fd, F_GET_SEALS) & F_SEAL_SHRINK, 0);

    /* Two mappings, since their flags differ, but the second continues the first. */
    assert_return_code(madvise(file.data, FILE_SIZE / 2, MADV_DONTDUMP), errno);
    assert_ok(try_register(file.data + 1, FILE_SIZE - 1, IN(file.fd)));
    close(file.fd);
    close(other.fd);
}

static void a_file_that_cannot_be_sealed_is_refused(void)
{
    struct file file = file_new(MFD_ALLOW_SEALING);
    assert_return_code(fcntl(file.fd, F_ADD_SEALS, F_SEAL_SEAL), errno);
    assert_error(try_register(file.data, 8, IN(file.fd)), WEFT_E_INVALID, "MFD_ALLOW_SEALING");
    assert_ok(try_register(file.data, 8, IN(0)));
    close(file.fd);
}

static void bad_arguments_leave_the_file_unsealed(void)
{
    struct file file = file_new(MFD_ALLOW_SEALING);
    const int64_t bad[] = { -1, 1000000, (INT64_C(1) << 32) + file.fd };
    weft_region *region;
    weft_context *closed;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_error(try_register(file.data, 8, IN(bad[i])), WEFT_E_INVALID, "no open descriptor");
    assert_error(weft_region_allocate(me.context, 8, ALLOW_ALL, IN(file.fd), &region),
                 WEFT_E_INVALID, "weft_region_register");
    assert_status(
        weft_region_register(me.context, file.data, 8, WEFT_ALLOW_DURABLE, IN(file.fd), &region),
        WEFT_E_NOT_DURABLE);
    assert_ok(weft_open(NULL, &closed, NULL));
    assert_ok(weft_close(closed));
    assert_status(weft_region_register(closed, file.data, 8, ALLOW_ALL, IN(file.fd), &region),
                  WEFT_E_STALE);
    assert_int_equal(fcntl(file.fd, F_GET_SEALS) & F_SEAL_SHRINK, 0);
    close(file.fd);
}

static void the_options_of_the_first_release_have_no_memfd(void)
{
    weft_region_options options = { .size = offsetof(weft_region_options, memfd), .memfd = -1 };
    assert_ok(try_register(scratch(8), 8, &options));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALLOCATED_TEST(peers_reach_any_part_of_the_file_directly),
        ALLOCATED_TEST(the_rest_of_the_file_is_out_of_range),
        ALLOCATED_TEST(a_close_keeps_the_memory_and_stops_a_peer_that_has_not_heard),
        SOLO_TEST(the_file_can_grow_but_no_longer_shrink),
        SOLO_TEST(a_region_takes_a_descriptor_only_while_there_are_plenty),
        SOLO_TEST(memory_that_the_file_does_not_hold_is_refused),
        SOLO_TEST(a_file_that_cannot_be_sealed_is_refused),
        SOLO_TEST(bad_arguments_leave_the_file_unsealed),
        SOLO_TEST(the_options_of_the_first_release_have_no_memfd),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
