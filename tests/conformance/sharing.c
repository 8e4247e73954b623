/* SPDX-License-Identifier: BSD-3-Clause */
/* One region in several contexts: weft_region_share(). */
#include "fixture.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>

enum { LENGTH = 64 * KIB };

static weft_context *another_context(void)
{
    weft_context *context;
    assert_ok(weft_open(NULL, &context, NULL));
    return context;
}

static weft_region *share_with(weft_region *region, weft_context *context)
{
    weft_region *shared;
    assert_ok(weft_region_share(region, context, &shared));
    return shared;
}

static void write_pattern(weft_remote to, uint64_t seed)
{
    assert_ok(weft_write(me.conn, scratch_pattern(LENGTH, seed), LENGTH, to, 0, 0));
    expect(WEFT_WRITE, WEFT_OK);
}

/* Makes `me` a new context on the server, and connects to it. Returns the side as it was. */
static struct side move_to_a_new_context(void)
{
    struct side before = me;
    if (!me.is_client)
        assert_ok(weft_open(NULL, &me.context, &me.queue));
    side_listen(any_port());
    me.conn = establish(NULL);
    return before;
}

static void move_back(const struct side *before)
{
    if (me.is_client)
        assert_ok(weft_conn_close(me.conn));
    meet("left");
    if (!me.is_client)
        assert_ok(weft_close(me.context));
    me = *before;
}

static void one_remote_is_valid_in_each_context_until_closed_there(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    struct side first = move_to_a_new_context();
    if (!me.is_client)
        share_with(area.region, me.context);
    meet("shared again");
    if (me.is_client) {
        uint8_t *back = scratch(LENGTH);
        warm_up(me.conn, area.remote);
        write_pattern(area.remote, 1);
        assert_ok(weft_read(first.conn, back, LENGTH, area.remote, 0, 0));
        expect(WEFT_READ, WEFT_OK);
        assert_pattern(back, LENGTH, 1);
        tell("read");
        await("first closed");
        assert_ok(weft_write(first.conn, "too late", 8, area.remote, 0, 0));
        expect(WEFT_WRITE, WEFT_E_NO_REGION);
        expect(WEFT_CLOSED, WEFT_E_NO_REGION);
        warm_up(me.conn, area.remote);
        tell("refused");
        await("checked");
        write_pattern(area.remote, 2);
        tell("written");
    } else {
        await("read");
        assert_ok(weft_region_close(area.region));
        tell("first closed");
        await("refused");
        expect_on(first.queue, WEFT_CLOSED, WEFT_E_NO_REGION);
        synchronise();
        assert_pattern(area.data, LENGTH, 1);
        tell("checked");
        await("written");
        assert_pattern(area.data, LENGTH, 2);
    }
    move_back(&first);
}

static void a_share_is_the_same_region_to_look_at(void)
{
    weft_context *other = another_context();
    struct area area = area_new(LENGTH, WEFT_ALLOW_READ, OPTIONS(region, .domain = 7));
    weft_region_info original = region_info(area.region);
    weft_region_info shared = region_info(share_with(area.region, other));
    assert_memory_equal(&shared, &original, sizeof(shared));
    assert_ok(weft_close(other));
}

static void allocated_memory_lives_until_its_last_share_is_closed(void)
{
    weft_context *first = another_context();
    weft_context *second = another_context();
    weft_region *region;
    assert_ok(weft_region_allocate(first, LENGTH, ALLOW_ALL, NULL, &region));
    uint8_t *data = region_info(region).data;
    pattern_fill(data, LENGTH, 1);
    weft_region *last = share_with(share_with(region, second), me.context);
    assert_ok(weft_close(first));
    assert_ok(weft_close(second));
    assert_pattern(data, LENGTH, 1);
    assert_int_equal(count_mappings("memfd:weft-region"), 1);
    assert_ok(weft_region_close(last));
    assert_int_equal(count_mappings("memfd:weft-region"), 0);
}

static void a_share_stays_durable_after_the_original_is_closed(void)
{
    weft_region *region = NULL;
    int fd = storage_file(LENGTH);
    uint8_t *data = map_shared(fd, LENGTH);
    close(fd);
    if (!me.is_client) {
        weft_context *origin = another_context();
        assert_ok(weft_region_register(origin, data, LENGTH, ALLOW_ALL | WEFT_ALLOW_DURABLE, NULL,
                                       &region));
        region = share_with(region, me.context);
        assert_ok(weft_close(origin));
    }
    struct area area = publish(region);
    if (me.is_client) {
        write_pattern(area.remote, 1);
        POST(me.conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = area.remote);
        expect(WEFT_FLUSH, WEFT_OK);
    }
    meet("flushed");
    if (!me.is_client) {
        assert_int_equal(dirty_bytes(data), 0);
        assert_pattern(data, LENGTH, 1);
    }
}

/* ---- A close in the middle of a direct access ---- */

static uint8_t *trap;

/* The client has done its atomic, and is about to store the old value. */
static void on_trap(int number)
{
    (void)number;
    peer_tell(me.peer, "under way");
    peer_await(me.peer, "shared again");
    mprotect(trap, 1, PROT_READ | PROT_WRITE);
}

