/* SPDX-License-Identifier: BSD-3-Clause */
/* Remote memory: handles, rights, completion messages and the fence. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

#define BOTH (CCI_FLAG_READ | CCI_FLAG_WRITE)
#define OWN_FLAG 1 /* no right of the API, but programs pass it to share memory */

struct memory {
    char *bytes;
    struct cci_rma_handle handle; /* a copy, as programs keep it */
};

static struct memory share(const struct side *side, size_t length, uint64_t seed, int rights)
{
    struct memory memory = { .bytes = pattern_new(length, seed) };
    cci_rma_handle_t *handle;

    assert_ok(cci_rma_register(side->endpoint, memory.bytes, length, rights, &handle));
    memory.handle = *handle;
    return memory;
}

/* Also orders the library's accesses before the caller's next. */
static void withdraw(const struct side *side, struct memory *memory, size_t length, uint64_t seed)
{
    assert_ok(cci_rma_deregister(side->endpoint, &memory->handle));
    assert_pattern(memory->bytes, length, seed);
    free(memory->bytes);
}

static int move(const struct side *side, const struct memory *local, const struct memory *remote,
                uint64_t length, int flags)
{
    return cci_rma(side->connection, NULL, 0, &local->handle, 0, &remote->handle, 0, length,
                   TAG(length), flags);
}

