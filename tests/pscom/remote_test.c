/* SPDX-License-Identifier: BSD-3-Clause */
/* Both APIs for remote memory. The far end is the target. */
#include <errno.h>
#include <stdlib.h>

#include "fixture.h"

enum { DONE_TAG = 1, COUNT_TAG, DEREGISTER_TAG };

static uint64_t memory[LARGE / sizeof(uint64_t) + 1]; /* at one address in both processes */
static size_t registered_length = sizeof memory;
static pscom_memh_t region;
static pscom_rkey_t rkey;
static uint32_t calls;

/* ---- The target ---- */

static void count(pscom_request_t *request)
{
    assert_ptr_equal(request->connection, here.con);
    calls++;
}

static void check_put(pscom_request_t *request)
{
    assert_ptr_equal(request->xheader.rma_put.common.memh, region);
    assert_pattern(request->xheader.rma_put.common.dest, request->data_len,
                   request->xheader.rma_put.user);
    count(request);
}

static void add_to(uint64_t *sums, pscom_request_t *request)
{
    for (size_t i = 0; i < request->data_len / sizeof *sums; i++)
        sums[i] += ((uint64_t *)request->data)[i];
    count(request);
}

static void accumulate(pscom_request_t *request)
{
    add_to(request->xheader.rma_accumulate.common.dest, request);
}

static void fetch_and_add(pscom_request_t *request)
{
    add_to(request->xheader.rma_fetch_op.common.src, request);
}

static void expose(void)
{
    void (*const callbacks[])(pscom_request_t *) = { check_put,     count,         accumulate,
                                                     fetch_and_add, fetch_and_add, count };
    void *key = NULL;
    size_t size = 0;

    assert_int_equal(pscom_mem_register(here.socket, registered_length ? memory : NULL,
                                        registered_length, &region),
                     0);
    for (pscom_rma_op_t operation = 0; operation < PSCOM_RMA_OP_COUNT; operation++)
        pscom_register_rma_callbacks(callbacks[operation], region, operation);
    assert_int_equal(pscom_rkey_buffer_pack(&key, &size, region), 0);
    pscom_send(here.con, NULL, 0, key, size);
    pscom_rkey_buffer_release(key);
}

static void serve(void)
{
    uint32_t tag = 0;

    expose();
    while (pscom_recv_from(here.con, &tag, sizeof tag, NULL, 0) == 0 && tag != DONE_TAG) {
        if (tag == DEREGISTER_TAG) {
            assert_int_equal(pscom_mem_deregister(region), 0);
            region = NULL;
        }
        pscom_send(here.con, &calls, sizeof calls, NULL, 0);
    }
    if (!region)
        assert_filled(memory, sizeof memory, 0);
    assert_int_equal(pscom_mem_deregister(region), 0);
}

/* ---- The origin ---- */

static void take_key(void)
{
    pscom_request_t *key = post_receive(here.con, ANY_TAG, KIB);

    pscom_wait(key);
    assert_int_equal(pscom_rkey_generate(here.con, key->data, key->header.data_len, &rkey), 0);
    release(key);
}

static void begin(void)
{
    pair_up(serve, DIRECT);
    take_key();
}

/* Returns how many callbacks the target had run when the message reached it. */
static uint32_t ask_target(uint32_t tag)
{
    send_message(tag, 0);
    assert_int_equal(pscom_recv_from(here.con, &tag, sizeof tag, NULL, 0), 0);
    return tag;
}

static void end(void)
{
    pscom_rkey_destroy(rkey);
    pscom_send(here.con, &(uint32_t){ DONE_TAG }, sizeof(uint32_t), NULL, 0);
    part();
}

static void keep(pscom_request_t *request)
{
    assert_true(pscom_req_is_done(request));
}

static pscom_request_t *new_access(void *origin, void *target, size_t length, void *result)
{
    pscom_request_t *request = pscom_request_create(sizeof(pscom_xheader_t), 0);

    request->connection = here.con;
    request->data_len = length;
    request->rma = (struct PSCOM_request_rma){ origin, target, NULL, result, rkey };
    request->ops.io_done = keep;
    return request;
}

static bool succeeds(void (*post)(pscom_request_t *), pscom_request_t *request)
{
    post(request);
    pscom_wait(request);
    bool successful = pscom_req_successful(request);
    pscom_request_free(request);
    return successful;
}

static void put_and_get(uint32_t seed, size_t length)
{
    void *data = pattern_new(length, seed), *back = zeroes_new(length);
    char *target = (char *)memory + sizeof memory - length;
    pscom_request_t *put = new_access(data, target, length, NULL);

    put->xheader.rma_put.user = seed;
    put->ops.io_done = NULL; /* the library frees it */
    pscom_post_rma_put(put);
    assert_true(succeeds(pscom_post_rma_get, new_access(back, target, length, NULL)));
    assert_pattern(back, length, seed);
    free(data);
    free(back);
}

