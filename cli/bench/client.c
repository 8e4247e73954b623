/* SPDX-License-Identifier: BSD-3-Clause */
/* The side of a session that holds the clock: a warm-up, the mean, then the percentiles. */
#include "bench.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SAMPLES = 200000,
    ROUNDS_A_RUN = 6, /* the warm-up and the percentiles each get the time of one more */
    MAX_GROWTH = 8,   /* from one round to the next, lest a lucky round make an endless one */
    MAX_ROUND_NS = 1000000000,
};

/* Rounds of one kind, and what they add up to. */
struct pass {
    uint64_t *samples; /* if not null, each operation is timed by itself */
    uint64_t operations;
    uint64_t ns;
};

/* How many operations make a round last `round_ns`. */
struct pace {
    double round_ns;
    uint64_t count;
};

/* ---- Connecting ---- */

static int fail_rejected(struct session *session, const weft_event *event)
{
    /* The text is a stranger's, and bound for a terminal. */
    char reason[WEFT_TEXT_SIZE] = "";
    const unsigned char *text = event->data;
    for (size_t i = 0; i < event->length && text[i] && i < sizeof reason - 1; i++)
        reason[i] = (char)(isprint(text[i]) ? text[i] : '?');
    return session_fail(session, "the listener refused: %s",
                        reason[0] ? reason : "is it 'weft bench --listen'?");
}

static int take_offer(struct session *session, struct result *result)
{
    weft_event event;
    int count = weft_wait(session->queue, &event, 1, WEFT_FOREVER);
    if (count < 0)
        return session_fail_call(session, count);
    if (event.status == WEFT_E_REJECTED)
        return fail_rejected(session, &event);
    if (event.type != WEFT_CONNECTED)
        return session_fail_event(session, &event);

    struct session_offer offer;
    if (!session_data_has_length(&event, sizeof offer))
        return session_fail(session, "the listener is not 'weft bench --listen'");
    memcpy(&offer, event.data, sizeof offer);
    session->remote = offer.remote;
    session->shares_cpu = offer.shares_cpu;

    weft_conn_info info = { .size = sizeof info };
    weft_conn_query(session->conn, &info);
    snprintf(result->transport, sizeof result->transport, "%s", info.transport);
    return 0;
}

/* Returns the status of weft_connect(). */
static int send_request(struct session *session)
{
    const struct trial *trial = &session->trial;
    struct session_request request = {
        .magic = SESSION_MAGIC,
        .flags = (trial->touch ? TOUCH : 0) | (trial->batch ? 0 : SINGLE_RECEIVES),
        .size = trial->size,
        .window = trial->window,
        .cpu = sched_getcpu(),
        .verify = trial->verify,
        .registered = trial->registered,
    };
    snprintf(request.test, sizeof request.test, "%s", trial->test->name);
    weft_connect_options options = {
        .size = sizeof options,
        .data = &request,
        .length = sizeof request,
    };
    return weft_connect(session->conn, session->address, &options);
}

/* ---- Rounds ---- */

static int drive_together(struct session *session, uint64_t count, struct pass *pass)
{
    uint64_t start = cli_now();
    int result = session->trial.test->drive(session, 0, count);
    pass->ns += cli_now() - start;
    return result;
}

static int drive_one_by_one(struct session *session, uint64_t count, struct pass *pass)
{
    uint64_t before = cli_now();
    for (uint64_t i = 0; i < count; i++) {
        if (session->trial.test->drive(session, i, 1) < 0)
            return -1;
        uint64_t after = cli_now();
        pass->samples[pass->operations + i] = after - before;
        before = after;
    }
    return 0;
}

