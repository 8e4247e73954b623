/* SPDX-License-Identifier: BSD-3-Clause */
/* Clients that are silent, speak another protocol, or send noise harm only themselves. */
#include "raw.h"
#include "siege.h"

#include <sys/socket.h>

enum { VISITS = UNDER_SANITIZER ? 200 : 1000 };

/* More come than the listener has room for. The last few it has to give up on by itself. */
static void silent_clients_are_displaced_and_then_expire(void)
{
    siege_begin((struct budget){ 64 * MIB, SECOND });
    const size_t room = stated_limit("handshakes");
    const size_t count = 2 * room;
    int *fds = (int *)scratch(count * sizeof(*fds));
    for (size_t i = 0; me.is_client && i < count; i++) {
        fds[i] = tcp_dial(port_in(me.address));
        if (i % 2)
            tcp_send(fds[i], "WEF", 3);
        if (i >= room)
            raw_await_hang_up(fds[i - room]);
    }
    meet("full");
    exchange_messages(me.conn);
    siege_admit_newcomer();
    for (size_t i = count - room; me.is_client && i < count; i++)
        raw_await_hang_up(fds[i]);
    siege_end();
}

static void clients_of_other_protocols_are_hung_up_on(void)
{
    static const char *const openings[] = {
        "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "SSH-2.0-test\r\n",
        "\x16\x03\x01\x02", /* TLS */
        "\n",
    };
    siege_begin((struct budget){ 16 * MIB, SECOND });
    for (size_t i = 0; me.is_client && i < VISITS; i++) {
        const char *opening = openings[i % COUNT_OF(openings)];
        int fd = tcp_dial(port_in(me.address));
        tcp_send(fd, opening, strlen(opening));
        /* At once, and not at the handshake's timeout. */
        assert_true(
            is_readable_within(fd, (int64_t)stated_limit("handshake timeout") * SECOND / 2));
        raw_await_hang_up(fd);
    }
    siege_end();
}

/* As port scanners and health checks do, with a FIN or with a reset. */
static void clients_that_leave_at_once_go_unnoticed(void)
{
    siege_begin((struct budget){ 64 * MIB, SECOND });
    for (int i = 0; me.is_client && i < VISITS; i++) {
        int fd = tcp_dial(port_in(me.address));
        struct linger reset = { .l_onoff = i % 2 };
        assert_return_code(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)), errno);
        close(fd);
    }
    if (me.is_client) { /* the listener has seen to all before this one */
        int fd = raw_link();
        shutdown(fd, SHUT_WR);
        raw_await_hang_up(fd);
    }
    siege_end();
}

/* Half the time its first bytes are a frame of a known type, which passes the first check. */
static void send_noise(int fd, uint64_t *chance, uint32_t channel)
{
    static uint8_t noise[64 * KIB];
    size_t length = 1 + random_below(chance, sizeof(noise) >> random_below(chance, 12));
    random_fill(chance, noise, length);
    if (random_below(chance, 2)) {
        struct raw_frame frame = { .type = (uint8_t)random_below(chance, RAW_USE + 1),
                                   .flags = (uint8_t)random_below(chance, 64),
                                   .channel = channel,
                                   .length = (uint32_t)random_below(chance, 64) };
        tcp_send(fd, &frame, sizeof(frame));
    }
    tcp_send(fd, noise, length);
    shutdown(fd, SHUT_WR);
    raw_await_hang_up(fd);
}

enum stage { AT_ONCE, AFTER_THE_HELLO, ON_A_LINK, ON_A_CONNECTION, STAGES };

static void send_noise_at(enum stage stage, uint64_t *chance)
{
    int fd = stage < ON_A_LINK ? tcp_dial(port_in(me.address)) : raw_link();
    if (stage == AFTER_THE_HELLO)
        raw_send_hello(fd, 256 * KIB);
    send_noise(fd, chance, stage == ON_A_CONNECTION ? raw_connect(fd) : 0);
}

static void random_bytes_at_any_stage_end_only_their_link(void)
{
    siege_begin((struct budget){ 16 * MIB, 2 * SECOND });
    if (me.is_client) {
        uint64_t chance = test_seed();
        for (size_t i = 0; i < VISITS; i++)
            send_noise_at(i % STAGES, &chance);
        tell("done");
    } else {
        assert_in_range(siege_serve(), VISITS / STAGES, VISITS);
    }
    siege_end();
}

/* ---- A peer that overwrites its own mapping of the rings, whatever their layout ---- */

struct span {
    uint64_t *words;
    size_t count;
};

