/* SPDX-License-Identifier: BSD-3-Clause */
/* The command and the examples, facing peers that no other program of ours would be. */
#include "../../cli/bench/session.h"
#include "../../examples/file_copy.h"
#include "expect.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Programs ---- */

struct program {
    pid_t pid;
    int output; /* standard output and error together */
    char line[1024];
};

/* Runs a shell command in the build directory, with `argument` as $1. It dies with the test. */
static struct program program_start(const char *words, const char *argument)
{
    char command[PATH_MAX];
    int ends[2];
    snprintf(command, sizeof command, "cd \"$WEFT_BUILD_DIR\" && exec %s", words);
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    struct program program = { .pid = fork(), .output = ends[0] };
    assert_true(program.pid >= 0);
    if (program.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", command, "sh", argument, (char *)NULL);
        _exit(127);
    }
    close(ends[1]);
    return program;
}

/* Reads output up to a line that holds `text`, and returns what follows that. */
static const char *program_await(struct program *program, const char *text)
{
    for (size_t length = 0;;) {
        char byte = 0;
        if (!is_readable_within(program->output, PATIENCE_US) ||
            read(program->output, &byte, 1) < 1)
            fail_at(__FILE__, __LINE__, "no '%s'; the last line was '%s'", text, program->line);
        if (byte != '\n' && length < sizeof program->line - 1) {
            program->line[length++] = byte;
            program->line[length] = '\0';
        } else if (strstr(program->line, text)) {
            return strstr(program->line, text) + strlen(text);
        } else {
            length = 0;
        }
    }
}

static void program_fails_saying(struct program *program, const char *text)
{
    int status = 0;
    program_await(program, text);
    WAIT_UNTIL(waitpid(program->pid, &status, WNOHANG) == program->pid);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 1);
}

/* ---- This test's own end ---- */

static weft_context *context;
static weft_queue *queue;
static char address[WEFT_ADDRESS_SIZE];

static struct program server_start(const char *command, const char *argument)
{
    struct program server = program_start(command, argument);
    snprintf(address, sizeof address, "%s", program_await(&server, "Listening at "));
    assert_ok(weft_open(NULL, &context, &queue));
    return server;
}

static weft_conn *connect_with(const void *data, size_t length)
{
    weft_connect_options options = { .size = sizeof options, .data = data, .length = length };
    weft_conn *conn;
    assert_ok(weft_conn_open(queue, NULL, &conn));
    assert_ok(weft_connect(conn, address, &options));
    return conn;
}

/* Starts a client, with our address as $1, and accepts it with `data`. */
static weft_conn *accept_client(struct program *client, const char *command, const void *data,
                                size_t length)
{
    weft_listener *listener;
    weft_conn *conn;
    assert_ok(weft_open(NULL, &context, &queue));
    assert_ok(weft_listen(queue, "127.0.0.1:0", NULL, &listener));
    weft_listener_info bound = listener_info(listener);
    *client = program_start(command, bound.address);
    assert_ok(weft_conn_open(queue, NULL, &conn));
    weft_request *request = expect_on(queue, WEFT_REQUEST, WEFT_OK).request;
    assert_ok(weft_accept(request, conn, data, length));
    expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    return conn;
}

static void send_word(weft_conn *conn, uint64_t word)
{
    assert_ok(weft_send(conn, &word, sizeof word, 0, WEFT_SILENT | WEFT_COPY));
}

static uint64_t receive_word(weft_conn *conn)
{
    static uint64_t word;
    assert_ok(weft_recv(conn, &word, sizeof word, 0));
    assert_int_equal(expect_on(queue, WEFT_RECV, WEFT_OK).length, sizeof word);
    return word;
}

/* ---- weft bench ---- */

#define BENCH_LISTENER "bin/weft bench --listen 127.0.0.1:0"

