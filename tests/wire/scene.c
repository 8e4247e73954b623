/* SPDX-License-Identifier: BSD-3-Clause */
/* The dialler's script and the listener's, step by step. */
#include "scene.h"

#include <arpa/inet.h>
#include <sys/socket.h>

enum {
    REGION_SIZE = 32768,
    LONG_HEAD = 16384, /* a first buffer this long gets a frame to itself, so DATA follows */
    LONG_SIZE = LONG_HEAD + 4,
    HUGE_SIZE = 66000, /* more than the short length of version 2 can hold */
    DOMAIN = 7,
    IMMEDIATE = 0x11223344,
};

static int wire_version;
static weft_remote remote;
static uint8_t *memory; /* behind `remote`, on the listener */

/* ---- Both ---- */

static void check_data(weft_event event, const char *text)
{
    assert_int_equal(event.length, strlen(text));
    assert_memory_equal(event.data, text, event.length);
}

static void say(const char *text)
{
    assert_ok(weft_send(me.conn, text, strlen(text), 0, WEFT_SILENT));
}

static weft_event receive(void)
{
    static uint8_t message[HUGE_SIZE];
    assert_ok(weft_recv(me.conn, message, sizeof(message), 0));
    return expect(WEFT_RECV, WEFT_OK);
}

static void hear(const char *text)
{
    check_data(receive(), text);
}

static void check_long(const uint8_t *data, char filler)
{
    assert_filled(data, LONG_HEAD, (uint8_t)filler);
    assert_memory_equal(data + LONG_HEAD, "tail", 4);
}

/* ---- The dialler ---- */

static weft_conn *connect_saying(const char *text, bool probe)
{
    weft_conn *conn = new_conn(OPTIONS(conn, .close_timeout_us = PATIENCE_US));
    assert_ok(weft_connect(conn, me.address,
                           OPTIONS(connect, .data = text, .length = strlen(text), .probe = probe,
                                   .timeout_us = PATIENCE_US)));
    return conn;
}

static void dialler_connects(void)
{
    connect_saying("", true);
    expect(WEFT_CLOSED, WEFT_OK);
    connect_saying("unwelcome", false);
    check_data(expect(WEFT_CLOSED, WEFT_E_REJECTED), "go away");

    me.conn = connect_saying("welcome", false);
    weft_event answer = expect(WEFT_CONNECTED, WEFT_OK);
    assert_int_equal(answer.length, sizeof(remote));
    memcpy(&remote, answer.data, sizeof(remote));
    assert_string_equal(conn_info(me.conn).transport, "tcp");
    assert_contains(conn_info(me.conn).why, "shm was passed over");
}

static void post_long(uint32_t type, uint32_t flags, weft_remote to, char filler)
{
    static char head[LONG_HEAD], tail[] = "tail";
    memset(head, filler, sizeof(head));
    const weft_buffer parts[] = { { head, sizeof(head) }, { tail, 4 } };
    POST(me.conn, .type = type, .flags = flags, .buffers = parts, .count = 2, .remote = to);
    expect((int)type, WEFT_OK);
}

static void dialler_sends(void)
{
    say("ping");
    weft_event pong = receive();
    check_data(pong, "pong");
    assert_int_equal(pong.flags, WEFT_IMMEDIATE);
    assert_int_equal(pong.immediate, IMMEDIATE);
    post_long(WEFT_SEND, WEFT_DELIVERED, (weft_remote){ 0 }, 's');
}

static uint64_t apply_atomic(uint32_t type, uint64_t operand, uint64_t compare)
{
    uint64_t old = 0;
    POST(me.conn, .type = type, BUFFER(&old, sizeof(old)), .remote = remote, .operand = operand,
         .compare = compare);
    expect((int)type, WEFT_OK);
    return old;
}

