/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A chat room for any number of members. Usage: chat_server [ADDRESS]
 *
 * All that is said goes into one journal, a nameless file in $TMPDIR, and each member is sent it
 * from a position of its own. So nobody waits for a slow member, which misses nothing either, and
 * the server's memory does not grow with the backlog.
 */
#include "chat.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define LONGEST_BACKLOG ((off_t)4 << 30) /* a member further behind is dropped */
#define TRIM_STEP ((off_t)16 << 20)

struct member {
    struct member *next;
    weft_conn *conn;
    char name[NAME_SIZE];
    off_t position; /* of the next message for it */
    bool sending;
    const char *fault; /* why the server has dropped it */
    struct message in, out;
};

struct room {
    weft_queue *queue;
    struct member *members;
    int journal;
    off_t start, end; /* of what the journal still holds */
};

/* ---- The journal ---- */

static int open_journal(void)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/chat.XXXXXX", folder && *folder ? folder : "/var/tmp");
    int fd = mkstemp(path);
    if (fd < 0)
        err(1, "cannot create %s (TMPDIR chooses the folder)", path);
    unlink(path);
    return fd;
}

/* Gives back the storage of what everybody has been sent. */
static void trim(struct room *room)
{
    off_t needed = room->end;

    for (const struct member *member = room->members; member; member = member->next)
        if (!member->fault && member->position < needed)
            needed = member->position;
    if (needed - room->start < TRIM_STEP)
        return;
    fallocate(room->journal, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, needed);
    room->start = needed;
}

/* The member's WEFT_CLOSED follows, within a second even if it is stopped. */
static void drop(struct member *member, const char *fault)
{
    member->fault = fault;
    weft_disconnect(member->conn);
}

static bool read_next(const struct room *room, struct member *member)
{
    struct message *out = &member->out;
    ssize_t header = sizeof out->header;

    return pread(room->journal, out, sizeof out->header, member->position) == header &&
           pread(room->journal, out->body, out->header.length, member->position + header) ==
               out->header.length;
}

/* One send at a time: its completion asks for the next. */
static void feed(const struct room *room, struct member *member)
{
    struct message *out = &member->out;

    if (!member->fault && room->end - member->position > LONGEST_BACKLOG)
        drop(member, "too far behind");
    while (!member->sending && !member->fault && member->position < room->end) {
        if (!read_next(room, member)) {
            drop(member, "the server cannot read its journal");
            return;
        }
        member->position += (off_t)size_of(out);
        if (out->header.kind != JOINED && strcmp(out->header.name, member->name) == 0)
            continue;
        member->sending = true;
        int status = weft_send(member->conn, out, size_of(out), 0, 0);
        if (status < 0 && status != WEFT_E_CLOSED) /* a member that leaves is still heard out */
            drop(member, weft_strerror(status));
    }
}

static bool publish(struct room *room, const struct member *sender, struct message *message)
{
    memcpy(message->header.name, sender->name, NAME_SIZE);
    errno = ENOSPC; /* if the write is short */
    if (pwrite(room->journal, message, size_of(message), room->end) != (ssize_t)size_of(message)) {
        warn("cannot write the journal (TMPDIR chooses its folder)");
        return false;
    }
    room->end += (off_t)size_of(message);
    for (struct member *member = room->members; member; member = member->next)
        feed(room, member);
    trim(room);
    return true;
}

/* Uses the member's receive buffer, which must be free. */
static bool announce(struct room *room, struct member *member, enum kind kind, const char *text)
{
    member->in.header = (struct header){ .kind = kind, .length = (uint32_t)strlen(text) };
    memcpy(member->in.body, text, member->in.header.length);
    return publish(room, member, &member->in);
}

/* ---- Members ---- */

