/* SPDX-License-Identifier: BSD-3-Clause */
/* The client of `weft bench`, which times a session: a warm-up, the mean, then the percentiles. */
#include "bench.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SAMPLES = 200000,
    TIMED_ROUNDS = 6, /* the warm-up and the percentiles each take one more */
    MAX_GROWTH = 8,   /* per round, so that one fast round cannot cause a huge next one */
    MAX_ROUND_NS = 1000000000,
    /*
     * A round of a stream loses one round trip to filling and draining the path. At 50 round trips
     * a round, that is 2%. A warm-up of this length also outlasts TCP's slow start.
     */
    MIN_ROUND_TRIPS_PER_ROUND = 50,
    MAX_ROUND_TRIP_NS = 500000000, /* longer round trips count as this, to bound the test */
    /* About the peak of one CPU over TCP. A window must sustain this for a round trip. */
    PEAK_BYTES_PER_NS = 5,
    MIN_OPERATION_NS = 100,
};

/* One session of a trial, at the client. A trial takes a second attempt to widen its window. */
struct attempt {
    const struct client *client;
    struct session session;
    uint32_t max_window;   /* the largest window that the listener serves */
    uint32_t wider_window; /* if not 0, repeat the trial with this window */
};

/* The totals of a series of rounds: the warm-up, the timed rounds or the percentile rounds. */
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
    /* The text is untrusted and goes to a terminal, so replace control characters. */
    char reason[WEFT_TEXT_SIZE] = "";
    const unsigned char *text = event->data;
    for (size_t i = 0; i < event->length && text[i] && i < sizeof reason - 1; i++)
        reason[i] = (char)(isprint(text[i]) ? text[i] : '?');
    return session_fail(session, "the listener refused: %s",
                        reason[0] ? reason : "is it 'weft bench --listen'?");
}

static int await_offer(struct attempt *attempt, struct result *result)
{
    struct session *session = &attempt->session;
    weft_event event;
    int count = weft_wait(session->queue, &event, 1, WEFT_FOREVER);
    if (count < 0)
        return session_fail_call(session, count);
    if (event.status == WEFT_E_REJECTED)
        return fail_rejected(session, &event);
    if (event.type != WEFT_CONNECTED)
        return session_fail_event(session, &event);

    struct session_offer offer = { 0 };
    if (!session_data_has_length(&event, sizeof offer) &&
        !session_data_has_length(&event, SHORT_OFFER))
        return session_fail(session, "the listener is not 'weft bench --listen'");
    memcpy(&offer, event.data, smaller(event.length, sizeof offer));
    attempt->max_window = offer.max_window > MAX_WINDOW ? offer.max_window : MAX_WINDOW;
    session->remote = offer.remote;
    session->shares_cpu = offer.shares_cpu;

    weft_conn_info info = { .size = sizeof info };
    weft_conn_query(session->conn, &info);
    if (session->trial.plain && offer.port == 0) {
        session_send_control(session, 0);
        return session_fail(session, "the listener is too old to run a plain socket; "
                                     "update Weft there, or leave out --socket");
    }
    snprintf(result->transport, sizeof result->transport, "%s",
             session->trial.plain ? "socket" : info.transport);
    return session->trial.plain ? plain_connect(session, info.peer, &offer) : 0;
}