static void the_bench_listener_refuses_bad_requests(void)
{
    static const struct {
        struct session_request request;
        const char *reason;
    } cases[] = {
        { { "weft bench 0", "send-bw", .size = 8, .window = 1 }, "of the same version" },
        { { SESSION_MAGIC, "no-final-zeroes", .size = 8, .window = 1 }, "unknown" },
        { { SESSION_MAGIC, "send-bw", .size = UINT64_MAX, .window = 1 }, "cannot move" },
        { { SESSION_MAGIC, "send-bw", .size = GIB, .window = 1 }, "exceed the limit" },
        { { SESSION_MAGIC, "atomic-lat", .size = 0, .window = 1 }, "cannot move" },
        { { SESSION_MAGIC, "send-bw", .size = 8, .window = 0 }, "window" },
        { { SESSION_MAGIC, "send-bw", .size = 8, .window = UINT32_MAX }, "window" },
        { { SESSION_MAGIC, "connect-rate", PLAIN_SOCKET, .size = 8, .window = 1 }, "counterpart" },
    };
    server_start(BENCH_LISTENER, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        connect_with(&cases[i].request, sizeof cases[i].request);
        weft_event event = expect_on(queue, WEFT_CLOSED, WEFT_E_REJECTED);
        assert_non_null(memmem(event.data, event.length, cases[i].reason, strlen(cases[i].reason)));
    }
    weft_close(context);
}

static weft_conn *start_verified_sends(uint64_t count)
{
    struct session_request request = {
        SESSION_MAGIC, "send-rate", .size = 8, .window = 1, .cpu = -1, .verify = 1,
    };
    weft_conn *conn = connect_with(&request, sizeof request);
    expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    send_word(conn, count);
    return conn;
}

static void the_bench_listener_refuses_a_round_beyond_its_buffers(void)
{
    struct program server = server_start(BENCH_LISTENER, NULL);
    start_verified_sends(MAX_WINDOW + 1);
    expect_on(queue, WEFT_CLOSED, WEFT_OK);
    program_await(&server, "would overrun the buffers");
    weft_close(context);
}

static void the_bench_listener_finds_a_wrong_byte(void)
{
    struct program server = server_start(BENCH_LISTENER, NULL);
    weft_conn *conn = start_verified_sends(1);
    assert_int_equal(receive_word(conn), 0); /* ready */
    send_word(conn, 0);                      /* the message, without its pattern */
    assert_int_equal(receive_word(conn), 0); /* received */
    send_word(conn, 0);                      /* finished */
    assert_int_not_equal(receive_word(conn), 0);
    program_await(&server, "a wrong byte reached the listener");
    weft_close(context);
}

/* A touched payload begins with its number. A client of 0.1.0 sends no flags. */
static void the_bench_listener_touches_payloads_on_request(void)
{
    server_start(BENCH_LISTENER, NULL);
    for (int flags = 0; flags <= TOUCH; flags++) {
        struct session_request request = {
            SESSION_MAGIC, "send-lat", (uint8_t)flags, .size = 8, .window = 1, .cpu = -1,
        };
        weft_conn *conn = connect_with(&request, sizeof request);
        expect_on(queue, WEFT_CONNECTED, WEFT_OK);
        send_word(conn, 3);
        assert_int_equal(receive_word(conn), 0); /* ready */
        for (uint64_t i = 0; i < 3; i++) {
            send_word(conn, 0);
            assert_int_equal(receive_word(conn), flags ? i : 0);
        }
        weft_conn_close(conn);
    }
    weft_close(context);
}

/* The plain socket is open to anyone, but only the client was told its token. */
static void the_bench_listener_gives_its_plain_socket_only_to_the_client(void)
{
    struct program server = server_start(BENCH_LISTENER, NULL);
    struct session_request request = {
        SESSION_MAGIC, "read-bw", WHOLE_OFFER | PLAIN_SOCKET, .size = 8, .window = 1, .cpu = -1,
    };
    connect_with(&request, sizeof request);
    weft_event event = expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    const struct session_offer *offer = event.data;
    uint64_t wrong = offer->token + 1;
    int fd = tcp_dial((uint16_t)offer->port);
    assert_true(tcp_send(fd, &wrong, sizeof wrong));
    program_await(&server, "another program took the plain socket");
    close(fd);
    weft_close(context);
}

/* Plays the listener for one verified round trip, whose reply has its last byte wrong. */
static void answer_ping_wrongly(uint64_t verdict, const char *complaint)
{
    struct program client;
    struct session_offer offer = { 0 };
    weft_conn *conn = accept_client(
        &client, "bin/weft bench --test send-lat --verify --connect \"$1\"", &offer, sizeof offer);
    assert_int_equal(receive_word(conn), 1);
    send_word(conn, 0);
    /* The patterns of the two directions differ in the top bit of each byte. */
    send_word(conn, receive_word(conn) ^ 0x0080808080808080);
    assert_int_equal(receive_word(conn), 0);
    send_word(conn, verdict);
    program_fails_saying(&client, complaint);
    weft_close(context);
}

static void the_bench_client_finds_a_wrong_byte(void)
{
    answer_ping_wrongly(0, "a wrong byte reached the client, at offset 7 of round 1");
}