/* Returns what is wrong with the request, or null. */
static const char *read_name(const struct room *room, const weft_event *event, char name[NAME_SIZE])
{
    const size_t greeting = strlen(CHAT_GREETING);

    if (event->length < greeting || memcmp(event->data, CHAT_GREETING, greeting) != 0)
        return "this is a chat server";
    /* An RDMA adapter pads private data with zeroes. */
    size_t length = strnlen((const char *)event->data + greeting, event->length - greeting);
    memcpy(name, (const char *)event->data + greeting, length < NAME_SIZE ? length : 0);
    if (!length || strlen(name) != length)
        return "a name has 1 to 31 bytes";
    for (const struct member *member = room->members; member; member = member->next)
        if (strcmp(member->name, name) == 0)
            return "that name is taken; choose another";
    return NULL;
}

static void welcome(struct room *room, const weft_event *event)
{
    struct member *member = calloc(1, sizeof *member);
    const weft_conn_options options = { .size = sizeof options, .user = member };
    const char *fault = member ? read_name(room, event, member->name) : "the server is full";

    if (!fault && (weft_conn_open(room->queue, &options, &member->conn) < 0 ||
                   weft_accept(event->request, member->conn, NULL, 0) < 0)) {
        weft_conn_close(member->conn);
        fault = "the server is full";
    }
    if (fault) {
        weft_reject(event->request, fault, strlen(fault));
        free(member);
        return;
    }
    member->position = room->end;
    member->next = room->members;
    room->members = member;
}

static void listen_to(struct member *member, bool last_was_published)
{
    if (!last_was_published)
        drop(member, "the server has no room in its journal");
    else if (weft_recv(member->conn, &member->in, sizeof member->in, 0) == WEFT_E_NO_MEMORY)
        drop(member, "the server is out of memory");
}

static void hear(struct room *room, struct member *member, size_t length)
{
    struct message *in = &member->in;

    if (length != size_of(in) || in->header.kind < LINE || in->header.kind > FILE_FAILS)
        drop(member, "it does not follow the protocol");
    else
        listen_to(member, publish(room, member, in));
}

static void see_off(struct room *room, struct member *member, int status)
{
    for (struct member **link = &room->members; *link; link = &(*link)->next) {
        if (*link == member) {
            *link = member->next;
            break;
        }
    }
    weft_conn_close(member->conn);

    /* WEFT_E_ABORTED only means that it left without reading all that was sent to it. */
    const char *why = status && status != WEFT_E_ABORTED ? weft_strerror(status) : "";
    announce(room, member, LEFT, member->fault ? member->fault : why);
    free(member);
}

static void handle(struct room *room, const weft_event *event)
{
    struct member *member = event->user;

    if (event->type == WEFT_REQUEST) {
        welcome(room, event);
    } else if (event->type == WEFT_CLOSED) {
        see_off(room, member, event->status);
    } else if (event->status) {
        return; /* WEFT_CLOSED follows */
    } else if (event->type == WEFT_CONNECTED) {
        listen_to(member, announce(room, member, JOINED, ""));
    } else if (event->type == WEFT_RECV) {
        hear(room, member, event->length);
    } else {
        member->sending = false;
        feed(room, member);
    }
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("Usage: chat_server [ADDRESS]\n", stderr);
        return 2;
    }
    signal(SIGXFSZ, SIG_IGN);

    struct room room = { .journal = open_journal() };
    weft_context *context = NULL;
    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };
    if (weft_open(NULL, &context, &room.queue) == WEFT_OK &&
        weft_listen(room.queue, argc > 1 ? argv[1] : "127.0.0.1:7001", NULL, &listener) ==
            WEFT_OK &&
        weft_listener_query(listener, &bound) == WEFT_OK) {
        printf("Listening at %s\n", bound.address);
        fflush(stdout);

        weft_event event;
        while (weft_wait(room.queue, &event, 1, WEFT_FOREVER) == 1)
            handle(&room, &event);
    }
    warnx("%s", weft_last_error());
    weft_close(context);
    return 1;
}
