/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies a file to file_receive, by writing straight into the receiver's mapping of the new file.
 * Success means that the copy is on the receiver's storage. Usage: file_send FILE ADDRESS
 */
#include "file_copy.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static weft_buffer map_file(const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_NONBLOCK); /* a named pipe would block */
    if (fd < 0 || fstat(fd, &status) != 0)
        err(1, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        errx(1, "%s is not a regular file", path);

    weft_buffer file = { .length = (size_t)status.st_size };
    char byte;
    if (file.length > 0)
        file.data = mmap(NULL, file.length, PROT_READ, MAP_PRIVATE, fd, 0);
    else if (read(fd, &byte, 1) > 0) /* as in /proc */
        errx(1, "%s does not tell its length; send a copy of it", path);
    if (file.data == MAP_FAILED)
        err(1, "cannot map %s", path);
    close(fd);
    return file;
}

static _Noreturn void fail_rejected(const weft_event *event)
{
    /* Private data is writable; keep a stranger's control codes off the terminal. */
    unsigned char *text = event->data;
    size_t length = event->length ? strnlen(event->data, event->length) : 0;
    for (size_t i = 0; i < length; i++)
        text[i] = isprint(text[i]) ? text[i] : '?';
    if (length == 0)
        errx(1, "the listener refused; is it file_receive?");
    errx(1, "the receiver refused: %.*s", (int)length, (char *)text);
}

/* Whatever goes wrong ends the connection, so its final event is the one place to look for why. */
static weft_event await(weft_queue *queue, int type)
{
    for (;;) {
        weft_event event;
        check(weft_wait(queue, &event, 1, WEFT_FOREVER));
        if (event.type == type && event.status == WEFT_OK)
            return event;
        if (event.status == WEFT_E_REJECTED)
            fail_rejected(&event);
        if (event.type == WEFT_CLOSED)
            errx(1, "the copy failed: %s",
                 event.status ? weft_strerror(event.status) : "the receiver gave up");
    }
}

/* Returns where the receiver wants the file. */
static weft_remote offer_file(weft_queue *queue, weft_conn *conn, const char *address,
                              size_t length)
{
    struct file_offer offer = { FILE_OFFER_MAGIC, length };
    weft_connect_options options = {
        .size = sizeof options,
        .data = &offer,
        .length = sizeof offer,
    };
    check(weft_connect(conn, address, &options));

    weft_event answer = await(queue, WEFT_CONNECTED);
    weft_remote target;
    if (answer.length < sizeof target) /* an RDMA adapter may have padded it */
        errx(1, "the listener at %s is not file_receive", address);
    memcpy(&target, answer.data, sizeof target);
    return target;
}

static void post_copy(weft_conn *conn, const weft_buffer *file, weft_remote target)
{
    const weft_op steps[] = {
        /* One write will do for any length. */
        { .type = WEFT_WRITE, .flags = WEFT_SILENT, .buffers = file, .count = 1, .remote = target },
        { .type = WEFT_FLUSH, .flags = WEFT_SILENT | WEFT_DURABLE, .remote = target },
        /* The fence holds this message back until the flush has succeeded. */
        { .type = WEFT_SEND, .flags = WEFT_SILENT | WEFT_FENCE },
        { .type = WEFT_RECV },
    };
    /* An empty file has nothing to write or flush. */
    for (int step = file->length > 0 ? 0 : 2; step < 4; step++)
        check_post(weft_post(conn, &steps[step], 1));
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: file_send FILE ADDRESS\n", stderr);
        return 2;
    }
    weft_buffer file = map_file(argv[1]);
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    check(weft_open(NULL, &context, &queue));
    check(weft_conn_open(queue, NULL, &conn));

    weft_remote target = offer_file(queue, conn, argv[2], file.length);
    post_copy(conn, &file, target);
    await(queue, WEFT_RECV);

    weft_conn_info info = { .size = sizeof info };
    check(weft_conn_query(conn, &info));
    printf("Copied %zu bytes over %s; they are on storage\n", file.length, info.transport);
    check(weft_close(context));
    return 0;
}
