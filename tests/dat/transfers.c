/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends, receives, reads and writes: their order, flags, limits and progress. */
#include "side.h"

#include <pthread.h>
#include <string.h>

static struct side client, server;

static void scatter_lists_are_concatenated_in_order(void)
{
    const size_t length = 7001 + 3 + 70000;

    pair_start(&client, &server);
    uint8_t *sent = client.memory.bytes, *got = server.memory.bytes;
    pattern_fill(sent, MIB, 1);
    DAT_LMR_TRIPLET from[] = { local_at(&client.memory, 500000, 7001),
                               { 0 },
                               local_at(&client.memory, 0, 3),
                               local_at(&client.memory, 9, 70000) };
    DAT_LMR_TRIPLET to[] = { local_at(&server.memory, MIB, 7002),
                             local_at(&server.memory, 0, MIB) };
    assert_ok(dat_ep_post_recv(server.ep, COUNT_OF(to), to, COOKIE(1), 0));
    assert_ok(dat_ep_post_send(client.ep, COUNT_OF(from), from, COOKIE(2), 0));
    memset(from, 0xFF, sizeof(from));
    memset(to, 0xFF, sizeof(to));

    DAT_DTO_COMPLETION_EVENT_DATA done = expect_done(server.received, 1, DAT_DTO_SUCCESS);
    assert_true(done.transfered_length == length && done.operation == DAT_DTO_RECEIVE);
    assert_memory_equal(got + MIB, sent + 500000, 7001);
    assert_int_equal(got[MIB + 7001], sent[0]);
    assert_memory_equal(got, sent + 1, 2);
    assert_memory_equal(got + 2, sent + 9, 70000);
    done = expect_done(client.sent, 2, DAT_DTO_SUCCESS);
    assert_true(done.transfered_length == length && done.operation == DAT_DTO_SEND);
    assert_ptr_equal(done.ep_handle, client.ep);
    pair_close(&client, &server);
}

static void a_send_follows_the_writes_before_it(void)
{
    pair_start(&client, &server);
    for (uint64_t i = 0; i < 8; i++)
        assert_ok(post_recv(&server, 0, 0, i));
    for (uint64_t i = 0; i < 8; i++) {
        pattern_fill(client.memory.bytes, MIB, i);
        assert_ok(post_write(&client, 0, remote_at(&server.memory, 1, MIB), i, 0));
        assert_ok(dat_ep_post_send(client.ep, 0, NULL, COOKIE(0), SUPPRESS));
        expect_done(server.received, i, DAT_DTO_SUCCESS);
        assert_pattern(server.memory.bytes + 1, MIB, i);
        side_sync(&server);
        DAT_DTO_COMPLETION_EVENT_DATA done = expect_done(client.sent, i, DAT_DTO_SUCCESS);
        assert_true(done.transfered_length == MIB && done.operation == DAT_DTO_RDMA_WRITE);
    }
    pair_close(&client, &server);
}

static bool requests_are_idle(DAT_EP_HANDLE ep)
{
    DAT_BOOLEAN idle;

    assert_ok(dat_ep_get_status(ep, NULL, NULL, &idle));
    return idle;
}

static void only_suppress_drops_a_completion(void)
{
    enum { SUPPRESSED = 100 };

    pair_start(&client, &server);
    for (uint64_t i = 0; i < SUPPRESSED; i++)
        assert_ok(post_send(&client, 0, 8, i, SUPPRESS));
    assert_ok(post_send(&client, 0, 8, 1000, DAT_COMPLETION_UNSIGNALLED_FLAG));
    assert_ok(post_send(&client, 0, 8, 1001, DAT_COMPLETION_SOLICITED_WAIT_FLAG));
    assert_status(post_send(&client, 0, 8, 0, 0x4000), DAT_INVALID_PARAMETER);
    assert_quiet(client.sent); /* a send completes when it is in a receive */
    assert_false(requests_are_idle(client.ep));

    for (uint64_t i = 0; i < SUPPRESSED + 2; i++)
        assert_ok(post_recv(&server, 0, 8, i));
    expect_done(client.sent, 1000, DAT_DTO_SUCCESS);
    expect_done(client.sent, 1001, DAT_DTO_SUCCESS);
    assert_true(requests_are_idle(client.ep));
    pair_close(&client, &server);
}

