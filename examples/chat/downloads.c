/* SPDX-License-Identifier: BSD-3-Clause */
/* The files on their way in. */
#include "downloads.h"

#include "chat.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PART_NAME ".chat.XXXXXX"

struct download {
    struct download *next;
    char sender[NAME_SIZE];
    char name[NAME_MAX - sizeof ".4294967295"];
    char part[sizeof PART_NAME];
    int fd;
    size_t length;
};

static struct download *downloads;

static struct download **find(const char *sender)
{
    struct download **link = &downloads;

    while (*link && strcmp((*link)->sender, sender) != 0)
        link = &(*link)->next;
    return link;
}

static void forget(struct download **link)
{
    struct download *download = *link;

    *link = download->next;
    if (download->fd >= 0)
        close(download->fd);
    free(download);
}

void download_cancel(const char *sender, const char *why)
{
    struct download **link = find(sender);

    if (!*link)
        return;
    if ((*link)->fd >= 0)
        unlink((*link)->part);
    printf("* %s from %s is not saved: %s\n", (*link)->name, sender, why);
    forget(link);
}

void download_cancel_all(void)
{
    while (downloads)
        download_cancel(downloads->sender, "the chat is over");
}

/* The sender chooses neither a folder nor a hidden name. */
static void choose_name(struct download *download, const char *name, size_t length)
{
    snprintf(download->name, sizeof download->name, "%.*s", (int)length, name);
    for (char *c = download->name; *c; c++)
        if (*c == '/' || iscntrl((unsigned char)*c))
            *c = '_';
    if (!download->name[0] || download->name[0] == '.')
        download->name[0] = '_';
}

void download_begin(const char *sender, const char *name, size_t length)
{
    download_cancel(sender, "it began another");

    struct download *download = calloc(1, sizeof *download);
    if (!download) {
        printf("* a file from %s is not saved: out of memory\n", sender);
        return;
    }
    snprintf(download->sender, sizeof download->sender, "%s", sender);
    choose_name(download, name, length);
    memcpy(download->part, PART_NAME, sizeof PART_NAME);
    download->next = downloads;
    downloads = download;
    download->fd = mkstemp(download->part);
    if (download->fd < 0)
        download_cancel(sender, strerror(errno));
    else
        printf("* %s is sending %s\n", sender, download->name);
}

void download_append(const char *sender, const char *data, size_t length)
{
    struct download *download = *find(sender);

    while (download && length) {
        ssize_t written = write(download->fd, data, length);
        if (written < 0) {
            download_cancel(sender, strerror(errno));
            return;
        }
        data += written;
        length -= (size_t)written;
        download->length += (size_t)written;
    }
}

/* Creates an empty file under the first free one of NAME, NAME.1, NAME.2 and so on. */
static int claim_name(const char *name, char claimed[NAME_MAX + 1])
{
    snprintf(claimed, NAME_MAX + 1, "%s", name);
    for (unsigned number = 1;; number++) {
        int fd = open(claimed, O_WRONLY | O_CREAT | O_EXCL, 0666);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        snprintf(claimed, NAME_MAX + 1, "%s.%u", name, number);
    }
}

void download_finish(const char *sender)
{
    struct download **link = find(sender);
    char name[NAME_MAX + 1];
    struct stat usual;

    if (!*link)
        return;
    int claim = claim_name((*link)->name, name);
    if (claim < 0) {
        download_cancel(sender, strerror(errno));
        return;
    }
    if (fstat(claim, &usual) == 0) /* mkstemp() ignores the umask */
        fchmod((*link)->fd, usual.st_mode);
    close(claim);
    if (rename((*link)->part, name) < 0) {
        download_cancel(sender, strerror(errno));
        unlink(name);
        return;
    }
    printf("* saved %s from %s, %zu bytes\n", name, sender, (*link)->length);
    forget(link);
}
