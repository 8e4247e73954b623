/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads the command line of `weft bench`, and plans the trials that it asks for. */
#include "options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 0.6

enum {
    DEFAULT_MAX_SIZE = 64 << 20,
    WINDOW_BYTES = 16 << 20, /* the default window shrinks to hold about this much */
    MIN_WINDOW = 4,
};

const char bench_help[] =
    "Usage: weft bench [OPTION...]\n"
    "\n"
    "Measures Weft between two processes, each pinned to a CPU. With no options, it\n"
    "runs every test over each transport that works on this host.\n"
    "\n"
    "Tests:\n"
    "  send-lat                     half a round trip of messages, in us\n"
    "  read-lat, atomic-lat         one remote read or fetch-add, in us\n"
    "  send-rate, write-rate        millions of operations a second\n"
    "  send-bw, write-bw, read-bw   GB/s (10^9 bytes)\n"
    "  connect-rate                 connections opened and closed a second\n"
    "\n"
    "Options (a LIST has commas between its items):\n"
    "  --test LIST         run only these tests\n"
    "  --transport LIST    use only these transports, such as shm or tcp\n"
    "  --size LIST         bytes an operation, such as 8, 64K or 1M\n"
    "                      (default 1M for bandwidth, otherwise 8)\n"
    "  --duration SECONDS  time each test for this long (default 0.6); with\n"
    "                      --connect, a stream takes at least 50 round trips\n"
    "  --window N          operations in flight, for rates and bandwidth\n"
    "  --registered        target registered memory, not memory that Weft allocates\n"
    "  --verify            check every byte; this lowers the figures\n"
    "  --no-touch          neither write payloads before sending nor read them after\n"
    "  --batch             post the receives of a stream 64 to a call, not one\n"
    "  --socket            run a plain TCP socket beside each test, and compare\n"
    "  --json              print one JSON object a line\n"
    "  --connect ADDRESS   measure against a listener, not a local process\n"
    "  --listen ADDRESS    serve such clients until stopped\n"
    "  --max-size BYTES    the largest size that a listener serves (default 64M)\n"
    "  -h, --help          show this help\n"
    "\n"
    "Examples:\n"
    "  weft bench\n"
    "  weft bench --transport shm --test send-lat --size 8 --json\n"
    "  weft bench --test send-bw,write-bw --size 4K,64K,1M --verify\n"
    "  weft bench --listen :7000               on one host\n"
    "  weft bench --connect server:7000        on the other\n"
    "  weft bench --connect server:7000 --test write-bw --socket\n";

/* The options that are needed only to plan the trials. */
struct trial_options {
    struct list tests, sizes;
    uint64_t window;
    bool verify, registered, no_touch, batch;
};

/* Adds the items of `text` to `list`, without the spaces round them. */
static int parse_list(const char *option, const char *text, struct list *list)
{
    for (const char *item = text;; item++) {
        item += strspn(item, " ");
        size_t span = strcspn(item, ",");
        size_t length = span;
        while (length > 0 && item[length - 1] == ' ')
            length--;
        if (length == 0 || length >= MAX_NAME)
            return cli_usage("%s has an empty or overlong item: '%s'", option, text);
        if (list->count == MAX_LIST)
            return cli_usage("%s takes at most %d items", option, MAX_LIST);
        snprintf(list->items[list->count++], MAX_NAME, "%.*s", (int)length, item);
        item += span;
        if (!*item)
            return EXIT_SUCCESS;
    }
}

static int parse_bench_option(int option, struct bench_options *options,
                              struct trial_options *trial_options)
{
    switch (option) {
    case 'T':
        return parse_list("--test", optarg, &trial_options->tests);
    case 's':
        return parse_list("--size", optarg, &trial_options->sizes);
    case 't':
        if (options->transport_text)
            return cli_usage("give --transport once, with commas between the names");
        options->transport_text = optarg;
        return parse_list("--transport", optarg, &options->transports);
    case 'd':
        return cli_parse_seconds("--duration", optarg, 0.001, 3600, &options->seconds);
    case 'w':
        return cli_parse_count("--window", optarg, MAX_WINDOW, &trial_options->window);
    case 'm':
        return cli_parse_size("--max-size", optarg, MAX_SIZE, &options->max_size);
    case 'r':
        trial_options->registered = true;
        break;
    case 'v':
        trial_options->verify = true;
        break;
    case 'n':
        trial_options->no_touch = true;
        break;
    case 'b':
        trial_options->batch = true;
        break;
    case 'j':
        options->json = true;
        break;
    case 'S':
        options->socket = true;
        break;
    case 'c':
        options->connect = optarg;
        break;
    default:
        options->listen = optarg;
        break;
    }
    return EXIT_SUCCESS;
}