static void dialler_accesses(void)
{
    char text[8];
    assert_ok(weft_read(me.conn, text, sizeof(text), remote, 0, 0));
    check_data(expect(WEFT_READ, WEFT_OK), "original");
    post_long(WEFT_WRITE, 0, remote, 'w');
    POST(me.conn, .type = WEFT_FLUSH, .remote = remote);
    expect(WEFT_FLUSH, WEFT_OK);
    POST(me.conn, .type = WEFT_WRITE, .flags = WEFT_SILENT | WEFT_IMMEDIATE, .remote = remote,
         .immediate = IMMEDIATE, BUFFER((char[]){ "www" }, 3));
    hear("written");

    POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = remote, .operand = 40);
    expect(WEFT_ATOMIC_WRITE, WEFT_OK);
    assert_int_equal(apply_atomic(WEFT_FETCH_ADD, 2, 0), 40);
    assert_int_equal(apply_atomic(WEFT_COMPARE_SWAP, 99, 42), 42);
    POST(me.conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = remote);
    expect(WEFT_FLUSH, WEFT_OK);
    say("swapped");
    hear("agreed");
}

static void dialler_oversteps(void)
{
    weft_conn *conn = connect_saying("careless", false);
    expect(WEFT_CONNECTED, WEFT_OK);
    assert_ok(weft_read(conn, scratch(REGION_SIZE + 1), REGION_SIZE + 1, remote, 0, 0));
    expect(WEFT_READ, WEFT_E_RANGE);
    expect(WEFT_CLOSED, WEFT_E_RANGE);
}

static void dialler_gives_up(void)
{
    weft_conn *conn = connect_saying("impatient", false);
    hear("pondering");
    assert_ok(weft_disconnect(conn));
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
    say("gave up");
}

static void dialler_uses_version_2(void)
{
    static char huge[HUGE_SIZE];
    hear("go on");
    memset(huge, 'h', sizeof(huge));
    assert_ok(weft_send(me.conn, huge, sizeof(huge), 0, WEFT_DELIVERED | WEFT_SOLICITED));
    expect(WEFT_SEND, WEFT_OK);
    assert_ok(weft_read(me.conn, huge, REGION_SIZE + 1, remote, 0, WEFT_MAY_FAIL));
    expect(WEFT_READ, WEFT_E_RANGE);
    assert_ok(weft_write(me.conn, "again", 5, remote, 0, WEFT_MAY_FAIL));
    expect(WEFT_WRITE, WEFT_OK);
    POST(me.conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = remote, .operand = 4096);
    expect(WEFT_FLUSH, WEFT_OK);

    weft_conn *conn = connect_saying("brief", false);
    expect(WEFT_CONNECTED, WEFT_OK);
    assert_ok(weft_send(conn, "last words", 10, 0, 0));
    expect(WEFT_SEND, WEFT_OK);
    assert_ok(weft_conn_close(conn));
}

static void dialler_leaves(void)
{
    hear("retired");
    connect_saying("late", false); /* dials a new link, since this one is retired */
    expect(WEFT_CLOSED, WEFT_E_REFUSED);
    assert_ok(weft_disconnect(me.conn));
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).conn, me.conn);
}

static void play_dialler(struct peer *parent, void *unused)
{
    (void)unused;
    me.is_client = true;
    me.peer = parent;
    side_open(&(weft_options){ sizeof(weft_options), .transports = "shm,tcp" });
    side_listen(NULL);
    me.peer = NULL;
    dialler_connects();
    dialler_sends();
    dialler_accesses();
    dialler_oversteps();
    dialler_gives_up();
    if (wire_version >= 2)
        dialler_uses_version_2();
    dialler_leaves();
    side_finish();
}

/* ---- The listener ---- */

static weft_request *request_saying(const char *text)
{
    weft_event event = expect(WEFT_REQUEST, WEFT_OK);
    check_data(event, text);
    return event.request;
}

static weft_conn *accept_with(weft_request *request, const void *data, size_t length)
{
    weft_conn *conn = new_conn(OPTIONS(conn, .domain = DOMAIN, .close_timeout_us = PATIENCE_US));
    assert_ok(weft_accept(request, conn, data, length));
    expect(WEFT_CONNECTED, WEFT_OK);
    return conn;
}

static void listener_answers(void)
{
    assert_ok(weft_reject(request_saying("unwelcome"), "go away", 7));
    me.conn = accept_with(request_saying("welcome"), &remote, sizeof(remote));
}

static void listener_receives(void)
{
    hear("ping");
    POST(me.conn, .type = WEFT_SEND, .flags = WEFT_SILENT | WEFT_IMMEDIATE, .immediate = IMMEDIATE,
         BUFFER((char[]){ "pong" }, 4));
    weft_event message = receive();
    assert_int_equal(message.length, LONG_SIZE);
    check_long(message.data, 's');
}

