/* SPDX-License-Identifier: BSD-3-Clause */
/* The listening side of `weft bench`. It trusts nothing that a client asks for. */
#include "bench.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct listening {
    const struct server *server;
    weft_context *context;
    weft_queue *requests; /* the listener's queue, where further clients wait */
    weft_listener_info bound;
    bool is_quiet; /* a local client reports failures itself */
    char last_failed_client[WEFT_ADDRESS_SIZE];
};

/* ---- One session ---- */

static int read_request(struct session *session, const weft_event *event, uint64_t max_size,
                        struct session_request *asked)
{
    struct session_request request;
    if (event->length != sizeof request ||
        memcmp(event->data, SESSION_MAGIC, sizeof SESSION_MAGIC) != 0)
        return session_fail(session, "only 'weft bench --connect' of the same version is served");
    memcpy(&request, event->data, sizeof request);
    request.test[sizeof request.test - 1] = '\0';

    const struct test *test = test_find(request.test);
    if (!test)
        return session_fail(session, "the test is unknown; use the same version on both sides");
    if (request.size < test->min_size || request.size > test->max_size)
        return session_fail(session, "%s cannot move %" PRIu64 " bytes", test->name, request.size);
    if (request.size > max_size)
        return session_fail(session,
                            "%" PRIu64 " bytes exceed the limit of %" PRIu64
                            "; listen with a larger --max-size",
                            request.size, max_size);
    if (request.window < 1 || request.window > MAX_WIDE_WINDOW)
        return session_fail(session, "the window must be from 1 to %d", MAX_WIDE_WINDOW);
    if ((request.flags & PLAIN_SOCKET) && !plain_can_run(test))
        return session_fail(session, "%s has no counterpart on a plain socket", test->name);

    session->trial = (struct trial){
        .test = test,
        .size = request.size,
        .window = request.window,
        .verify = request.verify,
        .touch = (request.flags & TOUCH) && !request.verify,
        .batch = !(request.flags & SINGLE_RECEIVES),
        .registered = request.registered,
    };
    if (request.flags & PLAIN_SOCKET)
        plain_adapt(session);
    *asked = request;
    return 0;
}

static bool is_same_host(const weft_conn_info *info)
{
    const char *port = strrchr(info->local, ':');
    return strcmp(info->transport, "shm") == 0 ||
           (port && strncmp(info->local, info->peer, (size_t)(port - info->local) + 1) == 0);
}

static int serve_round(struct session *session, uint64_t count)
{
    const struct test *test = session->trial.test;
    if (count > session->max_round)
        return session_fail(session, "a round of %" PRIu64 " would overrun the buffers", count);

    uint64_t word;
    session_begin_round(session, count);
    if (session_send_control(session, 0) < 0 || (test->serve && test->serve(session, count) < 0) ||
        session_receive_control(session, &word) < 0)
        return -1;
    uint64_t verdict = session_find_wrong_byte(session, count);
    if (session_send_control(session, verdict) < 0)
        return -1;
    return session_check_verdict(session, verdict, "listener");
}

static int serve_rounds(struct session *session)
{
    for (;;) {
        uint64_t count;
        if (session_receive_control(session, &count) < 0)
            return -1;
        if (count == 0)
            return 0;
        if (serve_round(session, count) < 0)
            return -1;
    }
}

static int accept_client(struct session *session, const weft_event *event,
                         const weft_conn_info *client, uint64_t max_size)
{
    struct session_request request = { 0 };
    struct session_offer offer = { .max_window = MAX_WIDE_WINDOW };
    if (read_request(session, event, max_size, &request) < 0 || session_open(session) < 0 ||
        (session->trial.plain && plain_listen(session, client->local, &offer) < 0)) {
        weft_reject(event->request, session->error, strnlen(session->error, MAX_REASON));
        return -1;
    }
    session->shares_cpu = is_same_host(client) && request.cpu == sched_getcpu();
    offer.remote = session->remote;
    offer.shares_cpu = session->shares_cpu;
    size_t length = request.flags & WHOLE_OFFER ? sizeof offer : SHORT_OFFER;
    int result = weft_accept(event->request, session->conn, &offer, length);
    if (result < 0)
        return session_fail_call(session, result);
    if (session_expect(session, WEFT_CONNECTED, 0) < 0)
        return -1;
    return session->trial.plain ? plain_accept(session, &offer) : 0;
}