static uint32_t choose_window(const struct test *test, uint64_t size, uint64_t requested)
{
    if (requested)
        return (uint32_t)requested;
    uint64_t fitting = WINDOW_BYTES / (size ? size : 1);
    return (uint32_t)smaller(test->window, fitting > MIN_WINDOW ? fitting : MIN_WINDOW);
}

static int fail_bad_size(const struct test *test, uint64_t size)
{
    if (test->min_size == test->max_size)
        return cli_usage("%s moves %" PRIu64 " bytes, not %" PRIu64, test->name, test->min_size,
                         size);
    return cli_usage("%s moves %" PRIu64 " to %" PRIu64 " bytes, not %" PRIu64, test->name,
                     test->min_size, test->max_size, size);
}

/* A size that the test cannot move is an error only if the test was named. */
static int plan_test(const struct test *test, const struct trial_options *trial_options,
                     struct bench_options *options)
{
    for (size_t i = 0; i == 0 || i < trial_options->sizes.count; i++) {
        uint64_t size = test->default_size;
        if (trial_options->sizes.count > 0 &&
            cli_parse_size("--size", trial_options->sizes.items[i], MAX_SIZE, &size) !=
                EXIT_SUCCESS)
            return EXIT_USAGE;
        if (size < test->min_size || size > test->max_size) {
            if (trial_options->tests.count > 0)
                return fail_bad_size(test, size);
            continue;
        }
        options->trials[options->trial_count++] = (struct trial){
            .test = test,
            .size = size,
            .window = choose_window(test, size, trial_options->window),
            .may_widen = trial_options->window == 0,
            .verify = trial_options->verify,
            .touch = !trial_options->no_touch && !trial_options->verify,
            .batch = trial_options->batch,
            .registered = trial_options->registered,
        };
    }
    return EXIT_SUCCESS;
}

static int fail_unknown_test(const char *name)
{
    char known[512] = "";
    for (const struct test *test = tests; test->name; test++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", test->name);
    }
    return cli_usage("unknown test '%s'; choose from %s", name, known);
}

static int plan_trials(const struct trial_options *trial_options, struct bench_options *options)
{
    bool are_named = trial_options->tests.count > 0;
    for (size_t i = 0; are_named ? i < trial_options->tests.count : tests[i].name != NULL; i++) {
        const struct test *test = are_named ? test_find(trial_options->tests.items[i]) : &tests[i];
        int status = test ? plan_test(test, trial_options, options)
                          : fail_unknown_test(trial_options->tests.items[i]);
        if (status != EXIT_SUCCESS)
            return status;
    }
    return EXIT_SUCCESS;
}

int bench_parse_options(int argc, char **argv, struct bench_options *options)
{
    static const struct option table[] = {
        { "test", required_argument, NULL, 'T' },
        { "transport", required_argument, NULL, 't' },
        { "size", required_argument, NULL, 's' },
        { "duration", required_argument, NULL, 'd' },
        { "window", required_argument, NULL, 'w' },
        { "registered", no_argument, NULL, 'r' },
        { "verify", no_argument, NULL, 'v' },
        { "json", no_argument, NULL, 'j' },
        { "connect", required_argument, NULL, 'c' },
        { "listen", required_argument, NULL, 'l' },
        { "no-touch", no_argument, NULL, 'n' },
        { "batch", no_argument, NULL, 'b' },
        { "max-size", required_argument, NULL, 'm' },
        { "socket", no_argument, NULL, 'S' },
        CLI_LAST_OPTIONS,
    };
    struct trial_options trial_options = { 0 };
    bool has_client_option = false;
    bool has_max_size = false;
    options->seconds = DEFAULT_SECONDS;
    options->max_size = DEFAULT_MAX_SIZE;

    for (int option; (option = cli_next_option(argc, argv, table, false)) != -1;) {
        if (parse_bench_option(option, options, &trial_options) != EXIT_SUCCESS)
            return EXIT_USAGE;
        has_client_option |= !strchr("ltm", option);
        has_max_size |= option == 'm';
    }
    if (optind < argc)
        return cli_usage("unexpected argument '%s'", argv[optind]);
    if (options->listen && has_client_option)
        return cli_usage("--listen goes with --transport and --max-size only; "
                         "give the other options to the client");
    if (!options->listen && has_max_size)
        return cli_usage("--max-size goes with --listen");
    return plan_trials(&trial_options, options);
}
