/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft ping`: whether a listener answers, over which transport, why, and how fast. */
#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "Usage: weft ping [OPTION...] ADDRESS\n"
    "\n"
    "Asks whether a Weft listener answers at host:port or [v6]:port, over which\n"
    "transport, why, and how fast. The listener's program sees nothing of it.\n"
    "The first probe makes the link; each later one is a round trip on that link.\n"
    "\n"
    "Options:\n"
    "  --count N          round trips to time (default 10)\n"
    "  --timeout SECONDS  how long to wait for each answer (default 5)\n"
    "  --transport LIST   allow only these transports, such as tcp\n"
    "  -h, --help         show this help\n"
    "\n"
    "Examples:\n"
    "  weft ping localhost:7000\n"
    "  weft ping --transport tcp --count 1000 '[::1]:7000'\n";

struct ping {
    const char *address;
    const char *transports;
    uint64_t count;
    double timeout;
    weft_queue *queue;
};

static int parse_ping_options(int argc, char **argv, struct ping *ping)
{
    static const struct option options[] = {
        { "count", required_argument, NULL, 'c' },
        { "timeout", required_argument, NULL, 'w' },
        { "transport", required_argument, NULL, 't' },
        CLI_LAST_OPTIONS,
    };
    for (int option; (option = cli_next_option(argc, argv, options, false)) != -1;) {
        int status = EXIT_SUCCESS;
        if (option == 'c')
            status = cli_parse_count("--count", optarg, 1000000, &ping->count);
        else if (option == 'w')
            status = cli_parse_seconds("--timeout", optarg, 0.001, 3600, &ping->timeout);
        else
            ping->transports = optarg;
        if (status != EXIT_SUCCESS)
            return status;
    }
    if (argc - optind != 1)
        return cli_usage("give one address, such as localhost:7000");
    ping->address = argv[optind];
    return EXIT_SUCCESS;
}

/* Sends one probe and times its answer. After a failure, weft_close() frees the connection. */
static int send_probe(const struct ping *ping, weft_conn_info *info, double *us)
{
    weft_connect_options options = {
        .size = sizeof options,
        .timeout_us = (int64_t)(ping->timeout * 1e6),
        .probe = 1,
    };
    weft_conn *conn;
    weft_event event = { 0 };
    int result = weft_conn_open(ping->queue, NULL, &conn);

    uint64_t start = cli_now();
    if (result >= 0)
        result = weft_connect(conn, ping->address, &options);
    if (result >= 0)
        result = weft_wait(ping->queue, &event, 1, WEFT_FOREVER);
    *us = (double)(cli_now() - start) / 1e3;

    if (result >= 0)
        result = weft_conn_query(conn, info);
    if (result < 0)
        return cli_fail_call(result);
    if (event.status != WEFT_OK)
        return cli_fail_peer(ping->address, cli_reason(info, event.status));
    weft_conn_close(conn);
    return EXIT_SUCCESS;
}

static int time_round_trips(const struct ping *ping)
{
    double least = 0;
    double most = 0;
    double total = 0;
    for (uint64_t i = 0; i < ping->count; i++) {
        weft_conn_info info = { .size = sizeof info };
        double us;
        int status = send_probe(ping, &info, &us);
        if (status != EXIT_SUCCESS)
            return status;
        least = i == 0 || us < least ? us : least;
        most = us > most ? us : most;
        total += us;
    }
    printf("  round trip  min %.1f, mean %.1f, max %.1f us (%" PRIu64 " probe%s)\n", least,
           total / (double)ping->count, most, ping->count, ping->count == 1 ? "" : "s");
    return EXIT_SUCCESS;
}

/* The first probe also sets up the link, so its time includes the handshake. */
static int time_first_probe(const struct ping *ping)
{
    weft_conn_info info = { .size = sizeof info };
    double us;
    int status = send_probe(ping, &info, &us);
    if (status != EXIT_SUCCESS)
        return status;
    printf("%s answers over %s\n", ping->address, info.transport);
    printf("  why         %s\n", info.why);
    printf("  peer        %s\n", info.peer);
    printf("  new link    %.1f us\n", us);
    return EXIT_SUCCESS;
}

static int ping_main(int argc, char **argv)
{
    struct ping ping = { .count = 10, .timeout = 5 };
    int status = parse_ping_options(argc, argv, &ping);
    if (status != EXIT_SUCCESS)
        return status;

    weft_options options = { .size = sizeof options, .transports = ping.transports };
    weft_context *context;
    int result = weft_open(&options, &context, &ping.queue);
    if (result < 0)
        return cli_fail_call(result);
    status = time_first_probe(&ping);
    if (status == EXIT_SUCCESS)
        status = time_round_trips(&ping);
    weft_close(context);
    return status;
}

const struct command ping_command = {
    .name = "ping",
    .summary = "ask whether a listener answers, how, and how fast",
    .help = help,
    .main = ping_main,
};