static void the_bench_client_fails_on_the_listeners_verdict(void)
{
    answer_ping_wrongly(4, "a wrong byte reached the listener, at offset 3 of round 1");
}

/* ---- The examples ---- */

static void the_echo_server_serves_many_beside_bad_clients(void)
{
    enum { CLIENTS = 200 };
    static char bulk[65537];
    weft_conn *conns[CLIENTS];
    struct program server = server_start("examples/echo_server 127.0.0.1:0", NULL);

    weft_conn *wordy = connect_with(NULL, 0);
    expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    assert_ok(weft_send(wordy, bulk, sizeof bulk, 0, WEFT_SILENT));
    program_await(&server, "longer than its receive");
    weft_conn_close(wordy);

    weft_conn *deaf = connect_with(NULL, 0);
    expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    for (int i = 0; i < 100; i++)
        assert_ok(weft_send(deaf, bulk, sizeof bulk - 1, 0, WEFT_SILENT));

    for (uint64_t i = 0; i < CLIENTS; i++) {
        conns[i] = connect_with(NULL, 0);
        expect_on(queue, WEFT_CONNECTED, WEFT_OK);
        send_word(conns[i], i);
        send_word(conns[i], ~i);
    }
    for (uint64_t i = 0; i < CLIENTS; i++) {
        assert_int_equal(receive_word(conns[i]), i);
        assert_int_equal(receive_word(conns[i]), ~i);
    }
    weft_conn_close(deaf);
    weft_close(context);
}

static void the_echo_client_fails_if_the_server_leaves(void)
{
    struct program client;
    char hello[8];
    weft_conn *conn = accept_client(&client, "examples/echo_client \"$1\"", NULL, 0);
    assert_ok(weft_recv(conn, hello, sizeof hello, 0));
    expect_on(queue, WEFT_RECV, WEFT_OK);
    weft_close(context);
    program_fails_saying(&client, "closed");
}

static void half_a_copy_leaves_the_old_file(void)
{
    close(storage_file(1));
    char folder[PATH_MAX];
    char path[PATH_MAX + 8];
    snprintf(folder, sizeof folder, "%s/copy.XXXXXX", getenv("WEFT_BUILD_DIR"));
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/old", folder);
    int fd = open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, "old", 4), 4);
    close(fd);

    struct program receiver = server_start("examples/file_receive 127.0.0.1:0 \"$1\"", path);
    struct file_offer offer = { FILE_OFFER_MAGIC, 8 };
    weft_conn *conn = connect_with(&offer, sizeof offer);
    const weft_remote *target = expect_on(queue, WEFT_CONNECTED, WEFT_OK).data;
    assert_ok(weft_write(conn, "new", 4, *target, 0, 0));
    expect_on(queue, WEFT_WRITE, WEFT_OK);
    weft_close(context);
    program_fails_saying(&receiver, "is as it was: the sender gave up");

    char content[8];
    fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(read(fd, content, sizeof content), 4);
    assert_string_equal(content, "old");
    close(fd);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0); /* so no draft was left */
}

static void the_file_sender_fails_if_its_write_does(void)
{
    struct program sender;
    weft_remote nowhere = { .address = 4096, .key = 1 };
    accept_client(&sender, "examples/file_send bin/weft \"$1\"", &nowhere, sizeof nowhere);
    program_fails_saying(&sender, "the copy failed: the target has no region with that key");
    weft_close(context);
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        ISOLATED_TEST(the_bench_listener_refuses_bad_requests),
        ISOLATED_TEST(the_bench_listener_refuses_a_round_beyond_its_buffers),
        ISOLATED_TEST(the_bench_listener_finds_a_wrong_byte),
        ISOLATED_TEST(the_bench_listener_touches_payloads_on_request),
        ISOLATED_TEST(the_bench_listener_gives_its_plain_socket_only_to_the_client),
        ISOLATED_TEST(the_bench_client_finds_a_wrong_byte),
        ISOLATED_TEST(the_bench_client_fails_on_the_listeners_verdict),
        ISOLATED_TEST(the_echo_server_serves_many_beside_bad_clients),
        ISOLATED_TEST(the_echo_client_fails_if_the_server_leaves),
        ISOLATED_TEST(half_a_copy_leaves_the_old_file),
        ISOLATED_TEST(the_file_sender_fails_if_its_write_does),
    };
    return cmocka_run_group_tests(cases, NULL, NULL);
}
