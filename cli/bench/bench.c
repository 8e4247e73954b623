/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft bench`: runs the planned trials over each transport. */
#include "bench.h"

#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* All trials of one invocation, on all its transports. */
struct suite {
    const struct bench_options *options;
    const char *address;
    const char *verbs_address; /* if verbs has a listener of its own */
    char title[160];
    size_t step, steps;
};

static void print_trial(const struct suite *suite, const struct trial *trial,
                        const struct result *result, const struct result *plain)
{
    if (suite->options->json) {
        report_json(trial, result, plain);
        return;
    }
    if (suite->step == 1) {
        report_clear_progress();
        printf("Weft %s, %s%s%s\n\n", weft_version(), suite->title,
               trial->registered ? ", registered memory" : "",
               trial->verify  ? ", every byte checked"
               : trial->touch ? ""
                              : ", payloads untouched");
        report_heading();
    }
    report_row(trial, result, plain);
}

/* The plain socket is measured first, so that a listener too old for --socket fails at once. */
static int run_trial(struct suite *suite, const struct client *client, const struct trial *trial)
{
    bool compares = suite->options->socket && plain_can_run(trial->test);
    struct trial on_socket = *trial;
    struct result result, plain;
    on_socket.plain = true;
    report_progress(++suite->step, suite->steps, trial);
    int status = compares ? client_measure(client, &on_socket, &plain) : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS)
        status = client_measure(client, trial, &result);
    if (status == EXIT_SUCCESS)
        print_trial(suite, trial, &result, compares ? &plain : NULL);
    return status;
}

/* A null transport leaves the choice to the library. */
static int run_transport(struct suite *suite, const char *transport)
{
    weft_options options = { .size = sizeof options, .transports = transport };
    weft_context *context;
    int opened = weft_open(&options, &context, NULL);
    if (opened < 0)
        return cli_fail_call(opened);

    const char *address = suite->verbs_address && transport && cli_is_verbs(transport)
                              ? suite->verbs_address
                              : suite->address;
    struct client client = { context, address, suite->options->seconds,
                             suite->options->connect != NULL };
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < suite->options->trial_count && status == EXIT_SUCCESS; i++)
        status = run_trial(suite, &client, &suite->options->trials[i]);
    weft_close(context);
    return status;
}

static int run_transports(struct suite *suite)
{
    const struct list *transports = &suite->options->transports;
    size_t count = transports->count > 0 ? transports->count : 1;
    suite->steps = count * suite->options->trial_count;

    int status = cpu_pin(CLIENT_SIDE);
    for (size_t i = 0; i < count && status == EXIT_SUCCESS; i++)
        status = run_transport(suite, transports->count > 0 ? transports->items[i] : NULL);
    return status;
}

static void add_if_working(const weft_fact *fact, void *user)
{
    struct list *transports = user;
    char address[WEFT_ADDRESS_SIZE];
    if (fact->kind == WEFT_FACT_TRANSPORT && strcmp(fact->value, "works") == 0 &&
        transports->count < MAX_LIST && cli_find_local_address(cli_is_verbs(fact->name), address))
        snprintf(transports->items[transports->count++], MAX_NAME, "%s", fact->name);
}

/* Validates --transport or, without that option, lists the transports that work on this host. */
static int resolve_transports(struct bench_options *options)
{
    weft_options open = { .size = sizeof open, .transports = options->transport_text };
    weft_context *context;
    int result = weft_open(&open, &context, NULL);
    if (result < 0)
        return cli_fail_call(result);
    if (!options->transport_text)
        weft_describe(context, add_if_working, &options->transports);
    weft_close(context);
    return EXIT_SUCCESS;
}

/* A child process that serves the trials when there is no --connect. */
struct local_server {
    pid_t pid; /* 0 unless it was started */
    char address[WEFT_ADDRESS_SIZE];
};

/*
 * Starts the server for verbs, or the server for all other transports, if any trial needs it. Verbs
 * has its own because it cannot listen on loopback.
 */
static int start_local_server(const struct bench_options *options, bool verbs,
                              struct local_server *local_server)
{
    const struct list *transports = &options->transports;
    bool needed = transports->count == 0 && !verbs;
    for (size_t i = 0; i < transports->count; i++)
        needed |= cli_is_verbs(transports->items[i]) == verbs;
    if (!needed)
        return EXIT_SUCCESS;

    char address[WEFT_ADDRESS_SIZE];
    if (!cli_find_local_address(verbs, address))
        return cli_fail("verbs does not work here; 'weft info' says why");
    struct server server = { address, verbs ? "verbs" : options->transport_text, MAX_SIZE };
    pid_t child;
    int status = server_spawn(&server, &child, local_server->address);
    if (status == EXIT_SUCCESS)
        local_server->pid = child;
    return status;
}

static int run_local_pair(struct bench_options *options)
{
    int status = resolve_transports(options);
    if (status != EXIT_SUCCESS)
        return status;

    struct local_server links = { 0 };
    struct local_server verbs = { 0 };
    struct suite suite = { .options = options,
                           .address = links.address,
                           .verbs_address = verbs.address };
    int first = cpu_for(CLIENT_SIDE);
    int second = cpu_for(SERVER_SIDE);
    if (first == second)
        snprintf(suite.title, sizeof suite.title, "two processes taking turns on CPU %d", first);
    else
        snprintf(suite.title, sizeof suite.title, "two processes on CPUs %d and %d", first, second);

    status = start_local_server(options, false, &links);
    if (status == EXIT_SUCCESS)
        status = start_local_server(options, true, &verbs);
    if (status == EXIT_SUCCESS)
        status = run_transports(&suite);
    if (links.pid)
        server_stop(links.pid);
    if (verbs.pid)
        server_stop(verbs.pid);
    return status;
}

static int bench_main(int argc, char **argv)
{
    static struct bench_options options;
    int status = bench_parse_options(argc, argv, &options);
    if (status != EXIT_SUCCESS)
        return status;

    if (options.listen) {
        struct server server = { options.listen, options.transport_text, options.max_size };
        return server_run(&server);
    }
    if (options.connect) {
        struct suite suite = { .options = &options, .address = options.connect };
        snprintf(suite.title, sizeof suite.title, "against %s", options.connect);
        return run_transports(&suite);
    }
    return run_local_pair(&options);
}

const struct command bench_command = {
    .name = "bench",
    .summary = "measure latency, message rate, bandwidth and connection rate",
    .help = bench_help,
    .main = bench_main,
};
