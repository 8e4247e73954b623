/* SPDX-License-Identifier: BSD-3-Clause */
#include "keys.h"

#include <fcntl.h>
#include <sys/stat.h>

static char directory[] = "/tmp/weft-keys-XXXXXX";
static pid_t owner;

static void remove_scratch_directory(void)
{
    if (getpid() == owner)
        RUN("rm", "-r", directory);
}

void enter_scratch_directory(void)
{
    assert_non_null(mkdtemp(directory));
    assert_int_equal(chdir(directory), 0);
    owner = getpid();
    atexit(remove_scratch_directory);
}

void write_file(const char *path, const void *bytes, size_t length)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    assert_int_equal(write(fd, bytes, length), length);
    close(fd);
}

int probe_with(const char *key_file, char reason[WEFT_TEXT_SIZE])
{
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    assert_ok(weft_open(WITH_KEY(key_file), &context, &queue));
    assert_ok(weft_conn_open(queue, NULL, &conn));
    assert_ok(
        weft_connect(conn, me.address, OPTIONS(connect, .probe = 1, .timeout_us = PATIENCE_US)));
    weft_event event = next_event(queue);
    assert_int_equal(event.type, WEFT_CLOSED);
    if (reason)
        memcpy(reason, conn_info(conn).reason, WEFT_TEXT_SIZE);
    assert_ok(weft_close(context));
    return event.status;
}