static void each_put_and_get_has_its_callback(void)
{
    const size_t lengths[] = { 0, 1, 8192, 8193, LARGE };

    begin();
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++)
        put_and_get(i, lengths[i]);
    assert_int_equal(ask_target(COUNT_TAG), 2 * COUNT_OF(lengths));
    end();
}

static void an_empty_region_opens_all_memory(void)
{
    registered_length = 0;
    begin();
    put_and_get(1, 100);
    end();
}

static uint64_t compare_swap(uint64_t expected, uint64_t value)
{
    uint64_t old = 0;
    pscom_request_t *request = new_access(&value, memory, sizeof old, &old);

    request->rma.compare_addr = &expected;
    assert_true(succeeds(pscom_post_rma_compare_swap, request));
    return old;
}

enum { UPDATES = 300, WORDS = 5000 };

static void update_in_order(void)
{
    static uint64_t ones[WORDS], olds[WORDS];
    pscom_request_t *requests[UPDATES + 1] = { NULL };

    for (size_t i = 0; i < WORDS; i++)
        ones[i] = 1;
    for (size_t i = 0; i < UPDATES; i++) {
        requests[i] = new_access(i % 3 == 2 ? &olds[i] : ones, memory, sizeof *ones, &olds[i]);
        (i % 3 == 0   ? pscom_post_rma_accumulate
         : i % 3 == 1 ? pscom_post_rma_fetch_op
                      : pscom_post_rma_get)(requests[i]);
    }
    pscom_wait_all(requests);
    for (size_t i = 0; i < UPDATES; i++) {
        assert_int_equal(olds[i], i % 3 ? i / 3 * 2 + i % 3 : 0);
        pscom_request_free(requests[i]);
    }
    assert_int_equal(compare_swap(1, 7), UPDATES / 3 * 2);
    assert_int_equal(compare_swap(UPDATES / 3 * 2, 0), UPDATES / 3 * 2);
    for (uint64_t round = 0; round < 2; round++) {
        assert_true(
            succeeds(pscom_post_rma_get_accumulate, new_access(ones, memory, sizeof ones, olds)));
        assert_true(olds[0] == round && olds[WORDS - 1] == round);
    }
}

static void updates_take_effect_in_order_and_return_the_old_value(void)
{
    begin();
    update_in_order();
    assert_int_equal(ask_target(COUNT_TAG), UPDATES + 4);
    end();
}

/* The target is stopped, so that it finds them all in one poll. */
static void put_behind_accumulate(size_t length)
{
    static uint64_t operands[2 * KIB] = { 1 }, value, sum;

    pattern_fill(&value, sizeof value, 0);
    peer_stop(here.peer);
    pscom_request_t *requests[] = { new_access(operands, memory, length, NULL),
                                    new_access(&value, memory, sizeof value, NULL),
                                    new_access(&sum, memory, sizeof sum, NULL), NULL };
    pscom_post_rma_accumulate(requests[0]);
    pscom_post_rma_put(requests[1]);
    pscom_post_rma_get(requests[2]);
    pscom_test_any();
    peer_resume(here.peer);
    pscom_wait_all(requests);
    assert_int_equal(sum, value);
    for (pscom_request_t **request = requests; *request; request++)
        pscom_request_free(*request);
}

static void a_put_does_not_overtake_an_accumulate(void)
{
    begin();
    put_behind_accumulate(sizeof(uint64_t));
    put_behind_accumulate(9 * KIB); /* its data travel apart from its header */
    end();
}

static void a_loop_serves_remote_memory_too(void)
{
    here.socket = open_listening("self");
    here.con = connect_to(here.socket, NULL, DIRECT);
    expose();
    take_key();
    update_in_order();
    put_and_get(1, LARGE);
    assert_int_equal(calls, UPDATES + 6);
    pscom_rkey_destroy(rkey);
}

static void never(pscom_request_t *request)
{
    fail_msg("a callback ran for the state %x", request->state);
}

static void the_origin_checks_the_range(void)
{
    char *targets[] = { (char *)((uintptr_t)memory - 1), (char *)memory + sizeof memory - 7 };
    uint64_t word = 0;

    capture_log();
    begin();
    for (size_t i = 0; i < 2 * COUNT_OF(targets); i++) {
        pscom_request_t *request = new_access(&word, targets[i / 2], sizeof word, NULL);
        request->ops.io_done = never;
        (i % 2 ? pscom_post_rma_put : pscom_post_rma_get)(request);
        assert_int_equal(request->state, NEW | PSCOM_REQ_STATE_ERROR);
        pscom_request_free(request);
    }
    assert_false(succeeds(pscom_post_rma_fetch_op, new_access(&word, targets[1], 8, &word)));
    assert_contains(logged(), "outside the region");
    assert_int_equal(ask_target(COUNT_TAG), 0);
    end();
}

static void the_target_refuses_a_key_that_is_no_longer_valid(void)
{
    uint64_t word = 1;

    capture_log();
    begin();
    ask_target(DEREGISTER_TAG);
    succeeds(pscom_post_rma_put, new_access(&word, memory, sizeof word, NULL));
    assert_false(succeeds(pscom_post_rma_get, new_access(&word, memory, sizeof word, NULL)));
    end();
    assert_contains(logged(), "not registered");
}

