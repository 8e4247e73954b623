/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One survivor meets victim after victim at one address, and a timer kills each at a random moment.
 * What a side receives lands in memory that outlives it, so the test can check after each death
 * that whatever was acknowledged, to either side, is there.
 */
#include "fixture.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#define ADDRESS LOOPBACK ":7000" /* in the test's own network namespace */
#define LARGEST (512 * KIB)

enum {
    KILLS = UNDER_SANITIZER ? 100 : 500, /* of each side */
    OPERATIONS = 32,                     /* of each side in a round */
    DEPTH = 6,
    SHIFTS = 4096,
    TABLE_SIZE = 16 * KIB,
};

static const uint32_t types[] = { WEFT_SEND, WEFT_WRITE, WEFT_FETCH_ADD, WEFT_READ };

struct ledger {
    uint8_t slots[OPERATIONS][LARGEST]; /* one for each of the peer's operations */
    uint64_t counter;
    size_t acknowledged; /* of this side's own */
};

static struct shared {
    struct ledger of_victim, of_survivor;
    atomic_bool victim_is_dead;
} * shared;

/* The private data. The table is an allocated region, so shm reads it directly. */
struct card {
    weft_remote ledger, table;
};

static uint8_t *source;
static size_t rounds = KILLS;
static size_t round_number;

/* This process's part in a round. */
static struct {
    struct ledger *ledger;
    struct card own, peer;
    size_t posted;
    bool connected;
    uint64_t old_values[OPERATIONS];
    uint8_t table_copies[OPERATIONS][TABLE_SIZE];
} player;

/* ---- Operations, as both sides and the test can work them out ---- */

static uint32_t type_of(size_t operation)
{
    return types[operation % COUNT_OF(types)];
}

static size_t length_of(size_t operation)
{
    uint64_t random = scramble(scramble(test_seed()) + round_number * OPERATIONS + operation);
    return 8 + (random >> 8) % ((LARGEST - 8) >> random % 16);
}

/* It differs from round to round, so what an earlier one left in a slot does not pass. */
static uint8_t *payload_of(size_t operation)
{
    return source + (round_number + operation) % SHIFTS;
}

static int post(size_t id)
{
    weft_remote slot = at(player.peer.ledger, id * LARGEST);
    switch (type_of(id)) {
    case WEFT_SEND:
        return weft_send(me.conn, payload_of(id), length_of(id), id, WEFT_DELIVERED);
    case WEFT_WRITE:
        return weft_write(me.conn, payload_of(id), length_of(id), slot, id, 0);
    case WEFT_READ:
        memset(player.table_copies[id], 0, TABLE_SIZE);
        return weft_read(me.conn, player.table_copies[id], TABLE_SIZE, player.peer.table, id, 0);
    default:
        return TRY_POST(me.conn, .type = WEFT_FETCH_ADD, .id = id, .operand = 1,
                        .remote = at(player.peer.ledger, offsetof(struct ledger, counter)),
                        BUFFER(&player.old_values[id], sizeof(uint64_t)));
    }
}

static void post_more(void)
{
    while (player.posted < OPERATIONS && player.posted < player.ledger->acknowledged + DEPTH) {
        int result = post(player.posted++);
        assert_true(result >= 0 || result == WEFT_E_CLOSED);
    }
}

static void note_acknowledgement(size_t id)
{
    assert_int_equal(id, player.ledger->acknowledged);
    if (type_of(id) == WEFT_READ)
        assert_memory_equal(player.table_copies[id], source, TABLE_SIZE);
    if (type_of(id) == WEFT_FETCH_ADD)
        assert_int_equal(player.old_values[id], id / COUNT_OF(types));
    player.ledger->acknowledged++;
}