static void an_atomic_that_a_close_overtakes_is_not_repeated(void)
{
    if (!expects_direct_access())
        skip_because("it needs direct access");
    struct area area = share(LENGTH, ALLOW_ALL);
    if (me.is_client) {
        trap = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_trap }, NULL);
        POST(me.conn, .type = WEFT_FETCH_ADD, .operand = 1, BUFFER(trap, 8), .remote = area.remote);
        expect(WEFT_FETCH_ADD, WEFT_E_NO_REGION);
        expect(WEFT_CLOSED, WEFT_E_NO_REGION);
        return;
    }
    weft_context *other = another_context();
    weft_region *kept = share_with(area.region, other);
    await("under way");
    assert_ok(weft_region_close(area.region));
    share_with(kept, me.context);
    tell("shared again");
    expect(WEFT_CLOSED, WEFT_E_NO_REGION);
    assert_int_equal(peek_word(area.data), 1);
    assert_ok(weft_close(other));
}

/* ---- Threads ---- */

struct crossing {
    weft_context *from, *to;
};

static void *share_many(void *argument)
{
    const struct crossing *crossing = argument;
    weft_region *region;
    assert_ok(weft_region_allocate(crossing->from, LENGTH, ALLOW_ALL, NULL, &region));
    for (int i = 0; i < 20000; i++)
        assert_ok(weft_region_close(share_with(region, crossing->to)));
    return NULL;
}

static void threads_can_share_in_opposite_directions(void)
{
    weft_context *other = another_context();
    pthread_t thread;
    struct crossing there = { me.context, other };
    assert_int_equal(pthread_create(&thread, NULL, share_many, &there), 0);
    share_many(&(struct crossing){ other, me.context });
    pthread_join(thread, NULL);
    assert_ok(weft_close(other));
}

/* ---- Bad input ---- */

static _Thread_local bool repeats_keys;

/* Takes the place of libc's, since a clash of random keys is too rare to wait for. */
__attribute__((visibility("default"))) ssize_t getrandom(void *buffer, size_t length,
                                                         unsigned flags)
{
    if (!repeats_keys)
        return syscall(SYS_getrandom, buffer, length, flags);
    memset(buffer, 7, length);
    return (ssize_t)length;
}

static void a_key_clash_is_refused(void)
{
    weft_context *other = another_context();
    weft_region *ours;
    weft_region *theirs;
    weft_region *shared;
    repeats_keys = true;
    assert_ok(weft_region_allocate(me.context, LENGTH, ALLOW_ALL, NULL, &ours));
    assert_ok(weft_region_allocate(other, LENGTH, ALLOW_ALL, NULL, &theirs));
    repeats_keys = false;
    assert_error(weft_region_share(ours, other, &shared), WEFT_E_LIMIT, "same key");
    assert_ok(weft_region_close(theirs));
    share_with(ours, other);
    assert_ok(weft_close(other));
}

static void bad_arguments_are_refused(void)
{
    weft_context *other = another_context();
    weft_region *region;
    weft_region *shared;
    assert_ok(weft_region_allocate(me.context, LENGTH, ALLOW_ALL, NULL, &region));
    assert_status(weft_region_share(NULL, other, &shared), WEFT_E_NULL);
    assert_status(weft_region_share(region, NULL, &shared), WEFT_E_NULL);
    assert_status(weft_region_share(region, other, NULL), WEFT_E_NULL);
    assert_error(weft_region_share(region, me.context, &shared), WEFT_E_STATE, "already");
    if (on_adapter()) {
        assert_error(weft_region_share(region, other, &shared), WEFT_E_UNSUPPORTED, "links only");
    } else {
        share_with(region, other);
        assert_error(weft_region_share(region, other, &shared), WEFT_E_STATE, "already");
    }
    assert_ok(weft_close(other));
    assert_status(weft_region_share(region, other, &shared), WEFT_E_STALE);
    assert_ok(weft_region_close(region));
    assert_status(weft_region_share(region, me.context, &shared), WEFT_E_STALE);
    assert_int_equal(count_mappings("memfd:weft-region"), 0);
}

int main(void)
{
    const struct CMUnitTest anywhere[] = { SOLO_TEST(bad_arguments_are_refused) };
    struct CMUnitTest over_links[] = {
        REGION_TESTS(one_remote_is_valid_in_each_context_until_closed_there),
        SOLO_TEST(a_share_is_the_same_region_to_look_at),
        SOLO_TEST(allocated_memory_lives_until_its_last_share_is_closed),
        CONNECTED_TEST(a_share_stays_durable_after_the_original_is_closed),
        ALLOCATED_TEST(an_atomic_that_a_close_overtakes_is_not_repeated),
        SOLO_TEST(threads_can_share_in_opposite_directions),
        SOLO_TEST(a_key_clash_is_refused),
    };
    int failed = cmocka_run_group_tests(anywhere, NULL, NULL);
    return failed + run_link_tests(over_links, "an adapter chooses its own keys");
}