static void a_fenced_write_waits_for_the_read_before_it(void)
{
    pair_start(&client, &server);
    pattern_fill(server.memory.bytes, MIB, 4);
    side_sync(&server);
    assert_ok(post_read(&client, 0, remote_at(&server.memory, 0, MIB), 1));
    assert_ok(post_write(&client, 0, remote_at(&server.memory, 2 * MIB, MIB), 2,
                         DAT_COMPLETION_BARRIER_FENCE_FLAG));
    DAT_DTO_COMPLETION_EVENT_DATA done = expect_done(client.sent, 1, DAT_DTO_SUCCESS);
    assert_true(done.transfered_length == MIB && done.operation == DAT_DTO_RDMA_READ);
    expect_done(client.sent, 2, DAT_DTO_SUCCESS);
    side_sync(&server);
    assert_pattern(server.memory.bytes + 2 * MIB, MIB, 4);
    pair_close(&client, &server);
}

static void the_remote_length_bounds_a_read_and_a_write(void)
{
    pair_start(&client, &server);
    memset(server.memory.bytes, 7, 200);
    side_sync(&server);
    DAT_LMR_TRIPLET local[] = { local_at(&client.memory, 0, 60),
                                local_at(&client.memory, 60, 140) };
    DAT_RMR_TRIPLET remote = remote_at(&server.memory, 0, 100);
    assert_status(dat_ep_post_rdma_write(client.ep, 2, local, COOKIE(1), &remote, 0),
                  DAT_LENGTH_ERROR);
    assert_status(dat_ep_post_rdma_write(client.ep, 2, local, COOKIE(1), NULL, 0),
                  DAT_INVALID_PARAMETER);
    assert_ok(dat_ep_post_rdma_read(client.ep, 2, local, COOKIE(2), &remote, 0));
    assert_int_equal(expect_done(client.sent, 2, DAT_DTO_SUCCESS).transfered_length, 100);
    assert_filled(client.memory.bytes, 100, 7);
    assert_filled(client.memory.bytes + 100, 100, 0);
    pair_close(&client, &server);
}

static void a_full_queue_is_an_error_from_the_post(void)
{
    const DAT_EP_ATTR small = {
        .max_recv_dtos = 2, .max_request_dtos = 2, .max_recv_iov = 1, .max_request_iov = 1
    };
    DAT_LMR_TRIPLET two[2] = { 0 };
    DAT_COUNT posted;

    pair_open(&client, &server);
    client.ep = side_endpoint(&client, &small);
    pair_connect(&client, &server);
    assert_status(dat_ep_post_send(client.ep, 2, two, COOKIE(0), 0), DAT_INVALID_PARAMETER);
    assert_status(dat_ep_post_recv(client.ep, -1, two, COOKIE(0), 0), DAT_INVALID_PARAMETER);
    for (uint64_t i = 0; i < 2; i++) {
        assert_ok(post_recv(&client, 0, 8, i));
        assert_ok(post_send(&client, 8, 8, i, 0));
    }
    assert_status(post_recv(&client, 0, 8, 2), DAT_INSUFFICIENT_RESOURCES);
    assert_status(post_send(&client, 8, 8, 2, 0), DAT_INSUFFICIENT_RESOURCES);
    assert_ok(dat_ep_recv_query(client.ep, &posted, NULL));
    assert_int_equal(posted, 2);

    assert_ok(post_recv(&server, 0, 8, 0));
    expect_done(client.sent, 0, DAT_DTO_SUCCESS);
    assert_ok(post_send(&client, 8, 8, 2, 0));
    pair_close(&client, &server);
}

