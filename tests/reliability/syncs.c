/* SPDX-License-Identifier: BSD-3-Clause */
/* Durable flushes that meet each other, a failing disk, or the program's own use of the file. */
#include "disk.h"
#include "fixture.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define LENGTH DISK_FILE_LENGTH
#define RECORD (64 * KIB)
#define RIGHTS (ALLOW_ALL | WEFT_ALLOW_DURABLE)

/* ---- The real msync(), counted, and slow to return once ---- */

static atomic_int syncs;
static atomic_bool hold_next_sync, holding;

__attribute__((visibility("default"))) int msync(void *addr, size_t len, int flags)
{
    int result = (int)syscall(SYS_msync, addr, len, flags);
    int error = errno;
    syncs++;
    if (atomic_exchange(&hold_next_sync, false)) {
        holding = true;
        WAIT_UNTIL(!holding);
    }
    errno = error;
    return result;
}

/* ---- Both ends in one process ---- */

struct target {
    weft_context *context;
    weft_queue *queue;
    weft_listener *listener;
};

static struct target open_target(void)
{
    struct target target;
    if (!me.context)
        side_open(NULL);
    assert_ok(weft_open(NULL, &target.context, &target.queue));
    assert_ok(weft_listen(target.queue, any_port(), NULL, &target.listener));
    return target;
}

static weft_event skip_to(weft_queue *queue, uint32_t type)
{
    weft_event event = next_event(queue);
    while (event.type != type)
        event = next_event(queue);
    return event;
}

/* A connection with a queue of its own, and a durable region to write to. */
struct writer {
    weft_conn *conn, *accepted;
    weft_queue *queue;
    struct area area;
};

static struct area expose(const struct target *target, void *data, size_t length)
{
    weft_region *region = NULL;
    assert_ok(weft_region_register(target->context, data, length, RIGHTS, NULL, &region));
    return area_of(region);
}

static struct writer new_writer(const struct target *target, void *data, size_t length)
{
    struct writer writer = { .area = expose(target, data, length) };
    weft_listener_info listener = listener_info(target->listener);
    assert_ok(weft_queue_open(me.context, NULL, &writer.queue));
    assert_ok(weft_dial(writer.queue, listener.address, &writer.conn));
    assert_ok(weft_conn_open(target->queue, NULL, &writer.accepted));
    assert_ok(weft_accept(skip_to(target->queue, WEFT_REQUEST).request, writer.accepted, NULL, 0));
    expect_on(writer.queue, WEFT_CONNECTED, WEFT_OK);
    return writer;
}

static void write_record(const struct writer *writer, weft_remote to, size_t length)
{
    assert_ok(weft_write(writer->conn, scratch_pattern(length, 1), length, to, 0, 0));
    expect_on(writer->queue, WEFT_WRITE, WEFT_OK);
}

static void start_flush(const struct writer *writer)
{
    POST(writer->conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = writer->area.remote);
}

static void flush(const struct writer *writer, int status)
{
    start_flush(writer);
    expect_on(writer->queue, WEFT_FLUSH, status);
}

/* Returns when the target has taken the flush, as a message behind it shows. */
static void queue_flush(const struct target *target, const struct writer *writer)
{
    start_flush(writer);
    assert_ok(weft_recv(writer->accepted, NULL, 0, 0));
    assert_ok(weft_send(writer->conn, NULL, 0, 0, WEFT_SILENT));
    skip_to(target->queue, WEFT_RECV);
}

/* Returns when the kernel has done the sync, but Weft has not heard so. Clear `holding` to go on.
 */
static void hold_flush(const struct writer *writer)
{
    hold_next_sync = true;
    start_flush(writer);
    WAIT_UNTIL(holding);
}

static void *map_record(int fd, size_t index)
{
    void *data =
        mmap(NULL, RECORD, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)(index * RECORD));
    assert_ptr_not_equal(data, MAP_FAILED);
    return data;
}

