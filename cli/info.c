/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft info`: prints the facts of weft_describe(), and tests each transport with a message. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_WIDTH = 20, VALUE_WIDTH = 14, TEXT_COLUMN = 2 + NAME_WIDTH + VALUE_WIDTH };
enum { LINE_WIDTH = 80, TRIAL_TIMEOUT_US = 5000000 };

static const char help[] =
    "Usage: weft info\n"
    "\n"
    "Shows each transport, whether it works here and, if not, why and what to do;\n"
    "then every setting and limit, and the drop-ins that are installed. Each allowed\n"
    "transport is tried: a connection within this host carries a message.\n"
    "\n"
    "Options:\n"
    "  -h, --help  show this help\n"
    "\n"
    "Examples:\n"
    "  weft info\n"
    "  WEFT_TRANSPORT=tcp weft info    what does this setting change?\n"
    "\n"
    "The exit status is 1 if no transport works.\n";

/* A test of one transport: two contexts that allow no other, and a connection between them. */
struct trial {
    weft_context *client, *server;
    weft_queue *client_queue, *server_queue;
    weft_conn *dialled;
    char received[8];
    char failure[WEFT_TEXT_SIZE];
};

struct report {
    uint32_t kind; /* of the latest fact */
    int working_transports;
};

static bool trial_failed(struct trial *trial, const char *why)
{
    snprintf(trial->failure, sizeof trial->failure, "%s", why);
    return false;
}

static bool trial_call(struct trial *trial, int result)
{
    return result >= 0 || trial_failed(trial, weft_last_error());
}

/*
 * Waits for an event of `type` at the server. Fails with the client's reason if the client's
 * connection closes first.
 */
static bool trial_await(struct trial *trial, int type, weft_event *event)
{
    const int64_t step_us = 10000;
    for (int64_t waited = 0; waited < TRIAL_TIMEOUT_US; waited += step_us) {
        int count = weft_wait(trial->server_queue, event, 1, step_us);
        if (count == 1 && event->type == type && event->status == WEFT_OK)
            return true;
        weft_conn_info info = { .size = sizeof info };
        if (!trial_call(trial, count) || !trial_call(trial, weft_conn_query(trial->dialled, &info)))
            return false;
        if (info.state == WEFT_STATE_CLOSED)
            return trial_failed(trial, cli_reason(&info, info.status));
    }
    return trial_failed(trial, weft_strerror(WEFT_E_TIMEOUT));
}

static bool trial_dial(struct trial *trial, const char *transport)
{
    weft_options options = { .size = sizeof options, .transports = transport };
    weft_listener_info bound = { .size = sizeof bound };
    weft_listener *listener;
    char address[WEFT_ADDRESS_SIZE];
    if (!cli_find_local_address(cli_is_verbs(transport), address))
        return trial_failed(trial, cli_no_rdma_address);
    return trial_call(trial, weft_open(&options, &trial->server, &trial->server_queue)) &&
           trial_call(trial, weft_open(&options, &trial->client, &trial->client_queue)) &&
           trial_call(trial, weft_listen(trial->server_queue, address, NULL, &listener)) &&
           trial_call(trial, weft_listener_query(listener, &bound)) &&
           trial_call(trial, weft_dial(trial->client_queue, bound.address, &trial->dialled));
}

static bool trial_carry_message(struct trial *trial)
{
    static const char message[sizeof trial->received] = "weft";
    weft_event event;
    weft_conn *accepted;
    return trial_call(trial, weft_send(trial->dialled, message, sizeof message, 0, WEFT_SILENT)) &&
           trial_await(trial, WEFT_REQUEST, &event) &&
           trial_call(trial, weft_conn_open(trial->server_queue, NULL, &accepted)) &&
           trial_call(trial, weft_recv(accepted, trial->received, sizeof trial->received, 0)) &&
           trial_call(trial, weft_accept(event.request, accepted, NULL, 0)) &&
           trial_await(trial, WEFT_RECV, &event) &&
           (memcmp(trial->received, message, sizeof message) == 0 ||
            trial_failed(trial, "the message arrived damaged"));
}

static bool trial_run(struct trial *trial, const char *transport)
{
    bool works = trial_dial(trial, transport) && trial_carry_message(trial);
    if (trial->client)
        weft_close(trial->client);
    if (trial->server)
        weft_close(trial->server);
    return works;
}

/* Prints `text` in its column, broken between words. The line so far ends at `column`. */
static void print_wrapped(int column, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column >= TEXT_COLUMN && column + 1 + length > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        int gap = column < TEXT_COLUMN ? TEXT_COLUMN - column : 1;
        column += printf("%*s%.*s", gap, "", length, text);
        text += length;
        text += strspn(text, " ");
    }
    putchar('\n');
}

static void print_fact_row(const char *name, const char *value, const char *text)
{
    int column = printf("  %-*s %s", NAME_WIDTH - 1, name, value);
    if (column >= TEXT_COLUMN && *text) {
        putchar('\n');
        column = 0;
    }
    print_wrapped(column, text);
}

static const char *fact_heading(uint32_t kind)
{
    switch (kind) {
    case WEFT_FACT_TRANSPORT:
        return "Transports";
    case WEFT_FACT_FEATURE:
        return "Features";
    case WEFT_FACT_SETTING:
        return "Settings";
    case WEFT_FACT_LIMIT:
        return "Limits";
    default:
        return "Other facts";
    }
}

static void print_fact(const weft_fact *fact, void *user)
{
    struct report *report = user;
    if (fact->kind != report->kind)
        printf("\n%s\n", fact_heading(fact->kind));
    report->kind = fact->kind;

    const char *text = fact->text;
    if (fact->kind == WEFT_FACT_TRANSPORT && strcmp(fact->value, "works") == 0) {
        struct trial trial = { 0 };
        if (!trial_run(&trial, fact->name)) {
            print_fact_row(fact->name, "fails", "a connection within this host failed:");
            print_wrapped(0, trial.failure);
            if (cli_is_verbs(fact->name))
                print_wrapped(0, text); /* lists the RDMA devices and their ports */
            return;
        }
        report->working_transports++;
        text = *text ? text : "carried a message over loopback";
    }
    print_fact_row(fact->name, *fact->value ? fact->value : "not set", text);
}

static void print_drop_ins(void)
{
    static const struct {
        const char *name, *file, *use, *package;
    } drop_ins[] = {
        { "libfabric provider", PROVIDER, "weft run --ofi -- PROGRAM", "libfabric-dev" },
        { "libibverbs", VERBS "/libibverbs.so.1", "weft run --verbs -- PROGRAM",
          "libibverbs-dev and librdmacm-dev" },
        { "librdmacm", VERBS "/librdmacm.so.1", "weft run --verbs -- PROGRAM",
          "libibverbs-dev and librdmacm-dev" },
        { "librpma", DROP_INS "/librpma.so", "weft run -- PROGRAM", "libibverbs-dev" },
        { "DAT", DROP_INS "/libdat2.so", "weft run -- PROGRAM" },
        { "CCI", DROP_INS "/libcci.so", "weft run -- PROGRAM" },
        { "pscom", DROP_INS "/libpscom.so", "weft run -- PROGRAM" },
        { "EXTOLL", DROP_INS "/librma2.so", "weft run -- PROGRAM" },
    };
    char prefix[PATH_MAX], path[2 * PATH_MAX], remedy[LINE_WIDTH];
    if (cli_find_prefix(prefix) != 0)
        return;

    printf("\nDrop-ins\n");
    for (size_t i = 0; i < sizeof drop_ins / sizeof *drop_ins; i++) {
        const char *package = drop_ins[i].package;
        snprintf(path, sizeof path, "%s/%s", prefix, drop_ins[i].file);
        snprintf(remedy, sizeof remedy, "build Weft again%s%s", package ? ", with " : "",
                 package ? package : "");
        bool is_installed = access(path, R_OK) == 0;
        print_fact_row(drop_ins[i].name, is_installed ? "installed" : "missing",
                       is_installed ? drop_ins[i].use : remedy);
    }
}

static int info_main(int argc, char **argv)
{
    static const struct option options[] = { CLI_LAST_OPTIONS };
    cli_next_option(argc, argv, options, false);
    if (optind < argc)
        return cli_usage("unexpected argument '%s'", argv[optind]);

    weft_context *context;
    int result = weft_open(NULL, &context, NULL);
    if (result < 0)
        return cli_fail_call(result);

    printf("Weft %s\n", weft_version());
    struct report report = { 0 };
    int status = EXIT_SUCCESS;
    result = weft_describe(context, print_fact, &report);
    if (result == 0)
        print_drop_ins();
    if (result < 0)
        status = cli_fail_call(result);
    else if (report.working_transports == 0)
        status = cli_fail("no transport works here; the reasons are above");
    weft_close(context);
    return status;
}

const struct command info_command = {
    .name = "info",
    .summary = "show which transports work here, and every setting and limit",
    .help = help,
    .main = info_main,
};