static void a_message_that_is_too_long_breaks_the_connection(void)
{
    pair_start(&client, &server);
    assert_ok(post_recv(&server, 0, 8, 1));
    assert_ok(post_recv(&server, 8, 8, 2));
    assert_ok(post_send(&client, 0, 9, 3, SUPPRESS));
    expect_done(server.received, 1, DAT_DTO_ERR_LOCAL_LENGTH);
    expect_done(server.received, 2, DAT_DTO_ERR_FLUSHED);
    expect_done(client.sent, 3, DAT_DTO_ERR_REMOTE_RESPONDER);
    expect_event(client.connections, DAT_CONNECTION_EVENT_BROKEN);
    expect_event(server.connections, DAT_CONNECTION_EVENT_BROKEN);
    pair_close(&client, &server);
}

static void a_shared_receive_queue_serves_many_endpoints(void)
{
    enum { ENDPOINTS = 3 };
    DAT_SRQ_ATTR attr = { .max_recv_dtos = ENDPOINTS, .max_recv_iov = 1 };
    DAT_EP_HANDLE near[ENDPOINTS], far[ENDPOINTS];
    DAT_SRQ_HANDLE srq;
    DAT_SRQ_PARAM param;

    pair_open(&client, &server);
    DAT_LMR_TRIPLET room = local_at(&server.memory, 0, 8);
    assert_ok(dat_srq_create(server.ia, server.pz, &attr, &srq));
    for (uint64_t i = 0; i < ENDPOINTS; i++) {
        assert_ok(dat_srq_post_recv(srq, 1, &room, COOKIE(i)));
        assert_ok(dat_ep_create_with_srq(server.ia, server.pz, server.received, server.sent,
                                         server.connections, srq, NULL, &far[i]));
        server.ep = far[i];
        client.ep = near[i] = side_endpoint(&client, NULL);
        pair_connect(&client, &server);
    }
    assert_status(dat_srq_post_recv(srq, 1, &room, COOKIE(9)), DAT_INSUFFICIENT_RESOURCES);
    assert_status(dat_srq_resize(srq, ENDPOINTS - 1), DAT_INVALID_STATE);
    assert_ok(dat_srq_resize(srq, ENDPOINTS + 1));
    assert_ok(dat_srq_post_recv(srq, 1, &room, COOKIE(9)));
    assert_status(post_recv(&server, 0, 8, 0), DAT_INVALID_STATE);

    for (uint64_t i = 0; i < ENDPOINTS; i++) {
        assert_status(dat_srq_free(srq), DAT_INVALID_STATE);
        client.ep = near[i];
        assert_ok(post_send(&client, 0, 8, 0, SUPPRESS));
        assert_ptr_equal(expect_done(server.received, i, DAT_DTO_SUCCESS).ep_handle, far[i]);
        assert_ok(dat_ep_disconnect(near[i], DAT_CLOSE_DEFAULT));
        expect_event(server.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        DAT_EVENT event = expect_event(server.async, DAT_ASYNC_ERROR_EP_BROKEN);
        assert_ptr_equal(event.event_data.asynch_error_event_data.dat_handle, far[i]);
        assert_ok(dat_ep_free(far[i]));
    }
    assert_ok(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
    assert_int_equal(param.available_dto_count, 1);
    assert_ok(dat_srq_free(srq));
    pair_close(&client, &server);
}

static const size_t odd_lengths[] = { 1, 7, 63, 4097, 300001 };

/* Makes no call between the writes that it sees. */
static void spin_on_memory(struct peer *test, void *argument)
{
    (void)argument;
    side_open(&server);
    side_listen(&server);
    peer_send(test, &server, sizeof(server));
    side_accept(&server);
    for (size_t i = 0; i < COUNT_OF(odd_lengths); i++) {
        const uint8_t *landing = server.memory.bytes + i * 512 * KIB + i;
        WAIT_UNTIL(peek_byte(landing + odd_lengths[i] - 1) != 0);
        if (UNDER_TSAN)
            side_sync(&server);
        assert_filled(landing, odd_lengths[i], 0x5A);
        peer_tell(test, "seen");
    }
    peer_await(test, "read and added");
    side_close(&server);
}

static void a_target_that_makes_no_call_is_served(void)
{
    struct peer *peer = peer_start(spin_on_memory, NULL);

    side_open(&client);
    peer_receive(peer, &server, sizeof(server));
    assert_ok(dial(client.ep, server.qualifier, 0, NULL));
    expect_event(client.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    memset(client.memory.bytes, 0x5A, MIB);
    for (size_t i = 0; i < COUNT_OF(odd_lengths); i++) {
        assert_ok(post_write(
            &client, 3, remote_at(&server.memory, i * 512 * KIB + i, odd_lengths[i]), i, SUPPRESS));
        peer_await(peer, "seen");
    }

    DAT_LMR_TRIPLET old = local_at(&client.memory, 2 * MIB, 8);
    DAT_RMR_TRIPLET word = remote_at(&server.memory, 3 * MIB, 8);
    assert_ok(dat_ib_post_fetch_and_add(client.ep, 42, &old, COOKIE(1), &word, 0));
    expect_event(client.sent, DAT_IB_DTO_EVENT);
    assert_ok(post_read(&client, 2 * MIB, word, 2));
    expect_done(client.sent, 2, DAT_DTO_SUCCESS);
    assert_int_equal(peek_word(client.memory.bytes + 2 * MIB), 42);
    peer_tell(peer, "read and added");
    peer_finish(peer);
    side_close(&client);
}

enum { THREADS = 3, ROUNDS = 300 };

struct lane {
    struct side near, far;
    size_t offset;
};

static void *bounce(void *argument)
{
    const struct lane *lane = argument;

    for (uint64_t i = 0; i < ROUNDS; i++) {
        pattern_fill(lane->near.memory.bytes + lane->offset, KIB, i);
        assert_ok(post_recv(&lane->far, lane->offset, KIB, i));
        assert_ok(post_send(&lane->near, lane->offset, KIB, i, 0));
        expect_done(lane->far.received, i, DAT_DTO_SUCCESS);
        expect_done(lane->near.sent, i, DAT_DTO_SUCCESS);
        assert_pattern(lane->far.memory.bytes + lane->offset, KIB, i);
    }
    return NULL;
}

static void several_threads_can_drive_one_adapter(void)
{
    struct lane lanes[THREADS];
    pthread_t threads[THREADS];

    pair_open(&client, &server);
    for (size_t i = 0; i < THREADS; i++) {
        client.sent = side_dispatcher(&client, 4, DAT_EVD_DTO_FLAG);
        server.received = side_dispatcher(&server, 4, DAT_EVD_DTO_FLAG);
        client.ep = side_endpoint(&client, NULL);
        server.ep = side_endpoint(&server, NULL);
        pair_connect(&client, &server);
        lanes[i] = (struct lane){ client, server, i * KIB };
        assert_int_equal(pthread_create(&threads[i], NULL, bounce, &lanes[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pair_close(&client, &server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(scatter_lists_are_concatenated_in_order),
        ISOLATED_TEST(a_send_follows_the_writes_before_it),
        ISOLATED_TEST(only_suppress_drops_a_completion),
        ISOLATED_TEST(a_fenced_write_waits_for_the_read_before_it),
        ISOLATED_TEST(the_remote_length_bounds_a_read_and_a_write),
        ISOLATED_TEST(a_full_queue_is_an_error_from_the_post),
        ISOLATED_TEST(a_message_that_is_too_long_breaks_the_connection),
        ISOLATED_TEST(a_shared_receive_queue_serves_many_endpoints),
        ISOLATED_TEST(a_target_that_makes_no_call_is_served),
        ISOLATED_TEST(several_threads_can_drive_one_adapter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
