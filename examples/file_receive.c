/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives one file from file_send. Usage: file_receive ADDRESS FILE
 *
 * This program never touches the data: it maps a draft of the file, lets the sender write to it,
 * and sleeps. The draft takes the place of FILE only once it is whole and on storage.
 */
#include "file_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- The draft ---- */

static char draft_path[PATH_MAX];

static void remove_draft(void)
{
    unlink(draft_path);
}

static void remove_draft_and_die(int signal_number)
{
    remove_draft();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/* The permissions of the file at `path`, or else those of a new one. */
static mode_t mode_for(const char *path)
{
    struct stat old;
    if (lstat(path, &old) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        return 0666 & ~mask;
    }
    if (!S_ISREG(old.st_mode))
        errx(1, "%s exists and is not a regular file; name the file to write", path);
    return old.st_mode & 0777;
}

/* Makes an empty file beside `path`, which goes away with this program. */
static int open_draft(const char *path)
{
    mode_t mode = mode_for(path);
    if (snprintf(draft_path, sizeof draft_path, "%s.XXXXXX", path) >= (int)sizeof draft_path)
        errx(1, "the file's name is too long");
    int fd = mkstemp(draft_path);
    if (fd < 0)
        err(1, "cannot create %s", path);
    atexit(remove_draft);
    signal(SIGHUP, remove_draft_and_die);
    signal(SIGINT, remove_draft_and_die);
    signal(SIGTERM, remove_draft_and_die);
    signal(SIGXFSZ, SIG_IGN); /* a file over the size limit is an error to report */
    if (fchmod(fd, mode) != 0)
        err(1, "cannot set the permissions of %s", draft_path);
    return fd;
}

/* The sender's flush made the data durable. This does the same for the file's name. */
static void publish_draft(int fd, const char *path)
{
    if (fsync(fd) != 0 || rename(draft_path, path) != 0)
        err(1, "cannot store %s", path);
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY);
    if (folder < 0 || fsync(folder) != 0)
        err(1, "cannot sync the folder of %s", path);
    close(folder);
}

/* ---- The copy ---- */

/* Waits for a sender, turning others away. Returns the length of its file. */
static size_t await_offer(weft_queue *queue, weft_request **request)
{
    for (;;) {
        weft_event event;
        check(weft_wait(queue, &event, 1, WEFT_FOREVER));
        const struct file_offer *offer = event.data;
        /* An RDMA adapter pads private data with zeroes. */
        if (event.length >= sizeof *offer && offer->magic == FILE_OFFER_MAGIC) {
            *request = event.request;
            return offer->length;
        }
        weft_reject(event.request, NULL, 0);
    }
}

/* Tells the sender why, too. */
static _Noreturn void refuse(weft_context *context, weft_request *request, const char *what,
                             const char *why)
{
    char text[2 * WEFT_TEXT_SIZE];
    snprintf(text, sizeof text, "%s: %s", what, why);
    weft_reject(request, text, strlen(text));
    weft_close(context);
    errx(1, "%s", text);
}

/* Grows the draft, maps it, and lets the sender write to it and flush it. */
static weft_region *expose_draft(weft_context *context, weft_request *request, int fd,
                                 size_t length)
{
    /* With the space reserved, a full disk is an error now and not a SIGBUS later. */
    errno = posix_fallocate(fd, 0, (off_t)length);
    if (errno != 0)
        refuse(context, request, "no room for the file", strerror(errno));
    void *data = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        refuse(context, request, "cannot map the file", strerror(errno));

    weft_region *region;
    int error = weft_region_register(context, data, length, WEFT_ALLOW_WRITE | WEFT_ALLOW_DURABLE,
                                     NULL, &region);
    if (error == WEFT_E_NOT_DURABLE)
        refuse(context, request, "the destination is not on storage", "choose a folder on a disk");
    if (error)
        refuse(context, request, "cannot register the file", weft_last_error());
    return region;
}

/* Sleeps through the writing and the flush: Weft needs no help with them. */
static void await_sender(weft_queue *queue, const char *path)
{
    weft_event event;
    do {
        check(weft_wait(queue, &event, 1, WEFT_FOREVER));
        if (event.type == WEFT_CLOSED)
            errx(1, "the copy failed, and %s is as it was: %s", path,
                 event.status ? weft_strerror(event.status) : "the sender gave up");
    } while (event.type != WEFT_RECV || event.status != WEFT_OK);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: file_receive ADDRESS FILE\n", stderr);
        return 2;
    }
    const char *path = argv[2];
    int fd = open_draft(path);

    weft_context *context;
    weft_queue *queue;
    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };
    check(weft_open(NULL, &context, &queue));
    check(weft_listen(queue, argv[1], NULL, &listener));
    check(weft_listener_query(listener, &bound));
    printf("Listening at %s\n", bound.address);
    fflush(stdout);

    weft_request *request;
    size_t length = await_offer(queue, &request);
    check(weft_listener_close(listener));

    /* An empty file cannot be mapped, and needs no region. */
    weft_region *region = length > 0 ? expose_draft(context, request, fd, length) : NULL;
    weft_region_info target = { .size = sizeof target };
    if (region)
        check(weft_region_query(region, &target));

    weft_conn *conn;
    check(weft_conn_open(queue, NULL, &conn));
    check(weft_recv(conn, NULL, 0, 0));
    check(weft_accept(request, conn, &target.remote, sizeof target.remote));
    await_sender(queue, path);

    if (region)
        check(weft_region_close(region)); /* from now on the sender cannot change the file */
    publish_draft(fd, path);
    printf("Received %zu bytes into %s\n", length, path);

    /* The file is safe even if the sender has gone. Closing waits for this message to leave. */
    weft_send(conn, NULL, 0, 0, WEFT_SILENT);
    check(weft_close(context));
    return 0;
}