static void data_moves_both_ways_while_the_target_makes_no_call(void)
{
    static const size_t lengths[] = { 1, 4097, 3 * MIB + 1 };
    struct side client, server;

    open_pair(&client, &server);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t length = lengths[i];
        struct memory from = share(&client, length, 1, 0);
        struct memory far = share(&server, length, 2, i ? BOTH : OWN_FLAG);
        struct memory back = share(&client, length, 3, 0);

        assert_ok(move(&client, &from, &far, length, CCI_FLAG_WRITE));
        expect_send(&client, TAG(length), CCI_SUCCESS);
        assert_ok(move(&client, &back, &far, length, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
        expect_no_event(&client);
        expect_no_event(&server);
        withdraw(&client, &from, length, 1);
        withdraw(&server, &far, length, 1);
        withdraw(&client, &back, length, 1);
    }
    assert_ok(cci_finalize());
}

static void a_handle_can_come_in_a_request_and_lie_anywhere(void)
{
    struct side client, server;
    char unaligned[1 + sizeof(cci_rma_handle_t)];

    open_side(&client);
    open_side(&server);
    struct memory offered = share(&client, 100, 1, CCI_FLAG_READ);
    struct memory taken = share(&server, 100, 2, 0);
    assert_ok(cci_connect(client.endpoint, server.uri, &offered.handle, sizeof offered.handle,
                          CCI_CONN_ATTR_RU, &client, 0, NULL));
    cci_event_t *event = expect_event(&server, CCI_EVENT_CONNECT_REQUEST);
    memcpy(unaligned + 1, event->request.data_ptr, sizeof offered.handle);
    assert_ok(cci_accept(event, &server));
    cci_connection_t *connection = expect_event(&server, CCI_EVENT_ACCEPT)->accept.connection;

    for (uint64_t offset = 0; offset < 100; offset += 50)
        assert_ok(cci_rma(connection, NULL, 0, &taken.handle, offset, (void *)(unaligned + 1),
                          offset, 50, NULL, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
    withdraw(&client, &offered, 100, 1);
    withdraw(&server, &taken, 100, 1);
    assert_ok(cci_finalize());
}

static void the_message_follows_the_data_and_keeps_its_place_among_sends(void)
{
    const size_t length = 8 * MIB;
    struct side client, server;

    open_pair(&client, &server);
    for (int reading = 0; reading < 2; reading++) {
        struct memory near = share(&client, length, 1, 0);
        struct memory far = share(&server, length, 2, BOTH);
        char note[] = "moved";

        assert_ok(cci_send(client.connection, "before", 6, TAG(1), 0));
        assert_ok(cci_rma(client.connection, note, 5, &near.handle, 0, &far.handle, 0, length,
                          TAG(2), reading ? CCI_FLAG_READ : CCI_FLAG_WRITE));
        note[0] = '\0';
        assert_ok(cci_send(client.connection, "after", 5, TAG(3), 0));
        expect_message(&server, "before", 6);
        expect_message(&server, "moved", 5);
        withdraw(&server, &far, length, reading ? 2 : 1);
        expect_message(&server, "after", 5);
        for (int tag = 1; tag <= 3; tag++)
            expect_send(&client, TAG(tag), CCI_SUCCESS);
        withdraw(&client, &near, length, reading ? 2 : 1);
    }
    assert_ok(cci_finalize());
}

static void a_fenced_write_waits_for_the_read_before_it(void)
{
    const size_t length = 8 * MIB;
    struct side client, server;

    open_pair(&client, &server);
    struct memory relay = share(&client, length, 1, 0);
    struct memory source = share(&server, length, 2, CCI_FLAG_READ);
    struct memory sink = share(&server, length, 3, CCI_FLAG_WRITE);
    assert_ok(move(&client, &relay, &source, length, CCI_FLAG_READ | CCI_FLAG_SILENT));
    assert_ok(move(&client, &relay, &sink, length, CCI_FLAG_WRITE | CCI_FLAG_FENCE));
    expect_send(&client, TAG(length), CCI_SUCCESS);
    expect_no_event(&client);
    withdraw(&client, &relay, length, 2);
    withdraw(&server, &source, length, 2);
    withdraw(&server, &sink, length, 2);
    assert_ok(cci_finalize());
}

static void a_forbidden_access_fails_in_its_turn_and_spares_the_connection(void)
{
    struct side client, server;

    open_pair(&client, &server);
    struct memory near = share(&client, 200, 1, 0);
    struct memory readable = share(&server, 100, 2, CCI_FLAG_READ);
    struct memory writable = share(&server, 100, 3, CCI_FLAG_WRITE);
    assert_ok(cci_send(client.connection, "first", 5, TAG(1), 0));
    assert_ok(move(&client, &near, &readable, 10, CCI_FLAG_WRITE));
    assert_ok(move(&client, &near, &writable, 20, CCI_FLAG_READ));
    assert_ok(move(&client, &near, &writable, 101, CCI_FLAG_WRITE));
    assert_ok(cci_rma(client.connection, "lost", 4, &near.handle, 0, &writable.handle, UINT64_MAX,
                      2, TAG(2), CCI_FLAG_WRITE));
    assert_int_equal(move(&client, &near, &readable, 1, CCI_FLAG_WRITE | CCI_FLAG_SILENT),
                     CCI_ERR_RMA_HANDLE);
    assert_ok(cci_send(client.connection, "last", 4, TAG(3), 0));

    expect_send(&client, TAG(1), CCI_SUCCESS);
    expect_send(&client, TAG(10), CCI_ERR_RMA_HANDLE);
    expect_send(&client, TAG(20), CCI_ERR_RMA_HANDLE);
    expect_send(&client, TAG(101), CCI_ERR_RMA_HANDLE);
    expect_send(&client, TAG(2), CCI_ERR_RMA_HANDLE);
    expect_send(&client, TAG(3), CCI_SUCCESS);
    expect_message(&server, "first", 5);
    expect_message(&server, "last", 4);

    struct memory private = share(&server, 100, 4, 0);
    assert_int_equal(move(&client, &near, &private, 1, CCI_FLAG_READ | CCI_FLAG_BLOCKING),
                     CCI_ERR_RMA_HANDLE);
    withdraw(&server, &private, 100, 4);
    withdraw(&client, &near, 200, 1);
    withdraw(&server, &readable, 100, 2);
    withdraw(&server, &writable, 100, 3);
    assert_ok(cci_finalize());
}

static void the_target_refuses_a_stale_or_altered_handle(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    struct memory near = share(&client, 100, 1, 0);
    struct memory guarded = share(&server, 100, 2, CCI_FLAG_READ);
    struct memory gone = share(&server, 100, 3, BOTH);
    withdraw(&server, &gone, 100, 3);
    struct cci_rma_handle handles[] = { gone.handle, guarded.handle };
    handles[1].stuff[2] |= (uint64_t)CCI_FLAG_WRITE << 32;

    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        join(&client, &server, CCI_CONN_ATTR_RO);
        assert_ok(cci_rma(client.connection, "lost", 4, &near.handle, 0, &handles[i], 0, 100,
                          TAG(1), CCI_FLAG_WRITE));
        expect_send(&client, TAG(1), CCI_ERR_RMA_HANDLE);
        assert_int_equal(move(&client, &near, &guarded, 1, CCI_FLAG_READ), CCI_ERR_DISCONNECTED);
    }
    withdraw(&client, &near, 100, 1);
    withdraw(&server, &guarded, 100, 2);
    assert_ok(cci_finalize());
}

static void a_peer_that_has_disconnected_is_out_of_reach(void)
{
    struct side client, server;

    open_pair(&client, &server);
    struct memory near = share(&client, 100, 1, 0);
    struct memory far = share(&server, 100, 2, BOTH);
    assert_ok(cci_disconnect(server.connection));
    assert_int_equal(move(&client, &near, &far, 100, CCI_FLAG_WRITE | CCI_FLAG_BLOCKING),
                     CCI_ERR_DISCONNECTED);
    withdraw(&client, &near, 100, 1);
    withdraw(&server, &far, 100, 2);
    assert_ok(cci_finalize());
}

static void bad_arguments_are_refused(void)
{
    struct side client, server;
    cci_rma_handle_t *handle;

    open_pair(&client, &server);
    struct memory near = share(&client, 100, 1, 0);
    struct memory far = share(&server, 200, 2, BOTH);
    assert_int_equal(cci_rma_register(client.endpoint, NULL, 1, 0, &handle), CCI_EINVAL);
    assert_int_equal(cci_rma_register(client.endpoint, near.bytes, 0, 0, &handle), CCI_EINVAL);
    assert_int_equal(cci_rma_register(client.endpoint, near.bytes, 1, 0, NULL), CCI_EINVAL);
    assert_ok(cci_rma_register(client.endpoint, near.bytes + 1, 10, 0, &handle)); /* overlaps */

    assert_int_equal(move(&client, &near, &far, 0, CCI_FLAG_WRITE), CCI_EINVAL);
    assert_int_equal(move(&client, &near, &far, 1, 0), CCI_EINVAL);
    assert_int_equal(move(&client, &near, &far, 1, BOTH), CCI_EINVAL);
    assert_int_equal(move(&client, &near, &far, 101, CCI_FLAG_READ), CCI_EINVAL);
    assert_int_equal(move(&client, &far, &far, 1, CCI_FLAG_READ), CCI_EINVAL);
    assert_int_equal(
        cci_rma(client.connection, NULL, 0, handle, 0, NULL, 0, 1, NULL, CCI_FLAG_READ),
        CCI_EINVAL);
    assert_int_equal(cci_rma(client.connection, "", UINT32_MAX, handle, 0, &far.handle, 0, 1, NULL,
                             CCI_FLAG_READ),
                     CCI_EMSGSIZE);
    join(&client, &server, CCI_CONN_ATTR_UU);
    assert_int_equal(move(&client, &near, &far, 1, CCI_FLAG_READ), CCI_EINVAL);

    withdraw(&client, &near, 100, 1);
    struct memory heir = share(&client, 100, 3, 0);
    assert_int_equal(cci_rma_deregister(client.endpoint, &near.handle), CCI_EINVAL);
    withdraw(&client, &heir, 100, 3);
    withdraw(&server, &far, 200, 2);
    assert_ok(cci_finalize());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(data_moves_both_ways_while_the_target_makes_no_call),
        ISOLATED_TEST(a_handle_can_come_in_a_request_and_lie_anywhere),
        ISOLATED_TEST(the_message_follows_the_data_and_keeps_its_place_among_sends),
        ISOLATED_TEST(a_fenced_write_waits_for_the_read_before_it),
        ISOLATED_TEST(a_forbidden_access_fails_in_its_turn_and_spares_the_connection),
        ISOLATED_TEST(the_target_refuses_a_stale_or_altered_handle),
        ISOLATED_TEST(a_peer_that_has_disconnected_is_out_of_reach),
        ISOLATED_TEST(bad_arguments_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