/* A mapping of rings other than `known`. */
static struct span find_rings(struct span known)
{
    struct span found = { 0 };
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    for (char line[1024]; fgets(line, sizeof(line), maps);) {
        void *start;
        void *end;
        if (strstr(line, "weft-rings") && sscanf(line, "%p-%p", &start, &end) == 2 &&
            start != known.words)
            found = (struct span){ start, (size_t)((uint64_t *)end - (uint64_t *)start) };
    }
    fclose(maps);
    assert_non_null(found.words);
    return found;
}

enum manner { EVERYTHING, ALL_ONES, BITS_IN_USE, WORDS_IN_USE, MANNERS };

__attribute__((no_sanitize("thread"))) static void scribble(struct span rings, enum manner manner,
                                                            uint64_t *chance)
{
    for (volatile uint64_t *word = rings.words; word < rings.words + rings.count; word++) {
        if (manner == EVERYTHING)
            *word = random_below(chance, SIZE_MAX);
        else if (manner == ALL_ONES)
            *word = UINT64_MAX;
        else if (*word && random_below(chance, 30) == 0)
            *word ^= manner == BITS_IN_USE ? UINT64_C(1) << random_below(chance, 64) : *chance;
    }
}

static void post_one_of_each(weft_conn *conn, weft_remote remote, uint64_t *chance)
{
    static uint8_t bytes[200];
    for (uint32_t type = WEFT_SEND; type <= WEFT_FLUSH; type++) {
        bool sized = type <= WEFT_READ;
        bool fetches = type == WEFT_FETCH_ADD || type == WEFT_COMPARE_SWAP;
        weft_buffer buffer = { bytes, sized ? random_below(chance, sizeof(bytes)) : 8 };
        int result = TRY_POST(conn, .type = type, .buffers = &buffer, .count = sized || fetches,
                              .remote = remote);
        assert_true(result == 1 || result == WEFT_E_CLOSED);
    }
}

/* The server is stopped for the first pass, so that it finds frames spoilt; the second races it. */
static void visit_and_scribble(struct span known, weft_remote remote, enum manner manner,
                               uint64_t *chance)
{
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    assert_ok(weft_open(NULL, &context, &queue));
    assert_ok(weft_dial(queue, me.address, &conn));
    expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    assert_ok(weft_lock(context)); /* or its own library might unmap the rings meanwhile */
    struct span rings = find_rings(known);
    peer_stop(me.peer);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < 4; i++)
            post_one_of_each(conn, remote, chance);
        scribble(rings, manner, chance);
        peer_resume(me.peer);
    }
    assert_ok(weft_unlock(context));
    assert_true(weft_poll(queue, NULL, 0) == 0);
    assert_ok(weft_conn_close(conn));
    assert_ok(weft_close(context));
}

static void a_peer_that_scribbles_over_its_rings_harms_only_itself(void)
{
    enum { ROUNDS = VISITS / 4, MARGIN = 64 * KIB, OPEN = 256 };
    siege_begin((struct budget){ 16 * MIB, 2 * SECOND });
    uint8_t *memory = scratch(MARGIN + OPEN + MARGIN);
    weft_region *region;
    assert_ok(weft_region_register(me.context, memory + MARGIN, OPEN, ALLOW_ALL, NULL, &region));
    weft_remote remote = publish(region).remote;
    if (me.is_client) {
        struct span known = find_rings((struct span){ 0 });
        uint64_t chance = test_seed();
        for (size_t i = 0; i < ROUNDS; i++)
            visit_and_scribble(known, remote, i % MANNERS, &chance);
        tell("done");
    } else {
        assert_in_range(siege_serve(), ROUNDS, 2 * ROUNDS);
        assert_filled(memory, MARGIN, 0);
        assert_filled(memory + MARGIN + OPEN, MARGIN, 0);
    }
    siege_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(clients_of_other_protocols_are_hung_up_on),
        ISOLATED_TEST(clients_that_leave_at_once_go_unnoticed),
        ISOLATED_TEST(random_bytes_at_any_stage_end_only_their_link),
    };
    /* Silent clients never choose a transport, and take 10 s to expire, so they come only once. */
    const struct CMUnitTest of_shm[] = {
        ISOLATED_TEST(silent_clients_are_displaced_and_then_expire),
        ISOLATED_TEST(a_peer_that_scribbles_over_its_rings_harms_only_itself),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (transport_is("shm"))
        failures += cmocka_run_group_tests(of_shm, NULL, NULL);
    return failures;
}