static int run_round(struct session *session, uint64_t count, struct pass *pass)
{
    uint64_t word;
    session_begin_round(session, count);
    if (session_send_word(session, count) < 0 || session_receive_word(session, &word) < 0)
        return -1;
    if ((pass->samples ? drive_one_by_one : drive_together)(session, count, pass) < 0)
        return -1;
    pass->operations += count;
    if (session_send_word(session, 0) < 0 || session_receive_word(session, &word) < 0)
        return -1;
    if (session_judge(session, word, "listener") < 0)
        return -1;
    return session_judge(session, session_find_wrong_byte(session, count), "client");
}

/* Runs rounds, at least one, for about `ns` or until the samples are full. */
static int run_pass(struct session *session, struct pace *pace, double ns, struct pass *pass)
{
    uint64_t limit = pass->samples ? MAX_SAMPLES : UINT64_MAX;
    double spent = 0;
    double took;
    do {
        uint64_t count =
            smaller(smaller(pace->count, session->max_round), limit - pass->operations);
        uint64_t start = cli_now();
        if (run_round(session, count, pass) < 0)
            return -1;
        took = (double)(cli_now() - start + 1);
        spent += took;
        double growth = pace->round_ns / took;
        pace->count = 1 + (uint64_t)((double)count * (growth < MAX_GROWTH ? growth : MAX_GROWTH));
    } while (spent + took / 2 < ns && pass->operations < limit);
    return 0;
}

static int compare_samples(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static int take_percentiles(struct session *session, struct pace *pace, struct result *result)
{
    struct pass pass = { .samples = malloc(MAX_SAMPLES * sizeof *pass.samples) };
    if (!pass.samples)
        return session_fail(session, "out of memory");
    /* Page faults would show as slow operations. */
    memset(pass.samples, 0xff, MAX_SAMPLES * sizeof *pass.samples);

    int outcome = run_pass(session, pace, pace->round_ns, &pass);
    if (outcome == 0) {
        size_t median = pass.operations / 2;
        size_t p99 = pass.operations * 99 / 100;
        size_t p999 = pass.operations * 999 / 1000;
        qsort(pass.samples, pass.operations, sizeof *pass.samples, compare_samples);
        result->median_ns = (double)pass.samples[median];
        result->p99_ns = (double)pass.samples[p99];
        result->p999_ns = (double)pass.samples[p999];
    }
    free(pass.samples);
    return outcome;
}

static int measure(struct session *session, double ns, struct result *result)
{
    double round_ns = ns / ROUNDS_A_RUN;
    struct pace pace = { round_ns < MAX_ROUND_NS ? round_ns : MAX_ROUND_NS, 1 };
    struct pass warm_up = { 0 };
    struct pass timed = { 0 };
    if (run_pass(session, &pace, pace.round_ns, &warm_up) < 0 ||
        run_pass(session, &pace, ns, &timed) < 0)
        return -1;
    result->operations = timed.operations;
    result->ns = (double)timed.ns;
    if (is_latency(session->trial.test) && take_percentiles(session, &pace, result) < 0)
        return -1;
    return session_send_word(session, 0);
}

static int report_failure(const struct session *session, const struct result *result)
{
    report_clear_progress();
    if (!result->transport[0])
        return cli_fail_peer(session->address, session->error);
    return cli_fail("%s over %s: %s", session->trial.test->name, result->transport, session->error);
}

static int run_session(struct session *session, double seconds, struct result *result)
{
    if (session_open(session) < 0)
        return report_failure(session, result);
    int status = send_request(session);
    if (status < 0) {
        report_clear_progress();
        return cli_fail_call(status);
    }
    if (take_offer(session, result) < 0 || measure(session, seconds * 1e9, result) < 0)
        return report_failure(session, result);
    return EXIT_SUCCESS;
}

int client_measure(weft_context *context, const char *address, const struct trial *trial,
                   double seconds, struct result *result)
{
    struct session session = {
        .trial = *trial,
        .outward = TO_SERVER,
        .context = context,
        .address = address,
    };
    *result = (struct result){ 0 };
    int status = run_session(&session, seconds, result);
    session_close(&session);
    return status;
}