/* A writer that has written a record through a mapping of its own. */
static struct writer dirty_writer(const struct target *target, int fd, size_t index)
{
    struct writer writer = new_writer(target, map_record(fd, index), RECORD);
    write_record(&writer, writer.area.remote, RECORD);
    return writer;
}

/* ---- Flushes that meet ---- */

static void flushes_that_wait_together_share_one_sync(void)
{
    struct writer writers[8];
    int fd = storage_file(LENGTH);
    struct target target = open_target();
    writers[0] = dirty_writer(&target, fd, 0);
    hold_flush(&writers[0]);
    for (size_t i = 1; i < COUNT_OF(writers); i++) {
        writers[i] = dirty_writer(&target, fd, i * 37 % 128);
        queue_flush(&target, &writers[i]);
    }
    expect_quiet_on(writers[1].queue); /* the sync under way began too early for it */
    holding = false;
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        expect_on(writers[i].queue, WEFT_FLUSH, WEFT_OK);
        assert_int_equal(dirty_bytes(writers[i].area.data), 0);
    }
    assert_int_equal(syncs, 2);
}

static void flush_many_regions(int fd, int expected_syncs)
{
    struct area areas[100];
    struct target target = open_target();
    struct writer writer = dirty_writer(&target, fd, COUNT_OF(areas) / 2);
    for (size_t i = 0; i < COUNT_OF(areas); i++) {
        areas[i] = expose(&target, map_record(fd, i + 3), RECORD);
        write_record(&writer, at(areas[i].remote, RECORD - 1), 1);
        if (i % 10 == 5)
            assert_ok(weft_region_close(areas[i].region));
    }
    flush(&writer, WEFT_OK);
    assert_int_equal(syncs, expected_syncs);
    for (size_t i = 0; i < COUNT_OF(areas); i += 11)
        if (i % 10 != 5)
            assert_int_equal(dirty_bytes(areas[i].data), 0);
}

static void one_sync_covers_many_regions(void)
{
    flush_many_regions(storage_file(LENGTH), 1);
}

static void one_sync_covers_many_regions_of_a_file_that_cannot_be_opened(void)
{
    int fd = storage_file(LENGTH);
    deny_call(SYS_close_range, ENOSYS);
    flush_many_regions(fd, 1);
}

static void regions_are_synced_one_by_one_without_address_space(void)
{
    int fd = storage_file(LENGTH);
    deny_call(SYS_close_range, ENOSYS);
    deny_call(SYS_mremap, ENOMEM);
    flush_many_regions(fd, 91);
}

static void a_slow_file_holds_up_no_other(void)
{
    struct target target = open_target();
    struct writer slow = dirty_writer(&target, storage_file(LENGTH), 0);
    struct writer quick = dirty_writer(&target, storage_file(LENGTH), 0);
    hold_flush(&slow);
    flush(&quick, WEFT_OK);
    holding = false;
    expect_on(slow.queue, WEFT_FLUSH, WEFT_OK);
}

static void a_region_closed_while_its_flush_waits_fails_that_flush_alone(void)
{
    int fd = storage_file(LENGTH);
    struct target target = open_target();
    struct writer first = dirty_writer(&target, fd, 0);
    hold_flush(&first);
    struct writer closed = dirty_writer(&target, fd, 1);
    struct writer gone = dirty_writer(&target, fd, 2);
    struct writer last = dirty_writer(&target, fd, 3);
    queue_flush(&target, &closed);
    queue_flush(&target, &gone);
    queue_flush(&target, &last);
    assert_ok(weft_region_close(closed.area.region));
    assert_return_code(munmap(closed.area.data, RECORD), errno);
    assert_ok(weft_conn_close(gone.accepted));
    holding = false;
    expect_on(first.queue, WEFT_FLUSH, WEFT_OK);
    expect_on(closed.queue, WEFT_FLUSH, WEFT_E_NO_REGION);
    expect_on(last.queue, WEFT_FLUSH, WEFT_OK);
}