static void the_target_checks_the_range_of_an_altered_key(void)
{
    uint64_t words[2] = { 0 };

    capture_log();
    registered_length = sizeof *words;
    pair_up(serve, DIRECT);
    pscom_request_t *key = post_receive(here.con, ANY_TAG, KIB);
    pscom_wait(key);
    uint64_t *length = (uint64_t *)key->data + key->header.data_len / sizeof *length - 1;
    assert_int_equal(*length, registered_length);
    *length = sizeof words;
    assert_int_equal(pscom_rkey_generate(here.con, key->data, key->header.data_len, &rkey), 0);
    release(key);
    assert_false(succeeds(pscom_post_rma_get, new_access(words, memory, sizeof words, NULL)));
    end();
    assert_contains(logged(), "the peer reached outside a region");
}

static void a_get_fails_when_the_target_dies(void)
{
    uint64_t word = 0;

    capture_log();
    begin();
    peer_stop(here.peer);
    pscom_request_t *get = new_access(&word, memory, sizeof word, NULL);
    pscom_post_rma_get(get);
    peer_kill(here.peer);
    pscom_wait(get);
    assert_true(get->state & PSCOM_REQ_STATE_ERROR);
    pscom_request_free(get);
    pscom_rkey_destroy(rkey);
}

static void registering_checks_its_arguments(void)
{
    char junk[32] = "not a key";
    void *key = NULL;
    size_t size = 0;

    capture_log();
    pscom_connection_t *loop = connect_to(open_listening("inter"), NULL, DIRECT);
    assert_int_equal(pscom_mem_register(NULL, memory, 8, &region), PSCOM_ERR_INVALID);
    open_socket("intra", PSCOM_SOCK_FLAG_INTRA_JOB);
    assert_int_equal(pscom_mem_register(NULL, NULL, 8, &region), PSCOM_ERR_INVALID);
    assert_null(region);
    assert_int_equal(pscom_rkey_buffer_pack(&key, &size, NULL), PSCOM_ERR_INVALID);
    assert_int_equal(pscom_mem_register(NULL, memory, 8, &region), PSCOM_SUCCESS);
    assert_int_equal(pscom_rkey_generate(loop, NULL, 0, &rkey), PSCOM_SUCCESS);
    assert_null(rkey);
    assert_int_equal(pscom_rkey_generate(loop, junk, sizeof junk, &rkey), PSCOM_ERR_STDERROR);
    assert_int_equal(errno, EPROTO);
}

/* ---- Raw addresses ---- */

static bool access_raw(void (*post)(pscom_request_t *), void *data, size_t length)
{
    pscom_request_t *request = pscom_request_create(0, 0);

    pscom_req_prepare(request, here.con, data, length, NULL, 0);
    if (post == pscom_post_rma_write)
        request->xheader.rma_write.dest = memory;
    else
        request->xheader.rma_read = (pscom_xheader_rma_read_t){ .src = memory, .src_len = length };
    return succeeds(post, request);
}

static void raw_addresses_work_when_the_target_allows_them(void)
{
    setenv("PSP_RAW_RMA", "1", true);
    begin();
    for (size_t length = 5; length <= LARGE; length += LARGE - 5) {
        void *data = pattern_new(length, length), *back = zeroes_new(length);
        assert_true(access_raw(pscom_post_rma_write, data, length));
        assert_true(access_raw(pscom_post_rma_read, back, length));
        assert_pattern(back, length, length);
        free(data);
        free(back);
    }
    end();
}

static void raw_addresses_fail_otherwise(void)
{
    uint64_t word = 1;

    capture_log();
    begin();
    ask_target(DEREGISTER_TAG); /* so that it checks its memory at the end */
    assert_false(access_raw(pscom_post_rma_write, &word, sizeof word));
    assert_false(access_raw(pscom_post_rma_read, &word, sizeof word));
    assert_contains(logged(), "PSP_RAW_RMA=1");
    assert_int_equal(ask_target(COUNT_TAG), 0);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(each_put_and_get_has_its_callback),
        ISOLATED_TEST(an_empty_region_opens_all_memory),
        ISOLATED_TEST(updates_take_effect_in_order_and_return_the_old_value),
        ISOLATED_TEST(a_put_does_not_overtake_an_accumulate),
        ISOLATED_TEST(a_loop_serves_remote_memory_too),
        ISOLATED_TEST(the_origin_checks_the_range),
        ISOLATED_TEST(the_target_refuses_a_key_that_is_no_longer_valid),
        ISOLATED_TEST(the_target_checks_the_range_of_an_altered_key),
        ISOLATED_TEST(a_get_fails_when_the_target_dies),
        ISOLATED_TEST(registering_checks_its_arguments),
        ISOLATED_TEST(raw_addresses_work_when_the_target_allows_them),
        ISOLATED_TEST(raw_addresses_fail_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