static void listener_is_accessed(void)
{
    weft_event written = receive();
    assert_int_equal(written.flags, WEFT_IMMEDIATE | WEFT_WRITTEN);
    assert_int_equal(written.immediate, IMMEDIATE);
    assert_int_equal(written.length, 3);
    check_long(memory, 'w');
    say("written");
    hear("swapped");
    assert_int_equal(peek_word(memory), 99);
    say("agreed");
}

static void listener_guards(void)
{
    weft_conn *conn = accept_with(request_saying("careless"), NULL, 0);
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_RANGE).conn, conn);
}

static void listener_is_too_slow(void)
{
    weft_request *request = request_saying("impatient");
    say("pondering");
    hear("gave up");
    accept_with(request, NULL, 0);
    expect(WEFT_CLOSED, WEFT_E_ABORTED);
}

static void listener_uses_version_2(void)
{
    say("go on");
    weft_event huge = receive();
    assert_int_equal(huge.flags, WEFT_SOLICITED);
    assert_int_equal(huge.length, HUGE_SIZE);
    assert_filled(huge.data, HUGE_SIZE, 'h');

    weft_request *request = request_saying("brief");
    assert_memory_equal(memory, "again", 5);
    char words[16];
    weft_conn *conn = new_conn(OPTIONS(conn, .withheld_rights = WEFT_ALLOW_WRITE));
    assert_ok(weft_recv(conn, words, sizeof(words), 0));
    assert_ok(weft_accept(request, conn, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    check_data(expect(WEFT_RECV, WEFT_OK), "last words");
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).conn, conn);
}

static void listener_retires(void)
{
    assert_ok(weft_listener_close(me.listener));
    say("retired");
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).conn, me.conn);
}

static void expose_file(void)
{
    int fd = storage_file(REGION_SIZE);
    memory = map_shared(fd, REGION_SIZE);
    close(fd);
    strcpy((char *)memory, "original"); /* NOLINT: it fits */

    weft_region *region;
    weft_region_info info = { .size = sizeof(info) };
    assert_ok(weft_region_register(me.context, memory, REGION_SIZE, ALLOW_ALL | WEFT_ALLOW_DURABLE,
                                   OPTIONS(region, .domain = DOMAIN), &region));
    assert_ok(weft_region_query(region, &info));
    remote = info.remote;
}

static void play_listener(struct peer *parent, void *unused)
{
    (void)unused;
    me.peer = parent;
    side_open(&(weft_options){ sizeof(weft_options), .transports = "tcp" });
    expose_file();
    side_listen(LOOPBACK ":0");
    me.peer = NULL;
    listener_answers();
    listener_receives();
    listener_is_accessed();
    listener_guards();
    listener_is_too_slow();
    if (wire_version >= 2)
        listener_uses_version_2();
    listener_retires();
    side_finish();
}

/* ---- The other end ---- */

static struct peer *start(void (*part)(struct peer *parent, void *unused), int version)
{
    wire_version = version;
    unsetenv("WEFT_TRANSPORT");
    return peer_start(part, NULL);
}

int scene_start_listener(struct peer **child, int version)
{
    char address[WEFT_ADDRESS_SIZE];
    *child = start(play_listener, version);
    peer_receive(*child, address, sizeof(address));
    struct sockaddr_in name = {
        .sin_family = AF_INET,
        .sin_addr.s_addr = inet_addr(LOOPBACK),
        .sin_port = htons((uint16_t)strtoul(strchr(address, ':') + 1, NULL, 10)),
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_return_code(connect(fd, (struct sockaddr *)&name, sizeof(name)), errno);
    return fd;
}

int scene_start_dialler(struct peer **child, int version)
{
    char address[WEFT_ADDRESS_SIZE] = "";
    *child = start(play_dialler, version);
    int port = bind_own_port(address);
    assert_return_code(listen(port, 1), errno);
    peer_send(*child, address, sizeof(address));
    assert_true(is_readable_within(port, PATIENCE_US));
    int fd = accept(port, NULL, NULL);
    assert_return_code(fd, errno);
    close(port); /* the connection keeps the port from other programs */
    return fd;
}

void write_all(int fd, const void *data, size_t length)
{
    assert_int_equal(send(fd, data, length, MSG_NOSIGNAL), length);
}
