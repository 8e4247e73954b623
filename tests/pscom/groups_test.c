/* SPDX-License-Identifier: BSD-3-Clause */
/* Broadcasts and barriers among five processes, connected on demand. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fixture.h"

enum { MEMBERS = 5, GROUP_ID = 42 };

static struct peer *members[MEMBERS];
static pscom_connection_t *connections[MEMBERS];
static struct endpoint endpoints[MEMBERS];
static uint32_t rank;

static void open_own_socket(void)
{
    char name[8];

    snprintf(name, sizeof name, "r%u", rank % MEMBERS);
    here.socket = open_listening(name);
    endpoints[rank] = endpoint_of(here.socket);
}

static void connect_all(void)
{
    for (size_t i = 0; i < MEMBERS; i++)
        connections[i] = connect_to(here.socket, endpoints[i].text, ON_DEMAND);
}

static void be_member(struct peer *first, void *role)
{
    here.peer = first;
    open_own_socket();
    peer_send(first, &endpoints[rank], sizeof *endpoints);
    peer_receive(first, endpoints, sizeof endpoints);
    connect_all();
    (*(void (**)(void))role)();
    pscom_close_socket(NULL);
}

/* The test is rank 0. */
static void run_on_all(void (*role)(void))
{
    for (rank = MEMBERS - 1; rank > 0; rank--)
        members[rank] = peer_start(be_member, &role);
    open_own_socket();
    for (size_t i = 1; i < MEMBERS; i++)
        peer_receive(members[i], &endpoints[i], sizeof *endpoints);
    for (size_t i = 1; i < MEMBERS; i++)
        peer_send(members[i], endpoints, sizeof endpoints);
    connect_all();
    role();
    pscom_close_socket(NULL);
}

static pscom_group_t *open_group(uint32_t id)
{
    pscom_group_t *group = pscom_group_open(here.socket, id, rank, MEMBERS, connections);
    assert_non_null(group);
    return group;
}

static void broadcast(pscom_group_t *group, uint32_t root, size_t length)
{
    uint64_t seed = pscom_group_get_id(group) + root;
    void *data = rank == root ? pattern_new(length, seed) : zeroes_new(length);
    uint64_t xheader = rank == root ? seed : 0;

    pscom_bcast(group, root, &xheader, sizeof xheader, data, length);
    assert_int_equal(xheader, seed);
    assert_pattern(data, length, seed);
    free(data);
}

/* The result is the request's state. */
static pscom_req_state_t post_broadcast(uint32_t root)
{
    pscom_request_t *request = pscom_request_create(sizeof(pscom_xheader_bcast_t), 0);
    uint32_t word = rank;

    request->socket = here.socket;
    request->xheader.bcast = (pscom_xheader_bcast_t){ .group_id = GROUP_ID, .bcast_root = root };
    request->data = &word;
    request->data_len = sizeof word;
    pscom_post_bcast(request);
    pscom_wait(request);
    pscom_req_state_t state = request->state;
    assert_int_equal(word, pscom_req_successful(request) ? root : rank);
    pscom_request_free(request);
    return state;
}

static void broadcast_from_each(void)
{
    pscom_request_t *bystander = post_receive(NULL, ANY_TAG, 0);
    pscom_group_t *group = open_group(GROUP_ID);

    for (uint32_t root = 0; root < MEMBERS; root++) {
        broadcast(group, root, root == 3 ? LARGE : root * 5000);
        assert_true(pscom_req_state_successful(post_broadcast(root)));
    }
    pscom_barrier(group);
    pscom_group_close(group);
    assert_int_equal(pscom_cancel(bystander), 1);
    release(bystander);
}

static void any_member_can_broadcast_and_no_receive_sees_it(void)
{
    run_on_all(broadcast_from_each);
}

static void open_one_group_late(void)
{
    for (uint32_t i = 0; i < 2; i++) {
        pscom_group_t *group = open_group(rank ? GROUP_ID + 1 - i : GROUP_ID + i);
        broadcast(group, 0, 100);
        pscom_group_close(group);
    }
}

static void a_broadcast_is_kept_until_its_group_is_open(void)
{
    run_on_all(open_one_group_late);
}

static atomic_uint *arrivals;

static void pass_barriers(void)
{
    pscom_group_t *group = open_group(GROUP_ID);

    for (unsigned round = 1; round <= 50; round++) {
        atomic_fetch_add(arrivals, 1);
        pscom_barrier(group);
        assert_in_range(atomic_load(arrivals), round * MEMBERS, (round + 1) * MEMBERS - 1);
    }
    pscom_group_close(group);
}

static void nobody_leaves_a_barrier_before_all_have_come(void)
{
    arrivals =
        mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    run_on_all(pass_barriers);
}

static void lose_the_root(void)
{
    pscom_group_t *group = open_group(GROUP_ID);

    broadcast(group, 0, 1);
    if (rank)
        assert_true(post_broadcast(0) & PSCOM_REQ_STATE_ERROR);
    pscom_group_close(group);
}

static void a_broadcast_fails_everywhere_if_its_root_has_gone(void)
{
    capture_log();
    run_on_all(lose_the_root);
}

static void a_group_id_is_unique_on_its_socket(void)
{
    capture_log();
    here.socket = open_listening("alone");
    pscom_connection_t *loop = connect_to(here.socket, NULL, DIRECT);
    pscom_group_t *group = pscom_group_open(here.socket, GROUP_ID, 0, 1, &loop);

    assert_null(pscom_group_open(here.socket, GROUP_ID, 0, 1, &loop));
    assert_null(pscom_group_open(here.socket, 7, 1, 1, &loop));
    assert_ptr_equal(pscom_group_find(here.socket, GROUP_ID), group);
    assert_true(pscom_req_state_successful(post_broadcast(0)));
    assert_true(post_broadcast(1) & PSCOM_REQ_STATE_ERROR);
    pscom_barrier(group);
    pscom_group_close(group);
    assert_null(pscom_group_find(here.socket, GROUP_ID));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(any_member_can_broadcast_and_no_receive_sees_it),
        ISOLATED_TEST(a_broadcast_is_kept_until_its_group_is_open),
        ISOLATED_TEST(nobody_leaves_a_barrier_before_all_have_come),
        ISOLATED_TEST(a_broadcast_fails_everywhere_if_its_root_has_gone),
        ISOLATED_TEST(a_group_id_is_unique_on_its_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
