/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Appends the lines of standard input to a log, and to its copy at log_replica.
 * Usage: log_append FILE ADDRESS
 *
 * "Stored N" means that the first N records are on the storage of both sides. The first such line
 * comes before any input is read, and tells where the last run had got to. While the replica is
 * away, this program waits for it.
 */
#include "../check.h"
#include "log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_RECORD = 65536, REDIAL_PAUSE_US = 100000 };

struct writer {
    struct log *log;
    const char *address;
    weft_queue *queue;
    weft_conn *conn;         /* null while the replica is away */
    weft_remote replica;     /* the first byte of its struct log */
    uint64_t replica_length; /* how much of the log it has */
    uint64_t acknowledged_length, acknowledged_records;
    bool complained;
};

/* ---- The connection ---- */

/* Dialling again would not mend these; and after a failed sync, the next can succeed falsely. */
static bool is_hopeless(int status)
{
    return status == WEFT_E_REJECTED || status == WEFT_E_DENIED || status == WEFT_E_NOT_DURABLE ||
           status == WEFT_E_STORAGE;
}

static void lose_replica(struct writer *writer, int status)
{
    const char *why = status ? weft_strerror(status) : "the replica hung up";
    if (is_hopeless(status))
        errx(1, "cannot use the replica at %s: %s", writer->address, why);
    if (!writer->complained)
        warnx("waiting for the replica at %s: %s", writer->address, why);
    writer->complained = true;
    check(weft_conn_close(writer->conn));
    writer->conn = NULL;
    usleep(REDIAL_PAUSE_US);
}

/* Whatever goes wrong ends the connection, and then this returns false. */
static bool await(struct writer *writer, int type, weft_event *event)
{
    do {
        check(weft_wait(writer->queue, event, 1, WEFT_FOREVER));
        if (event->type == type && event->status == WEFT_OK)
            return true;
    } while (event->type != WEFT_CLOSED);
    lose_replica(writer, event->status);
    return false;
}

static bool dial(struct writer *writer)
{
    const uint64_t magic = LOG_MAGIC;
    weft_connect_options options = { sizeof options, .data = &magic, .length = sizeof magic };
    weft_event answer;
    check(weft_conn_open(writer->queue, NULL, &writer->conn));
    check(weft_connect(writer->conn, writer->address, &options));
    if (!await(writer, WEFT_CONNECTED, &answer))
        return false;
    if (answer.length < sizeof writer->replica)
        errx(1, "the listener at %s is not log_replica", writer->address);
    memcpy(&writer->replica, answer.data, sizeof writer->replica);
    return true;
}

/* ---- The replica's file ---- */

static weft_remote in_replica(const struct writer *writer, size_t offset)
{
    return (weft_remote){ writer->replica.address + offset, writer->replica.key };
}

static bool fetch(struct writer *writer, void *data, size_t length, size_t offset)
{
    weft_event event;
    check_post(weft_read(writer->conn, data, length, in_replica(writer, offset), 0, 0));
    return await(writer, WEFT_READ, &event);
}

/* One copy must begin with the other. The replica's is the longer if this side has lost its own. */
static void adopt(struct log *log, const char *records, size_t length)
{
    size_t own = log->header.length;
    if (memcmp(log->records, records, own < length ? own : length) != 0)
        errx(1, "the replica keeps another log; both are as they were");
    if (length > own)
        log_append(log, records + own, length - own);
}

/* Learns how far the replica has got. A larger log would compare checksums, and not every byte. */
static bool resume(struct writer *writer)
{
    struct log_header header;
    if (!fetch(writer, &header, sizeof header, offsetof(struct log, header)))
        return false;
    if (!log_header_is_sound(&header))
        errx(1, "the replica's file is not a log");
    writer->replica_length = header.length;

    char *records = malloc(writer->replica_length + 1);
    if (!records)
        err(1, "cannot read the replica's records");
    bool fetched = fetch(writer, records, writer->replica_length, offsetof(struct log, records));
    if (fetched)
        adopt(writer->log, records, writer->replica_length);
    free(records);
    return fetched;
}

/* The two steps of log_append(), done to the replica's file, with one event at the end. */
static bool replicate(struct writer *writer)
{
    uint64_t from = writer->replica_length, to = writer->log->header.length;
    weft_buffer missing = { writer->log->records + from, to - from };
    weft_remote tail = in_replica(writer, offsetof(struct log, records) + from);
    weft_remote length = in_replica(writer, offsetof(struct log, header.length));
    const weft_op steps[] = {
        { WEFT_WRITE, WEFT_SILENT, .buffers = &missing, .count = 1, .remote = tail },
        { WEFT_FLUSH, WEFT_SILENT | WEFT_DURABLE, .remote = writer->replica },
        /* Without the fence, the length could reach storage before the records that it covers. */
        { WEFT_ATOMIC_WRITE, WEFT_SILENT | WEFT_FENCE, .remote = length, .operand = to },
        { WEFT_FLUSH, WEFT_DURABLE, .remote = writer->replica },
    };
    for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++)
        check_post(weft_post(writer->conn, &steps[i], 1));

    weft_event event;
    if (!await(writer, WEFT_FLUSH, &event))
        return false;
    writer->replica_length = to;
    return true;
}

/* ---- The records ---- */

/* Brings the replica up to date, however long that takes, and then says so. */
static void acknowledge(struct writer *writer)
{
    for (bool stored = false; !stored;) {
        bool connected = writer->conn || (dial(writer) && resume(writer));
        stored = connected && replicate(writer);
    }
    writer->complained = false;

    while (writer->acknowledged_length < writer->replica_length)
        writer->acknowledged_records += writer->log->records[writer->acknowledged_length++] == '\n';
    printf("Stored %ju\n", (uintmax_t)writer->acknowledged_records);
    fflush(stdout);
}

/* All the lines that have come meanwhile share one append, and so the cost of its syncs. */
static void append_input(struct writer *writer)
{
    static char input[LONGEST_RECORD];
    size_t held = 0;
    for (ssize_t got; (got = read(STDIN_FILENO, input + held, sizeof input - held)) != 0;) {
        if (got < 0)
            err(1, "cannot read the input");
        held += (size_t)got;
        const char *newline = memrchr(input, '\n', held);
        if (newline) {
            size_t whole = (size_t)(newline + 1 - input);
            log_append(writer->log, input, whole);
            acknowledge(writer);
            held -= whole;
            memmove(input, input + whole, held);
        } else if (held == sizeof input) {
            errx(1, "a line is longer than %d bytes", LONGEST_RECORD);
        }
    }
    if (held > 0)
        errx(1, "the last line has no newline, and was left out");
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: log_append FILE ADDRESS\n", stderr);
        return 2;
    }
    struct writer writer = { .log = log_open(argv[1]), .address = argv[2] };
    weft_context *context;
    check(weft_open(NULL, &context, &writer.queue));
    acknowledge(&writer);
    append_input(&writer);
    check(weft_close(context));
    return 0;
}