/* ---- A disk that fails ---- */

/* The file system has room for the file, but the store under it has none left. */
static int failing_file(void)
{
    int fd = file_on_a_small_disk("size=2m");
    assert_int_equal(posix_fallocate(fd, 0, LENGTH), 0);
    assert_return_code(syncfs(fd), errno);
    int filler = open(DISK_STORE "/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (const uint8_t *block = scratch(4 * KIB); write(filler, block, 4 * KIB) > 0;)
        continue;
    close(filler);
    return fd;
}

static void mend_the_disk(void)
{
    assert_return_code(unlink(DISK_STORE "/filler"), errno);
}

/* The first flush writes back the second's record too, and takes the kernel's one report. */
static void check_that_a_failure_sticks(int fd)
{
    struct target targets[] = { open_target(), open_target() };
    struct writer first = new_writer(&targets[0], map_shared(fd, LENGTH), LENGTH);
    struct writer others[] = { dirty_writer(&targets[0], fd, 1), dirty_writer(&targets[1], fd, 2) };
    write_record(&first, first.area.remote, 4 * RECORD);
    flush(&first, WEFT_E_STORAGE);
    mend_the_disk();
    flush(&others[0], WEFT_E_STORAGE);
    flush(&others[1], WEFT_E_STORAGE);

    struct writer late = new_writer(&targets[1], map_record(fd, 3), RECORD);
    flush(&late, WEFT_E_STORAGE);

    /* The program starts afresh by closing every region. */
    assert_ok(weft_close(targets[0].context));
    assert_ok(weft_region_close(others[1].area.region));
    assert_ok(weft_region_close(late.area.region));
    struct writer fresh = dirty_writer(&targets[1], fd, 1);
    flush(&fresh, WEFT_OK);
}

static void a_failure_sticks_for_every_region_on_the_file(void)
{
    check_that_a_failure_sticks(failing_file());
}

static void a_failure_sticks_on_a_file_that_cannot_be_opened(void)
{
    int fd = failing_file();
    deny_call(SYS_close_range, ENOSYS);
    check_that_a_failure_sticks(fd);
}

static void a_sync_does_not_overtake_one_that_has_failed(void)
{
    int fd = failing_file();
    uint8_t *data = map_shared(fd, LENGTH);
    struct target targets[] = { open_target(), open_target() };
    struct writer first = new_writer(&targets[0], data, LENGTH);
    struct writer second = new_writer(&targets[1], data + RECORD, RECORD);
    write_record(&first, first.area.remote, 3 * RECORD);
    write_record(&second, second.area.remote, RECORD);
    hold_flush(&first);
    mend_the_disk();
    queue_flush(&targets[1], &second);
    expect_quiet_on(second.queue);
    holding = false;
    expect_on(first.queue, WEFT_FLUSH, WEFT_E_STORAGE);
    expect_on(second.queue, WEFT_FLUSH, WEFT_E_STORAGE);
}

static void check_that_the_owner_cannot_hide_a_failure(int fd)
{
    struct target target = open_target();
    struct writer writer = dirty_writer(&target, fd, 1);
    assert_int_equal(fsync(fd), -1);
    mend_the_disk();
    assert_return_code(fsync(fd), errno);
    flush(&writer, WEFT_E_STORAGE);
}

static void the_owners_own_sync_does_not_hide_a_failure(void)
{
    int fd = failing_file();
    assert_return_code(fchown(fd, ORDINARY_ID, ORDINARY_ID), errno);
    assert_return_code(chown(DISK_STORE "/filler", ORDINARY_ID, ORDINARY_ID), errno);
    become_user(ORDINARY_ID);
    check_that_the_owner_cannot_hide_a_failure(fd);
}

static void nor_on_a_file_without_a_name_if_the_owner_is_privileged(void)
{
    int fd = failing_file();
    assert_return_code(unlink(DISK_FILE), errno);
    check_that_the_owner_cannot_hide_a_failure(fd);
}

/* ---- The file itself ---- */

static void the_owners_file_locks_survive(void)
{
    int fd = file_on_a_small_disk("size=32m");
    struct flock lock = { .l_type = F_WRLCK };
    assert_return_code(fcntl(fd, F_SETLK, &lock), errno);
    struct target target = open_target();
    struct writer writer = dirty_writer(&target, fd, 0);
    flush(&writer, WEFT_OK);
    assert_ok(weft_close(target.context));
    assert_int_equal(count_mappings(DISK_FILE), 1); /* the program's */
    assert_return_code(fcntl(fd, F_OFD_GETLK, &lock), errno);
    assert_int_equal(lock.l_type, F_WRLCK);
}

static int file_on_an_overlay_of(const char *directory)
{
    assert_return_code(chdir(directory), errno);
    assert_true(RUN("mkdir", "lower", "upper", "work", "merged"));
    if (mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work") < 0)
        skip_because("overlayfs cannot be mounted");
    int fd = open("merged/file", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_return_code(ftruncate(fd, RECORD), errno);
    return fd;
}

static void an_overlay_is_storage_only_if_its_upper_layer_is(void)
{
    close(file_on_a_small_disk("size=32m"));
    int on_disk = file_on_an_overlay_of(DISK);
    int in_memory = file_on_an_overlay_of(DISK_STORE);
    struct target target = open_target();
    weft_region *region = NULL;
    assert_error(weft_region_register(target.context, map_record(in_memory, 0), RECORD, RIGHTS,
                                      NULL, &region),
                 WEFT_E_NOT_DURABLE, "overlay");
    struct writer writer = dirty_writer(&target, on_disk, 0);
    flush(&writer, WEFT_OK);
    assert_int_equal(dirty_bytes(writer.area.data), 0);
}

/* ---- Closing ---- */

/* The sync outlasts the default close timeout of both sides. */
static void a_slow_sync_keeps_either_sides_disconnect_alive(void)
{
    struct writer writers[2];
    int fd = storage_file(LENGTH);
    struct target target = open_target();
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        writers[i] = dirty_writer(&target, fd, i);
    hold_flush(&writers[0]);
    queue_flush(&target, &writers[1]);
    assert_ok(weft_disconnect(writers[0].conn));
    assert_ok(weft_disconnect(writers[1].accepted));
    check_no_event(target.queue, SECOND * 7 / 4, HERE);
    holding = false;
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        expect_on(writers[i].queue, WEFT_FLUSH, WEFT_OK);
        expect_on(writers[i].queue, WEFT_CLOSED, WEFT_OK);
        expect_on(target.queue, WEFT_CLOSED, WEFT_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(flushes_that_wait_together_share_one_sync),
        ISOLATED_TEST(one_sync_covers_many_regions),
        ISOLATED_TEST(one_sync_covers_many_regions_of_a_file_that_cannot_be_opened),
        ISOLATED_TEST(regions_are_synced_one_by_one_without_address_space),
        ISOLATED_TEST(a_slow_file_holds_up_no_other),
        ISOLATED_TEST(a_region_closed_while_its_flush_waits_fails_that_flush_alone),
        ISOLATED_TEST(a_failure_sticks_for_every_region_on_the_file),
        ISOLATED_TEST(a_failure_sticks_on_a_file_that_cannot_be_opened),
        ISOLATED_TEST(a_sync_does_not_overtake_one_that_has_failed),
        ISOLATED_TEST(the_owners_own_sync_does_not_hide_a_failure),
        ISOLATED_TEST(nor_on_a_file_without_a_name_if_the_owner_is_privileged),
        ISOLATED_TEST(the_owners_file_locks_survive),
        ISOLATED_TEST(an_overlay_is_storage_only_if_its_upper_layer_is),
        ISOLATED_TEST(a_slow_sync_keeps_either_sides_disconnect_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