static void check_nothing_is_lost(const struct ledger *initiator, const struct ledger *target)
{
    for (size_t id = 0; id < initiator->acknowledged; id++) {
        if (type_of(id) == WEFT_FETCH_ADD)
            assert_true(target->counter > id / COUNT_OF(types));
        else if (type_of(id) != WEFT_READ &&
                 memcmp(target->slots[id], payload_of(id), length_of(id)) != 0)
            fail_at(HERE, "round %zu lost the acknowledged operation %zu", round_number, id);
    }
}

/* ---- Either side ---- */

static void open_player(struct ledger *ledger)
{
    weft_region *region;
    side_open(NULL);
    assert_ok(weft_region_register(me.context, ledger, sizeof(*ledger), ALLOW_ALL, NULL, &region));
    me.allocates = true;
    struct area table = area_new(TABLE_SIZE, WEFT_ALLOW_READ, NULL);
    memcpy(table.data, source, TABLE_SIZE);
    player.ledger = ledger;
    player.own = (struct card){ area_of(region).remote, table.remote };
    if (!me.is_client)
        assert_ok(weft_listen(me.queue, ADDRESS, NULL, &me.listener));
}

static void open_conn(void)
{
    assert_null(me.conn);
    me.conn = new_conn(NULL);
    player.posted = 0;
    player.connected = false;
    for (size_t id = 0; id < OPERATIONS; id++)
        if (type_of(id) == WEFT_SEND)
            assert_ok(weft_recv(me.conn, player.ledger->slots[id], LARGEST, id));
}

static void dial(void)
{
    open_conn();
    assert_ok(weft_connect(me.conn, ADDRESS,
                           OPTIONS(connect, .data = &player.own, .length = sizeof(player.own),
                                   .timeout_us = 2 * PATIENCE_US)));
}

static void take_end(const weft_event *event)
{
    bool never_answered = !player.connected && event->status == WEFT_E_REFUSED;
    check_event(*event, WEFT_CLOSED, never_answered ? WEFT_E_REFUSED : WEFT_E_PEER_DIED, HERE);
    assert_ok(weft_conn_close(me.conn));
    me.conn = NULL;
}

static void take(const weft_event *event)
{
    if (event->type == WEFT_REQUEST || (event->type == WEFT_CONNECTED && me.is_client)) {
        assert_int_equal(event->length, sizeof(player.peer));
        memcpy(&player.peer, event->data, sizeof(player.peer));
    }
    if (event->type == WEFT_REQUEST) {
        open_conn();
        assert_ok(weft_accept(event->request, me.conn, &player.own, sizeof(player.own)));
    } else if (event->type == WEFT_CONNECTED) {
        player.connected = true;
        post_more();
    } else if (event->type == WEFT_CLOSED) {
        take_end(event);
    } else if (event->status != WEFT_OK) {
        if (event->status != WEFT_E_CANCELLED)
            check_event(*event, event->type, WEFT_E_PEER_DIED, HERE);
    } else if (event->type != WEFT_RECV) {
        note_acknowledgement(event->id);
        post_more();
    }
}

/* ---- The victim ---- */

static void be_killed_in(size_t microseconds)
{
    timer_t timer;
    struct sigevent death = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    struct itimerspec when = { .it_value.tv_nsec = 1 + (long)microseconds * 1000 };
    assert_return_code(timer_create(CLOCK_MONOTONIC, &death, &timer), errno);
    assert_return_code(timer_settime(timer, 0, &when, NULL), errno);
}

/* The timer starts at a random event, so that deaths spread over a round however busy the host. */
static void play_victim(struct peer *test, void *is_client)
{
    uint64_t chance = scramble(test_seed()) + round_number;
    size_t last_event = random_below(&chance, 3) ? random_below(&chance, OPERATIONS) : 0;
    me.is_client = *(bool *)is_client;
    open_player(&shared->of_victim);
    peer_tell(test, "open");
    for (size_t events = 0;; events++) {
        if (events == last_event)
            be_killed_in(random_below(&chance, 1000));
        if (me.is_client && events == 0)
            dial();
        weft_event event = next_event(me.queue);
        assert_ok(event.status);
        take(&event);
    }
}