static void serve_client(struct listening *listening, const weft_event *event)
{
    struct session session = {
        .outward = TO_CLIENT,
        .socket = -1,
        .context = listening->context,
        .requests = listening->requests,
    };
    weft_conn_info client = { .size = sizeof client };
    weft_request_query(event->request, &client);

    bool failed = accept_client(&session, event, &client, listening->server->max_size) < 0 ||
                  serve_rounds(&session) < 0;
    /* Report a client once: if it dies during connect-rate, it leaves many requests behind. */
    if (failed && !listening->is_quiet && strcmp(client.peer, listening->last_failed_client) != 0)
        cli_fail("client %s: %s", client.peer, session.error);
    if (failed)
        memcpy(listening->last_failed_client, client.peer, sizeof client.peer);
    session_close(&session);
}

/* ---- Listening ---- */

static int start_listening(struct listening *listening)
{
    if (cpu_pin(SERVER_SIDE) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    weft_options options = { .size = sizeof options, .transports = listening->server->transports };
    int result = weft_open(&options, &listening->context, &listening->requests);
    if (result < 0)
        return cli_fail_call(result);

    weft_listener *listener;
    listening->bound.size = sizeof listening->bound;
    result = weft_listen(listening->requests, listening->server->address, NULL, &listener);
    if (result >= 0)
        result = weft_listener_query(listener, &listening->bound);
    if (result >= 0)
        return EXIT_SUCCESS;
    int status = cli_fail_call(result);
    weft_close(listening->context);
    return status;
}

static int serve_clients(struct listening *listening)
{
    weft_event event;
    int result;
    while ((result = weft_wait(listening->requests, &event, 1, WEFT_FOREVER)) == 1) {
        if (event.type == WEFT_REQUEST)
            serve_client(listening, &event);
        else if (event.type == WEFT_CLOSED) /* left over from an interrupted connect-rate */
            weft_conn_close(event.conn);
    }
    int status = cli_fail_call(result);
    weft_close(listening->context);
    return status;
}

int server_run(const struct server *server)
{
    struct listening listening = { .server = server };
    int status = start_listening(&listening);
    if (status != EXIT_SUCCESS)
        return status;
    printf("Listening at %s\n", listening.bound.address);
    printf("Measure with 'weft bench --connect HOST:%u'. Stop with Ctrl-C.\n",
           listening.bound.port);
    fflush(stdout);
    return serve_clients(&listening);
}

/* ---- In a child process ---- */

static int run_child(const struct server *server, pid_t parent, int pipe_to_parent)
{
    /* Die with the parent. getppid() catches a parent that died before the prctl(). */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        return EXIT_FAILURE;
    struct listening listening = { .server = server, .is_quiet = true };
    int status = start_listening(&listening);
    if (status != EXIT_SUCCESS)
        return status;
    if (write(pipe_to_parent, listening.bound.address, WEFT_ADDRESS_SIZE) != WEFT_ADDRESS_SIZE)
        return EXIT_FAILURE;
    close(pipe_to_parent);
    return serve_clients(&listening);
}

int server_spawn(const struct server *server, pid_t *child, char address[WEFT_ADDRESS_SIZE])
{
    int ends[2];
    if (pipe(ends) != 0)
        return cli_fail("cannot make a pipe: %s", strerror(errno));
    pid_t parent = getpid();
    fflush(stdout);
    *child = fork();
    if (*child == 0) {
        close(ends[0]);
        _exit(run_child(server, parent, ends[1]));
    }

    int status = *child < 0 ? cli_fail("cannot fork: %s", strerror(errno)) : EXIT_SUCCESS;
    close(ends[1]);
    if (*child > 0 && read(ends[0], address, WEFT_ADDRESS_SIZE) != WEFT_ADDRESS_SIZE) {
        server_stop(*child);
        status = cli_fail("the second process did not start");
    }
    close(ends[0]);
    return status;
}

void server_stop(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}
