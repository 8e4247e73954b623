/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft stat`: a running process's links, with rates computed from two snapshots. */
#include "cli.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char help[] =
    "Usage: weft stat [--watch] [--json] [--interval SECONDS] PID\n"
    "\n"
    "Shows each context of a running process of your own: its listeners, and for\n"
    "each link the transport, the connections, this side's unfinished operations,\n"
    "the peer's messages that wait for a receive, the errors and the rates, with\n"
    "the bytes of this side's regions that the peer reads and writes.\n"
    "\n"
    "Options:\n"
    "  --watch             show it again and again, until the process ends\n"
    "  --json              print one object a line, with the counts as well\n"
    "  --interval SECONDS  measure rates over this long (0.25; with --watch, 1)\n"
    "  -h, --help          show this help\n"
    "\n"
    "Examples:\n"
    "  weft stat 4242\n"
    "  weft stat --watch --json 4242\n";

#define ROW_FORMAT "  %-21s %-5s %6s %7s %7s %6s %7s %7s %7s %7s %8s %9s\n"

struct options {
    uint64_t pid;
    bool watch, json;
    double interval;
};

struct snapshot {
    weft_stat *rows;
    size_t count;
    uint64_t taken_ns;
};

/* The counters of a weft_stat row, per second. */
struct rates {
    double operations, bytes, received, received_bytes, served, peer_read, peer_written;
};

/* ---- Snapshots ---- */

static void append_row(const weft_stat *row, void *user)
{
    struct snapshot *snapshot = user;
    snapshot->rows = reallocarray(snapshot->rows, snapshot->count + 1, sizeof *row);
    if (!snapshot->rows)
        cli_exit(cli_fail("%s", weft_strerror(WEFT_E_NO_MEMORY)));
    /* The library in use may be an earlier one, with shorter rows. */
    weft_stat *kept = memset(&snapshot->rows[snapshot->count++], 0, sizeof *row);
    memcpy(kept, row, row->size < sizeof *row ? row->size : sizeof *row);
}

/*
 * Orders rows for bsearch() and for display: by context, then listeners, links, and last the
 * context's own row, which is their sum.
 */
static int compare_rows(const void *first, const void *second)
{
    const weft_stat *a = first;
    const weft_stat *b = second;
    if (a->context != b->context)
        return a->context < b->context ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind == WEFT_STAT_CONTEXT || (b->kind != WEFT_STAT_CONTEXT && a->kind > b->kind)
                   ? 1
                   : -1;
    int order = strcmp(a->peer, b->peer);
    return order ? order : strcmp(a->local, b->local);
}

static int take_snapshot(const struct options *options, struct snapshot *snapshot)
{
    enum { TRIES = 10 };
    int contexts = WEFT_E_AGAIN;
    *snapshot = (struct snapshot){ 0 };
    for (int tries = 0; tries < TRIES && contexts == WEFT_E_AGAIN; tries++) {
        snapshot->count = 0;
        snapshot->taken_ns = cli_now();
        contexts = weft_inspect((int)options->pid, append_row, snapshot);
    }
    if (snapshot->count)
        qsort(snapshot->rows, snapshot->count, sizeof *snapshot->rows, compare_rows);
    return contexts;
}

/* A counter that went down belongs to a new link with the same addresses, and started at 0. */
static double counter_rate(uint64_t before, uint64_t now, double seconds)
{
    return (double)(now >= before ? now - before : now) / seconds;
}

static struct rates rates_of(const weft_stat *row, const struct snapshot *earlier, double seconds)
{
    static const weft_stat nothing;
    const weft_stat *before =
        bsearch(row, earlier->rows, earlier->count, sizeof *row, compare_rows);
    before = before ? before : &nothing;
    return (
        struct rates){ counter_rate(before->operations, row->operations, seconds),
                       counter_rate(before->bytes, row->bytes, seconds),
                       counter_rate(before->received, row->received, seconds),
                       counter_rate(before->received_bytes, row->received_bytes, seconds),
                       counter_rate(before->served, row->served, seconds),
                       counter_rate(before->peer_read_bytes, row->peer_read_bytes, seconds),
                       counter_rate(before->peer_written_bytes, row->peer_written_bytes, seconds) };
}

/* ---- JSON ---- */

/* weft_inspect() has already replaced control characters, so only " and \ need escaping. */
static void print_json_text(const char *name, const char *text)
{
    printf(", \"%s\": \"", name);
    for (; *text; text++)
        printf("%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    putchar('"');
}

static void print_json_count(const char *name, uint64_t count, double per_second)
{
    printf(", \"%s\": %" PRIu64 ", \"%s_per_s\": %.1f", name, count, name, per_second);
}

static void print_stat_json(const weft_stat *row, const struct rates *rates)
{
    static const char *const kinds[] = { [WEFT_STAT_CONTEXT] = "context",
                                         [WEFT_STAT_LISTENER] = "listener",
                                         [WEFT_STAT_LINK] = "link" };
    printf("{\"kind\": \"%s\", \"context\": %" PRIu32, kinds[row->kind], row->context);
    if (row->kind != WEFT_STAT_CONTEXT)
        print_json_text("local", row->local);
    if (row->kind == WEFT_STAT_LINK) {
        print_json_text("peer", row->peer);
        print_json_text("transport", row->transport);
    }
    if (row->kind != WEFT_STAT_LISTENER) {
        printf(", \"connections\": %" PRIu64 ", \"unfinished\": %" PRIu64 ", \"waiting\": %" PRIu64
               ", \"errors\": %" PRIu64,
               row->connections, row->unfinished, row->waiting, row->errors);
        print_json_text("failure", row->failure);
        print_json_count("operations", row->operations, rates->operations);
        print_json_count("bytes", row->bytes, rates->bytes);
        print_json_count("received", row->received, rates->received);
        print_json_count("received_bytes", row->received_bytes, rates->received_bytes);
        print_json_count("peer_read_bytes", row->peer_read_bytes, rates->peer_read);
        print_json_count("peer_written_bytes", row->peer_written_bytes, rates->peer_written);
    }
    if (row->kind == WEFT_STAT_CONTEXT)
        print_json_count("served", row->served, rates->served);
    puts("}");
}

/* ---- The table ---- */

struct short_number {
    char text[16];
};

/* Formats a number as 950, 12.5k or 3.1G. */
static struct short_number short_number(double value)
{
    struct short_number result;
    const char *unit = " kMGTPE";
    for (; value >= 1000 && unit[1]; unit++)
        value /= 1000;
    snprintf(result.text, sizeof result.text, *unit == ' ' ? "%.0f" : "%.1f%c", value, *unit);
    return result;
}

static void print_counts(const char *name, const weft_stat *row, const struct rates *rates)
{
    printf(ROW_FORMAT, name, row->transport, short_number((double)row->connections).text,
           short_number((double)row->unfinished).text, short_number((double)row->waiting).text,
           short_number((double)row->errors).text, short_number(rates->operations).text,
           short_number(rates->bytes).text, short_number(rates->received).text,
           short_number(rates->received_bytes).text, short_number(rates->peer_read).text,
           short_number(rates->peer_written).text);
}

static void print_stat_row(const weft_stat *row, const weft_stat *previous,
                           const struct rates *rates)
{
    bool is_first = !previous || previous->context != row->context;
    if (is_first)
        printf("Context %" PRIu32 "\n", row->context);
    if (row->kind == WEFT_STAT_LISTENER) {
        printf("  listens at %s\n", row->local);
        return;
    }
    if (is_first || previous->kind == WEFT_STAT_LISTENER)
        printf(ROW_FORMAT, "PEER", "OVER", "CONNS", "POSTED", "WAITING", "ERRORS", "OPS/s", "B/s",
               "RECV/s", "B/s", "READ_B/s", "WRITE_B/s");
    print_counts(row->kind == WEFT_STAT_LINK ? row->peer : "in all", row, rates);
    if (row->served)
        printf("  serves %s remote accesses a second\n", short_number(rates->served).text);
    if (*row->failure)
        printf("    %s: %s\n", row->kind == WEFT_STAT_LINK ? "ended" : "latest error",
               row->failure);
}

static void print_snapshot(const struct options *options, const struct snapshot *earlier,
                           const struct snapshot *snapshot)
{
    double seconds = (double)(snapshot->taken_ns - earlier->taken_ns) / 1e9;
    const weft_stat *previous = NULL;
    if (options->watch && !options->json)
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
    for (const weft_stat *row = snapshot->rows; row < snapshot->rows + snapshot->count; row++) {
        if (row->kind < WEFT_STAT_CONTEXT || row->kind > WEFT_STAT_LINK)
            continue; /* a kind of row from a later release */
        struct rates rates = rates_of(row, earlier, seconds);
        if (options->json)
            print_stat_json(row, &rates);
        else
            print_stat_row(row, previous, &rates);
        previous = row;
    }
}

/* ---- The command ---- */

static int parse_stat_options(int argc, char **argv, struct options *options)
{
    static const struct option table[] = { { "watch", no_argument, NULL, 'w' },
                                           { "json", no_argument, NULL, 'j' },
                                           { "interval", required_argument, NULL, 'i' },
                                           CLI_LAST_OPTIONS };
    for (int option = 0; (option = cli_next_option(argc, argv, table, false)) != -1;) {
        options->watch |= option == 'w';
        options->json |= option == 'j';
        if (option == 'i' &&
            cli_parse_seconds("--interval", optarg, 0.02, 3600, &options->interval) != EXIT_SUCCESS)
            return EXIT_USAGE;
    }
    if (options->interval <= 0)
        options->interval = options->watch ? 1 : 0.25;
    if (optind == argc)
        return cli_usage("name the process by its id");
    if (optind + 1 < argc)
        return cli_usage("unexpected argument '%s'", argv[optind + 1]);
    return cli_parse_count("PID", argv[optind], INT_MAX, &options->pid);
}

static void pause_for(double seconds)
{
    time_t whole = (time_t)seconds;
    struct timespec duration = { whole, (long)((seconds - (double)whole) * 1e9) };
    nanosleep(&duration, NULL);
}

static int stat_main(int argc, char **argv)
{
    struct options options = { 0 };
    struct snapshot snapshot;
    int status = parse_stat_options(argc, argv, &options);
    if (status != EXIT_SUCCESS)
        return status;
    bool shown = false;
    int contexts = take_snapshot(&options, &snapshot);
    while (contexts > 0 && (options.watch || !shown) && fflush(stdout) == 0) {
        struct snapshot earlier = snapshot;
        pause_for(options.interval);
        contexts = take_snapshot(&options, &snapshot);
        if (contexts > 0)
            print_snapshot(&options, &earlier, &snapshot);
        shown |= contexts > 0;
        free(earlier.rows);
    }
    free(snapshot.rows);
    if (shown && (contexts >= 0 || contexts == WEFT_E_INVALID))
        return EXIT_SUCCESS; /* --watch ends normally when the process exits */
    if (contexts < 0)
        return cli_fail_call(contexts);
    return cli_fail("process %" PRIu64 " has no open Weft context in this network namespace; check "
                    "the id, or run this in its container",
                    options.pid);
}

const struct command stat_command = {
    .name = "stat",
    .summary = "show a running process's links, waiting messages, errors and rates",
    .help = help,
    .main = stat_main,
};
