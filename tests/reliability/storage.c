/* SPDX-License-Identifier: BSD-3-Clause */
/* A file under a region that is cut short, or whose disk is full. */
#include "disk.h"
#include "fixture.h"

#include <fcntl.h>
#include <signal.h>

#define LENGTH DISK_FILE_LENGTH

/* Both sides call it. The server then dies of SIGBUS as a plain program would, sanitized or not. */
static weft_remote share_file(int fd)
{
    weft_region *region = NULL;
    side_split(false);
    signal(SIGBUS, SIG_DFL);
    side_open(NULL);
    side_listen(any_port());
    me.conn = establish(NULL);
    if (!me.is_client)
        assert_ok(weft_region_register(me.context, map_shared(fd, LENGTH), LENGTH,
                                       ALLOW_ALL | WEFT_ALLOW_DURABLE, NULL, &region));
    return publish(region).remote;
}

/*
 * Whoever copies the missing page faults. If that is Weft, the owner dies, as it would of its own
 * access. If it is the kernel, amid a long transfer over tcp, only the link ends. The initiator
 * cannot tell the two apart.
 */
static void expect_fault_in(int type, bool kernel_may_copy)
{
    if (!me.is_client) {
        weft_conn_info info = conn_info(expect(WEFT_CLOSED, WEFT_E_SYSTEM).conn);
        assert_true(kernel_may_copy && transport_is("tcp"));
        assert_contains(info.reason, "Bad address");
        printf("the owner lost its link: %s\n", info.reason);
        raise(SIGBUS); /* so that both outcomes end alike */
    }
    expect(type, WEFT_E_PEER_DIED);
    expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
    peer_await_death(me.peer, SIGBUS);
    me.peer = NULL;
    side_finish();
}

static void access_a_truncated_file(uint32_t type, size_t offset, size_t length)
{
    int fd = storage_file(LENGTH);
    weft_remote remote = share_file(fd);
    if (me.is_client) {
        assert_return_code(ftruncate(fd, LENGTH / 2 + 100 * KIB), errno);
        POST(me.conn, .type = type, .remote = at(remote, offset), BUFFER(scratch(length), length));
    }
    expect_fault_in((int)type, length > KIB);
}

static void a_short_write_past_the_end_kills_the_owner(void)
{
    access_a_truncated_file(WEFT_WRITE, LENGTH - 8, 8);
}

static void a_short_read_past_the_end_kills_the_owner(void)
{
    access_a_truncated_file(WEFT_READ, LENGTH - 8, 8);
}

static void a_long_write_past_the_end_kills_the_owner_or_the_link(void)
{
    access_a_truncated_file(WEFT_WRITE, 0, LENGTH);
}

static void a_long_read_past_the_end_kills_the_owner_or_the_link(void)
{
    access_a_truncated_file(WEFT_READ, 0, LENGTH);
}

/* ---- Full disks ---- */

static void fill_the_disk(void)
{
    static const uint8_t block[4 * KIB];
    int fd = open(DISK "/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    while (write(fd, block, sizeof(block)) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);
    close(fd);
}

static void write_durably(weft_remote remote)
{
    assert_ok(weft_write(me.conn, scratch_pattern(LENGTH, 1), LENGTH, remote, 0, 0));
    POST(me.conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = remote);
    expect(WEFT_WRITE, WEFT_OK);
}

static void a_write_to_a_hole_on_a_full_disk_kills_the_owner_or_the_link(void)
{
    int fd = file_on_a_small_disk("size=32m");
    fill_the_disk();
    weft_remote remote = share_file(fd);
    if (me.is_client)
        assert_ok(weft_write(me.conn, scratch(LENGTH), LENGTH, remote, 0, 0));
    expect_fault_in(WEFT_WRITE, true);
}

static void a_file_allocated_beforehand_is_safe_from_a_full_disk(void)
{
    int fd = file_on_a_small_disk("size=32m");
    assert_int_equal(posix_fallocate(fd, 0, LENGTH), 0);
    fill_the_disk();
    weft_remote remote = share_file(fd);
    if (me.is_client) {
        write_durably(remote);
        expect(WEFT_FLUSH, WEFT_OK);
        uint8_t *contents = scratch(LENGTH);
        assert_int_equal(pread(fd, contents, LENGTH, 0), LENGTH);
        assert_pattern(contents, LENGTH, 1);
    }
    side_finish();
}

/* The file system has room, but what lies under it has not, as with thin provisioning. */
static void a_disk_that_cannot_write_fails_the_durable_flush(void)
{
    weft_remote remote = share_file(file_on_a_small_disk("size=2m"));
    weft_conn *neighbour = establish(NULL);
    if (me.is_client) {
        write_durably(remote);
        expect(WEFT_FLUSH, WEFT_E_STORAGE);
    }
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_STORAGE).conn, me.conn);
    exchange_messages(neighbour);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_short_write_past_the_end_kills_the_owner),
        ISOLATED_TEST(a_short_read_past_the_end_kills_the_owner),
        ISOLATED_TEST(a_long_write_past_the_end_kills_the_owner_or_the_link),
        ISOLATED_TEST(a_long_read_past_the_end_kills_the_owner_or_the_link),
        ISOLATED_TEST(a_write_to_a_hole_on_a_full_disk_kills_the_owner_or_the_link),
        ISOLATED_TEST(a_file_allocated_beforehand_is_safe_from_a_full_disk),
        ISOLATED_TEST(a_disk_that_cannot_write_fails_the_durable_flush),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