/* ---- The survivor ---- */

/* A client that dies in its handshake makes no event, so only its descriptors tell of its end. */
static bool round_is_over(size_t descriptors)
{
    bool link_is_gone = shared->victim_is_dead && count_descriptors() == descriptors;
    weft_event event;
    while (weft_wait(me.queue, &event, 1, me.conn ? PATIENCE_US : 100) == 1)
        take(&event);
    assert_null(me.conn);
    return link_is_gone;
}

static void play_survivor(struct peer *test, void *is_client)
{
    me.is_client = *(bool *)is_client;
    open_player(&shared->of_survivor);
    expect_quiet(); /* the first sleep opens a descriptor */
    size_t descriptors = count_descriptors();
    for (round_number = 0; round_number < rounds; round_number++) {
        synchronise();
        peer_meet(test, "idle");
        if (me.is_client)
            dial();
        WAIT_UNTIL(round_is_over(descriptors));
    }
    peer_meet(test, "idle");
    assert_int_equal(count_mappings("weft-rings"), 0);
    assert_int_equal(count_mappings("weft-region"), 1);
    side_finish();
}

/* ---- The test ---- */

static void clear_ledger(struct ledger *ledger)
{
    ledger->counter = 0;
    ledger->acknowledged = 0;
}

/* Returns how many operations were acknowledged. */
static size_t play_round(struct peer *survivor, bool victim_is_client)
{
    clear_ledger(&shared->of_victim);
    clear_ledger(&shared->of_survivor);
    shared->victim_is_dead = false;
    struct peer *victim = peer_start(play_victim, &victim_is_client);
    peer_await(victim, "open");
    peer_tell(survivor, "idle");
    peer_await_death(victim, SIGKILL);
    shared->victim_is_dead = true;
    peer_await(survivor, "idle");
    check_nothing_is_lost(&shared->of_victim, &shared->of_survivor);
    check_nothing_is_lost(&shared->of_survivor, &shared->of_victim);
    return shared->of_victim.acknowledged + shared->of_survivor.acknowledged;
}

static void kill_many(bool victim_is_client)
{
    static const char *const places[] = { "/dev/shm", "/run", "/var/tmp", "/tmp" };
    network_isolate();
    mounts_isolate();
    for (size_t i = 0; i < COUNT_OF(places); i++)
        mount_tmpfs(places[i], NULL);
    assert_return_code(chdir("/tmp"), errno);
    shared = shared_new(sizeof(*shared));
    source = pattern_new(LARGEST + SHIFTS, 1);

    struct peer *survivor = peer_start(play_survivor, &(bool){ !victim_is_client });
    size_t acknowledged = 0;
    size_t early_deaths = 0;
    peer_await(survivor, "idle");
    for (round_number = 0; round_number < rounds; round_number++) {
        size_t count = play_round(survivor, victim_is_client);
        acknowledged += count;
        early_deaths += count == 0;
    }
    peer_tell(survivor, "idle");
    printf("%zu kills, %zu of them before any acknowledgement; %zu acknowledged operations kept\n",
           rounds, early_deaths, acknowledged);
    assert_in_range(early_deaths, 1, rounds - 1);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        assert_int_equal(count_entries(places[i]), 0);
}

static void a_server_outlives_its_killed_clients(void)
{
    kill_many(true);
}

static void a_client_outlives_its_killed_servers(void)
{
    kill_many(false);
}

static void killed_servers_leave_nothing_in_the_shm_directory(void)
{
    setenv("WEFT_SHM_DIR", "/run", 1);
    rounds = KILLS / 4;
    kill_many(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_server_outlives_its_killed_clients),
        ISOLATED_TEST(a_client_outlives_its_killed_servers),
    };
    const struct CMUnitTest of_shm[] = {
        ISOLATED_TEST(killed_servers_leave_nothing_in_the_shm_directory),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (transport_is("shm"))
        failures += cmocka_run_group_tests(of_shm, NULL, NULL);
    return failures;
}
