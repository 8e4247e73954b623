/* SPDX-License-Identifier: BSD-3-Clause */
/* What making a region asks of the process: memory that suits its rights, and few descriptors. */
#include "fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define PIECE (64 * KIB) /* a multiple of any page size */

static int try_register(void *data, size_t length, uint32_t rights)
{
    weft_region *region = NULL;
    int status = weft_region_register(me.context, data, length, rights, NULL, &region);
    return status < 0 ? status : weft_region_close(region);
}

static void memory_must_allow_what_the_rights_do(void)
{
    static const uint32_t writing[] = { WEFT_ALLOW_WRITE, WEFT_ALLOW_ATOMIC, ALLOW_ALL,
                                        ALLOW_ALL | WEFT_ALLOW_DURABLE | WEFT_ASSUME_DURABLE };
    uint8_t *data = shared_new(3 * PIECE);
    uint8_t *middle = data + PIECE;

    assert_return_code(mprotect(middle, PIECE, PROT_READ), errno);
    assert_ok(try_register(data, 3 * PIECE, WEFT_ALLOW_READ));
    for (size_t i = 0; i < COUNT_OF(writing); i++) {
        assert_error(try_register(data, 3 * PIECE, writing[i]), WEFT_E_INVALID, "for writing");
        assert_status(try_register(data, PIECE + 1, writing[i]), WEFT_E_INVALID);
        assert_status(try_register(middle + PIECE - 1, 2, writing[i]), WEFT_E_INVALID);
        assert_ok(try_register(data, PIECE, writing[i]));
        assert_ok(try_register(middle + PIECE, PIECE, writing[i]));
    }

    assert_return_code(mprotect(middle, PIECE, PROT_NONE), errno);
    assert_error(try_register(data, 3 * PIECE, WEFT_ALLOW_READ), WEFT_E_INVALID, "for reading");
    assert_ok(try_register(data, 3 * PIECE, 0));

    assert_return_code(munmap(middle, PIECE), errno);
    assert_error(try_register(data, 3 * PIECE, WEFT_ALLOW_READ), WEFT_E_INVALID, "no memory");
}

static void the_same_holds_where_the_kernel_gives_mappings_only_as_text(void)
{
    uint8_t *file = map_shared(storage_file(PIECE), PIECE);
    side_open(NULL);
    deny_call(SYS_ioctl, ENOTTY);
    memory_must_allow_what_the_rights_do();
    assert_ok(try_register(file + 1, PIECE - 1, ALLOW_ALL | WEFT_ALLOW_DURABLE));
    assert_status(try_register(shared_new(PIECE), PIECE, ALLOW_ALL | WEFT_ALLOW_DURABLE),
                  WEFT_E_NOT_DURABLE);
    side_close();
}

/* Reading the list is what would make registration slower with each mapping. */
static void registering_does_not_read_the_list_of_mappings(void)
{
    struct utsname system;
    assert_return_code(uname(&system), errno);
    if (UNDER_QEMU || strverscmp(system.release, "6.11") < 0 || access("/proc/self/io", R_OK) < 0)
        skip_because("it needs PROCMAP_QUERY, and a count of the bytes read");
    int fd = storage_file(PIECE);
    uint8_t *highest = map_shared(fd, PIECE);
    for (int i = 0; i < 1000; i++)
        map_shared(fd, PIECE);
    close(fd);
    size_t before = proc_number("/proc/self/io", "rchar");
    assert_ok(try_register(highest, PIECE, ALLOW_ALL | WEFT_ALLOW_DURABLE));
    assert_in_range(proc_number("/proc/self/io", "rchar") - before, 0, 4 * KIB);
}

static void allocated_regions_leave_descriptors_to_the_program(void)
{
    enum { LIMIT = 128 };
    struct area last = { 0 };
    limit_descriptors(LIMIT);
    for (int i = 0; i < 2 * LIMIT; i++)
        last = area_new(KIB, ALLOW_ALL, NULL);
    assert_in_range(count_descriptors(), LIMIT / 2, LIMIT - LIMIT / 4 + 1);

    weft_remote remote = publish(last.region).remote;
    if (me.is_client) {
        assert_ok(weft_write(me.conn, scratch_pattern(KIB, 1), KIB, remote, 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
    }
    meet("written");
    synchronise();
    if (!me.is_client)
        assert_pattern(last.data, KIB, 1);
}

static void an_allocated_region_does_not_take_the_last_descriptor(void)
{
    int fds[64];
    size_t count = 0;
    weft_region *region = NULL;
    limit_descriptors(COUNT_OF(fds));
    while ((fds[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    close(fds[0]);
    assert_ok(weft_region_allocate(me.context, KIB, ALLOW_ALL, NULL, &region));
    assert_int_equal(dup(STDERR_FILENO), fds[0]);
    assert_ok(try_register(scratch(KIB), KIB, ALLOW_ALL)); /* which needs none */
    while (count)
        close(fds[--count]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOLO_TEST(memory_must_allow_what_the_rights_do),
        ISOLATED_TEST(the_same_holds_where_the_kernel_gives_mappings_only_as_text),
        SOLO_TEST(registering_does_not_read_the_list_of_mappings),
        PLANNED_TEST(allocated_regions_leave_descriptors_to_the_program, "", .connected = true,
                     .allocated = true),
        SOLO_TEST(an_allocated_region_does_not_take_the_last_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
