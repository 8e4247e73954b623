/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A client and a server use the whole API, while one of them runs out of memory or descriptors: at
 * the first allocation, then at the second, and so on. What fails must say so, and must work once
 * the shortage is over. No descriptor, mapping or thread may be left afterwards, and under ASan no
 * block of the heap.
 */
#include "fixture.h"
#include "shortage.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/resource.h>

#define LENGTH (100 * KIB)
#define REFUSE_ME "refuse me"

enum {
    NONE_FREE = 3, /* a limit on descriptors that the standard streams use up */
    PLENTY = 1024,
    MOST_DESCRIPTORS = 16, /* that either side needs */
    LEND_SIZE = 256,
};

/* Makes a call that must work, if need be at a second try. */
#define INSIST(call)                                                                               \
    do {                                                                                           \
        if (ran_short(call, #call, HERE))                                                          \
            assert_false(ran_short(call, #call, HERE));                                            \
    } while (0)

static struct trial {
    int status; /* WEFT_E_NO_MEMORY or WEFT_E_NO_FILES */
    bool client_suffers;
    _Atomic pid_t sufferer;
    long allowance;
    struct shortage shortage;
    atomic_bool noticed;
} * trial;

/* The server's private data. */
struct catalogue {
    weft_remote registered, allocated, file;
};

static struct catalogue catalogue;
static uint8_t *file_data;
static uint8_t source[LENGTH], sink[LENGTH];

/* ---- Shortages ---- */

static void begin_shortage(void)
{
    if (me.is_client != trial->client_suffers)
        return;
    trial->sufferer = getpid();
    if (trial->status == WEFT_E_NO_MEMORY) {
        shortage_impose(&trial->shortage);
        return;
    }
    int limit = NONE_FREE;
    for (long unused = 0; unused < trial->allowance; limit++)
        unused += fcntl(limit, F_GETFD) < 0;
    limit_descriptors((size_t)limit);
}

/* Either side can call it. */
static void end_shortage(void)
{
    struct rlimit limit;
    trial->shortage.lasting = false;
    assert_return_code(getrlimit(RLIMIT_NOFILE, &limit), errno);
    limit.rlim_cur = PLENTY;
    assert_return_code(prlimit(trial->sufferer, RLIMIT_NOFILE, &limit, NULL), errno);
}

static void notice_shortage(void)
{
    assert_true(trial->status == WEFT_E_NO_FILES || trial->shortage.struck);
    trial->noticed = true;
    end_shortage();
}

static const char *cause(void)
{
    return trial->status == WEFT_E_NO_FILES ? "ulimit -n" : "memory";
}

static bool ran_short(int result, const char *call, const char *file, int line)
{
    if (result >= 0 || result == WEFT_E_CLOSED) /* of which an event tells */
        return false;
    check_status(result, trial->status, call, file, line);
    check_contains(weft_last_error(), cause(), file, line);
    notice_shortage();
    return true;
}

/* ---- The server ---- */

static void answer(const weft_event *event, weft_pool *pool)
{
    weft_conn *conn;
    weft_conn_info info = { .size = sizeof(info) };
    assert_ok(weft_request_query(event->request, &info));
    if (event->length == sizeof(REFUSE_ME)) {
        INSIST(weft_reject(event->request, "no", 3));
        return;
    }
    INSIST(weft_conn_open(me.queue, OPTIONS(conn, .pool = pool), &conn));
    INSIST(weft_accept(event->request, conn, &catalogue, sizeof(catalogue)));
}

static void echo(const weft_event *event, weft_pool *pool)
{
    if (event->status == WEFT_OK)
        INSIST(weft_send(event->conn, event->data, event->length, 0, WEFT_COPY | WEFT_SILENT));
    assert_ok(weft_pool_release(pool, event->data));
}

static void take_events(weft_pool *pool)
{
    for (weft_event event; weft_poll(me.queue, &event, 1) == 1;) {
        if (event.type == WEFT_REQUEST)
            answer(&event, pool);
        else if (event.type == WEFT_RECV)
            echo(&event, pool);
        else if (event.type == WEFT_CLOSED)
            assert_ok(weft_conn_close(event.conn));
    }
}

static void open_regions(void)
{
    weft_region *region;
    INSIST(weft_region_register(me.context, sink, LENGTH, ALLOW_ALL, NULL, &region));
    catalogue.registered = area_of(region).remote;
    INSIST(weft_region_allocate(me.context, LENGTH, ALLOW_ALL, NULL, &region));
    catalogue.allocated = area_of(region).remote;
    INSIST(weft_region_register(me.context, file_data, LENGTH, ALLOW_ALL | WEFT_ALLOW_DURABLE, NULL,
                                &region));
    catalogue.file = area_of(region).remote;
}

static void serve(void)
{
    weft_pool *pool;
    int fd;
    /* With one buffer, messages have to wait. */
    INSIST(
        weft_pool_open(me.context, OPTIONS(pool, .lend_size = LEND_SIZE, .lend_count = 1), &pool));
    open_regions();
    INSIST(weft_listen(me.queue, any_port(), NULL, &me.listener));
    INSIST(fd = weft_queue_fd(me.queue));
    uint32_t port = listener_info(me.listener).port;
    peer_send(me.peer, &port, sizeof(port));
    while (!peer_has_spoken(me.peer)) {
        assert_ok(weft_queue_arm(me.queue));
        is_readable_within(fd, MILLISECOND);
        take_events(pool);
    }
}

/* ---- The client. Each step returns false if its connection ran short. ---- */

/* The side that ran short says so. A listener may have no means to, and just hang up. */
static void check_failure(const weft_event *event)
{
    weft_conn_info info = conn_info(me.conn);
    bool passed_over = event->status == WEFT_E_NO_TRANSPORT;
    bool hung_up = event->status == WEFT_E_PEER_DIED || event->status == WEFT_E_REFUSED;
    if (event->status == WEFT_E_CANCELLED || (!trial->client_suffers && (hung_up || passed_over)))
        return;
    if (event->status == WEFT_E_RESOLVE && trial->shortage.struck)
        return; /* glibc's resolver does not always own up */
    if (!passed_over)
        check_event(*event, event->type, trial->status, HERE);
    if (event->type == WEFT_CLOSED)
        assert_contains(info.reason, cause());
}

/* A listener with no descriptor for a caller keeps it waiting. */
static weft_event await_event(void)
{
    weft_event event;
    int count = weft_wait(me.queue, &event, 1, 100 * MILLISECOND);
    if (count == 0 && trial->status == WEFT_E_NO_FILES)
        end_shortage();
    return count == 1 ? event : next_event(me.queue);
}

static bool comes(int type, int status, weft_event *event)
{
    *event = await_event();
    if (event->status == WEFT_OK || event->status == status) {
        check_event(*event, type, status, HERE);
        return true;
    }
    for (check_failure(event); event->type != WEFT_CLOSED; check_failure(event))
        *event = next_event(me.queue);
    notice_shortage();
    return false;
}

static bool succeeds(int type)
{
    return comes(type, WEFT_OK, &(weft_event){ 0 });
}

static void start_connecting(const weft_connect_options *options)
{
    if (me.conn)
        assert_ok(weft_conn_close(me.conn));
    INSIST(weft_conn_open(me.queue, NULL, &me.conn));
    INSIST(weft_connect(me.conn, me.address, options));
}

static bool get_connected(void)
{
    weft_event event;
    start_connecting(OPTIONS(connect, .probe = 1));
    if (!succeeds(WEFT_CLOSED))
        return false;
    start_connecting(OPTIONS(connect, .data = REFUSE_ME, .length = sizeof(REFUSE_ME)));
    if (!comes(WEFT_CLOSED, WEFT_E_REJECTED, &event))
        return false;
    assert_string_equal(event.data, "no");
    start_connecting(NULL);
    if (!comes(WEFT_CONNECTED, WEFT_OK, &event))
        return false;
    memcpy(&catalogue, event.data, sizeof(catalogue));
    return true;
}

static bool hear_echoes(void)
{
    enum { COUNT = 3 };
    weft_buffer halves[] = { { source, LEND_SIZE / 2 }, { source + LEND_SIZE / 2, LEND_SIZE / 2 } };
    for (int i = 0; i < COUNT; i++)
        INSIST(TRY_POST(me.conn, .type = WEFT_SEND, .flags = WEFT_SILENT | (i ? WEFT_COPY : 0),
                        .buffers = halves, .count = 2));
    for (int i = 0; i < COUNT; i++) {
        memset(sink, 0, LEND_SIZE);
        INSIST(weft_recv(me.conn, sink, LEND_SIZE, 0));
        if (!succeeds(WEFT_RECV))
            return false;
        assert_memory_equal(sink, source, LEND_SIZE);
    }
    return true;
}

static bool reach(weft_remote remote, uint32_t flush_flags)
{
    static uint64_t old;
    memset(sink, 0, LENGTH);
    INSIST(TRY_POST(me.conn, .type = WEFT_FETCH_ADD, .flags = WEFT_SILENT, .remote = remote,
                    BUFFER(&old, sizeof(old))));
    INSIST(weft_write(me.conn, source, LENGTH, remote, 0, WEFT_SILENT | WEFT_FENCE));
    INSIST(TRY_POST(me.conn, .type = WEFT_FLUSH, .flags = WEFT_SILENT | flush_flags,
                    .remote = remote));
    INSIST(weft_read(me.conn, sink, LENGTH, remote, 0, 0));
    if (!succeeds(WEFT_READ))
        return false;
    assert_memory_equal(sink, source, LENGTH);
    return true;
}

static bool converse(void)
{
    if (!get_connected() || !hear_echoes() || !reach(catalogue.registered, 0) ||
        !reach(catalogue.allocated, 0) || !reach(catalogue.file, WEFT_DURABLE))
        return false;
    assert_ok(weft_disconnect(me.conn));
    return succeeds(WEFT_CLOSED);
}

static void ignore_event(const weft_event *event, void *user)
{
    (void)event;
    (void)user;
}

static void use_the_other_objects(void)
{
    weft_queue *queue;
    weft_pool *pool;
    weft_conn *conn;
    INSIST(weft_queue_open(me.context, OPTIONS(queue, .handler = ignore_event), &queue));
    INSIST(weft_pool_open(me.context, NULL, &pool));
    INSIST(weft_pool_post(pool, &(weft_op){ .type = WEFT_RECV, BUFFER(sink, 1) }, 1));
    INSIST(weft_dial(queue, me.address, &conn));
    assert_ok(weft_conn_close(conn));
    assert_ok(weft_pool_close(pool));
    assert_ok(weft_queue_close(queue));
    if (trial->status == WEFT_E_NO_FILES) /* it loads libpmem2, which aborts without memory */
        fact_about(WEFT_FACT_TRANSPORT, transport());
}

static void be_served(void)
{
    uint32_t port;
    peer_receive(me.peer, &port, sizeof(port));
    snprintf(me.address, sizeof(me.address), "localhost:%u", port); /* a name, to be resolved */
    /* A link that ran short can fail a second conversation, which began before it had ended. */
    for (int failures = 0; !converse(); failures++)
        assert_in_range(failures, 0, 1);
    use_the_other_objects();
}

/* ---- Trials ---- */

static void play(void)
{
    INSIST(weft_open(NULL, &me.context, &me.queue));
    if (me.is_client)
        be_served();
    else
        serve();
    meet("served");
    side_close();
}

static void run_trial(struct peer *test, void *arg)
{
    (void)test;
    (void)arg;
    side_split(false);
    size_t descriptors = count_descriptors();
    begin_shortage();
    meet("short");
    play();
    shortage_impose(NULL);
    limit_descriptors(PLENTY);
    /* A lookup that was given up may still be reading its files. */
    WAIT_UNTIL(count_threads() == 1 || UNDER_TSAN);
    WAIT_UNTIL(count_descriptors() == descriptors);
    assert_int_equal(count_mappings("weft-r"), 0);
    if (!me.is_parent)
        peer_exit();
}

static void try_with(int status, bool client_suffers, long allowance, bool lasting)
{
    *trial = (struct trial){ .status = status,
                             .client_suffers = client_suffers,
                             .allowance = allowance,
                             .shortage = { .allowance = allowance, .lasting = lasting } };
    peer_finish(peer_start(run_trial, NULL));
}

/* glibc 2.36 crashes if memory runs out while its resolver first reads its configuration. */
static void prime_resolver(void)
{
    struct addrinfo *found;
    assert_int_equal(getaddrinfo("localhost", NULL, NULL, &found), 0);
    freeaddrinfo(found);
}

static void prepare(void)
{
    network_isolate(); /* a resolver that fails to read /etc/hosts would ask a name server */
    prime_resolver();
    int fd = storage_file(LENGTH);
    file_data = map_shared(fd, LENGTH);
    close(fd);
    trial = shared_new(sizeof(*trial));
    pattern_fill(source, LENGTH, 1);
}

static void fail_each_allocation(bool lasting)
{
    if (UNDER_TSAN)
        skip_because("TSan allows no stand-in for malloc()");
    prepare();
    for (int client_suffers = 0; client_suffers < 2; client_suffers++) {
        long count = 0;
        long noticed = 0;
        do {
            try_with(WEFT_E_NO_MEMORY, client_suffers, count++, lasting);
            noticed += trial->noticed;
        } while (trial->shortage.struck);
        printf("%s: %ld allocations failed in turn, %ld of them with an error\n",
               client_suffers ? "client" : "server", count - 1, noticed);
        assert_in_range(noticed, 30, count);
    }
}

static void each_allocation_can_fail(void)
{
    fail_each_allocation(false);
}

static void memory_can_run_out_at_each_allocation(void)
{
    fail_each_allocation(true);
}

static void descriptors_can_run_out_at_each_limit(void)
{
    prepare();
    for (int client_suffers = 0; client_suffers < 2; client_suffers++) {
        for (long allowance = 0; allowance <= MOST_DESCRIPTORS; allowance++) {
            try_with(WEFT_E_NO_FILES, client_suffers, allowance, false);
            assert_true(allowance > 0 || trial->noticed);
        }
        assert_false(trial->noticed);
    }
}

/* The port stays readable all the while, which is what makes servers spin. */
static void a_listener_without_descriptors_rests_and_then_goes_on(void)
{
    const int64_t span_us = SECOND / 2;
    expect_quiet(); /* the first sleep opens a descriptor */
    side_listen(any_port());
    weft_conn *late = new_conn(NULL);
    if (!me.is_client)
        limit_descriptors(NONE_FREE);
    meet("short");
    if (me.is_client)
        assert_ok(weft_connect(late, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
    exchange_messages(me.conn);
    int64_t cpu = cpu_time_us();
    check_no_event(me.queue, span_us, HERE);
    assert_in_range(cpu_time_us() - cpu, 0, span_us / 20);
    meet("rested");
    limit_descriptors(PLENTY);
    if (!me.is_client)
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, late, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    exchange_messages(late);
}

/* Without memory for the frame that revokes one region, the link fails, and sends no CLOSE. */
static void no_write_lands_after_the_target_has_lost_its_link(void)
{
    static struct shortage shortage;
    if (UNDER_TSAN)
        skip_because("TSan allows no stand-in for malloc()");
    if (!expects_direct_access())
        skip_because("only direct access can outlive a link");
    struct area area = share(KIB, ALLOW_ALL), spare = share(KIB, ALLOW_ALL);
    if (me.is_client) {
        assert_ok(weft_lock(me.context)); /* so as to write before hearing of the failure */
        meet("deaf");
        await("failed");
        assert_ok(weft_write(me.conn, "x", 1, area.remote, 0, 0));
        assert_ok(weft_unlock(me.context));
        expect(WEFT_WRITE, WEFT_E_PEER_DIED);
        expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
        tell("ended");
        return;
    }
    meet("deaf");
    shortage_impose(&shortage);
    assert_ok(weft_region_close(spare.region));
    shortage_impose(NULL);
    expect(WEFT_CLOSED, WEFT_E_NO_MEMORY);
    tell("failed");
    await("ended");
    assert_filled(area.data, KIB, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(each_allocation_can_fail),
        ISOLATED_TEST(memory_can_run_out_at_each_allocation),
        ISOLATED_TEST(descriptors_can_run_out_at_each_limit),
        CONNECTED_TEST(a_listener_without_descriptors_rests_and_then_goes_on),
        PLANNED_TEST(no_write_lands_after_the_target_has_lost_its_link, "", .connected = true,
                     .allocated = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