/* Returns the status of weft_connect(). */
static int send_request(const struct attempt *attempt)
{
    const struct session *session = &attempt->session;
    const struct trial *trial = &session->trial;
    struct session_request request = {
        .magic = SESSION_MAGIC,
        .flags = (trial->touch ? TOUCH : 0) | (trial->batch ? 0 : SINGLE_RECEIVES) | WHOLE_OFFER |
                 (trial->plain ? PLAIN_SOCKET : 0),
        .size = trial->size,
        .window = (uint32_t)smaller(trial->window, attempt->max_window),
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

/* Sends a control message and waits for the reply, which also measures the round trip. */
static int exchange_control(struct session *session, uint64_t question, uint64_t *answer)
{
    uint64_t start = cli_now();
    if (session_send_control(session, question) < 0 || session_receive_control(session, answer) < 0)
        return -1;
    session->round_trip_ns = smaller(session->round_trip_ns, cli_now() - start);
    return 0;
}

static int run_round(struct session *session, uint64_t count, struct pass *pass)
{
    uint64_t word;
    session_begin_round(session, count);
    if (exchange_control(session, count, &word) < 0)
        return -1;
    if ((pass->samples ? drive_one_by_one : drive_together)(session, count, pass) < 0)
        return -1;
    pass->operations += count;
    if (exchange_control(session, 0, &word) < 0)
        return -1;
    if (session_check_verdict(session, word, "listener") < 0)
        return -1;
    return session_check_verdict(session, session_find_wrong_byte(session, count), "client");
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

static int measure_percentiles(struct session *session, struct pace *pace, struct result *result)
{
    struct pass pass = { .samples = malloc(MAX_SAMPLES * sizeof *pass.samples) };
    if (!pass.samples)
        return session_fail(session, "out of memory");
    /* Fault the pages in now, or the faults would show as slow operations. */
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

/* ---- Fitting a stream to the path ---- */

/*
 * Whether to adapt the window and the rounds to the round trip. A verified round cannot grow, since
 * each of its operations has its own buffer.
 */
static bool fits_to_path(const struct attempt *attempt, const struct result *result)
{
    const struct trial *trial = &attempt->session.trial;
    return attempt->client->is_remote && strcmp(result->transport, "shm") != 0 && !trial->verify &&
           !is_latency(trial->test);
}

/* The window that fills the path, if it is at least twice the present one, or else 0. */
static uint32_t find_wider_window(const struct session *session, const char *transport)
{
    const struct trial *trial = &session->trial;
    /* The listener limits connect-rate's window, and an RDMA adapter limits its queue depth. */
    if (!trial->may_widen || trial->test->measure == PER_SECOND || cli_is_verbs(transport))
        return 0;
    uint64_t bytes = smaller(session->round_trip_ns * PEAK_BYTES_PER_NS, WINDOW_MEMORY);
    uint64_t window = smaller(session->round_trip_ns / MIN_OPERATION_NS, MAX_WIDE_WINDOW);
    window = smaller(window, bytes / (trial->size ? trial->size : 1));
    return window >= 2 * (uint64_t)trial->window ? (uint32_t)window : 0;
}

static void lengthen_rounds(const struct session *session, struct pace *pace)
{
    double least = (double)(MIN_ROUND_TRIPS_PER_ROUND * session->round_trip_ns);
    if (pace->round_ns < least)
        pace->round_ns = least;
}

/* ---- A trial ---- */

static int measure_trial(struct attempt *attempt, struct result *result)
{
    struct session *session = &attempt->session;
    double ns = attempt->client->seconds * 1e9;
    double round_ns = ns / TIMED_ROUNDS < MAX_ROUND_NS ? ns / TIMED_ROUNDS : MAX_ROUND_NS;
    struct pace pace = { round_ns, 1 };
    struct pass warm_up = { 0 };
    struct pass timed = { 0 };

    if (fits_to_path(attempt, result)) {
        if (run_round(session, 1, &warm_up) < 0)
            return -1;
        attempt->wider_window = find_wider_window(session, result->transport);
        if (attempt->wider_window)
            return 0;
        lengthen_rounds(session, &pace);
    }
    if (run_pass(session, &pace, pace.round_ns, &warm_up) < 0 ||
        run_pass(session, &pace, ns > pace.round_ns ? ns : pace.round_ns, &timed) < 0)
        return -1;
    result->window = session->trial.window;
    result->operations = timed.operations;
    result->ns = (double)timed.ns;
    return is_latency(session->trial.test) ? measure_percentiles(session, &pace, result) : 0;
}

static int report_failure(const struct session *session, const struct result *result)
{
    report_clear_progress();
    if (!result->transport[0])
        return cli_fail_peer(session->address, session->error);
    return cli_fail("%s over %s: %s", session->trial.test->name, result->transport, session->error);
}

static int run_session(struct attempt *attempt, struct result *result)
{
    struct session *session = &attempt->session;
    if (session_open(session) < 0)
        return report_failure(session, result);
    int status = send_request(attempt);
    if (status < 0) {
        report_clear_progress();
        return cli_fail_call(status);
    }
    if (await_offer(attempt, result) < 0 || measure_trial(attempt, result) < 0 ||
        session_send_control(session, 0) < 0)
        return report_failure(session, result);
    return EXIT_SUCCESS;
}

static int run_attempt(struct attempt *attempt, const struct trial *trial, struct result *result)
{
    attempt->session = (struct session){
        .trial = *trial,
        .outward = TO_SERVER,
        .context = attempt->client->context,
        .socket = -1,
        .address = attempt->client->address,
        .round_trip_ns = MAX_ROUND_TRIP_NS,
    };
    if (trial->plain)
        plain_adapt(&attempt->session);
    *result = (struct result){ 0 };
    int status = run_session(attempt, result);
    session_close(&attempt->session);
    return status;
}

/* The window sizes both sides' buffers, so a wider one takes a new session. */
int client_measure(const struct client *client, const struct trial *trial, struct result *result)
{
    struct attempt attempt = { .client = client, .max_window = MAX_WINDOW };
    int status = run_attempt(&attempt, trial, result);
    if (status != EXIT_SUCCESS || attempt.wider_window == 0)
        return status;
    struct trial wider = *trial;
    wider.window = attempt.wider_window;
    wider.may_widen = false;
    return run_attempt(&attempt, &wider, result);
}
