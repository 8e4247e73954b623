/* SPDX-License-Identifier: BSD-3-Clause */
/* A refused request must leave nobody waiting, even if the program never looks at its state. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "fixture.h"

enum { TOO_LONG = 65536 }; /* for an xheader */

static uint64_t memory[2];
static pscom_memh_t region;
static pscom_rkey_t rkey;

static void await_the_missing_message(void)
{
    pscom_request_t *receive = post_receive(here.con, ANY_TAG, 8);

    peer_tell(here.peer, "waiting");
    PROGRESS_UNTIL(pscom_req_is_done(receive));
    expect_state(receive, RECEIVE_FAILED);
}

static void begin(void (*far_end)(void))
{
    capture_log();
    pscom_init_thread(PSCOM_VERSION); /* so that a refusal that takes the lock twice would hang */
    pair_up(far_end, DIRECT);
}

static void (*mistake)(void);

/* Like MPI, it has no con_error, and waits for a flag that will never be set. */
static void err_and_wait(void)
{
    here.socket->ops.con_error = NULL;
    assert_int_equal(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }), 0);
    await_step("waiting");
    mistake();
    for (;;)
        pscom_test_any();
}

static void expect_job_to_fail(void (*go_wrong)(void))
{
    mistake = go_wrong;
    begin(err_and_wait);
    await_the_missing_message();
    peer_await_death(here.peer, SIGABRT);
    assert_contains(logged(), "aborting: a request was refused");
}

/* ---- Messages ---- */

static void send_a_long_xheader(void)
{
    pscom_request_t *request = pscom_request_create(TOO_LONG, 0);

    request->connection = here.con;
    request->ops.io_done = pscom_request_free;
    pscom_post_send(request);
}

static void post_twice(void)
{
    pscom_post_send(post_receive(here.con, 1, 8));
}

static void broadcast_to_no_group(void)
{
    pscom_bcast(NULL, 0, NULL, 0, NULL, 0);
}

static void a_long_xheader_fails_the_job(void)
{
    expect_job_to_fail(send_a_long_xheader);
}

static void a_request_in_use_fails_the_job(void)
{
    expect_job_to_fail(post_twice);
}

static void a_wrong_broadcast_fails_the_job(void)
{
    expect_job_to_fail(broadcast_to_no_group);
}

static void con_error_hears_of_a_send_that_has_no_request(void)
{
    begin(await_the_missing_message);
    await_step("waiting");
    pscom_send(here.con, NULL, 0, NULL, 8);
    assert_int_equal(here.errors, 1);
    assert_int_equal(here.error, PSCOM_ERR_IOERROR);
    part();
}

static void a_polled_request_ends_only_its_connection(void)
{
    begin(await_the_missing_message);
    await_step("waiting");
    here.socket->ops.con_error = NULL;
    pscom_request_t *request = pscom_request_create(TOO_LONG, 0);
    request->connection = here.con;
    pscom_post_send(request);
    assert_int_equal(request->state, SEND_FAILED);
    assert_int_equal(here.con->state, PSCOM_CON_STATE_CLOSED);
    pscom_request_free(request);
    part();
}

static void receive_one(void)
{
    receive_message(1, 8);
}

static void a_program_with_con_error_keeps_its_connections(void)
{
    begin(receive_one);
    send_a_long_xheader();
    send_message(1, 8);
    part();
}

/* ---- Remote memory. Nothing leaves the origin, so a key of its own will do. ---- */

static pscom_request_t *new_access_outside(void)
{
    pscom_request_t *request = pscom_request_create(sizeof(pscom_xheader_t), 0);
    void *key = NULL;
    size_t size = 0;

    assert_int_equal(pscom_mem_register(here.socket, memory, sizeof *memory, &region), 0);
    assert_int_equal(pscom_rkey_buffer_pack(&key, &size, region), 0);
    assert_int_equal(pscom_rkey_generate(here.con, key, size, &rkey), 0);
    pscom_rkey_buffer_release(key);
    request->connection = here.con;
    request->data_len = sizeof *memory;
    request->rma = (struct PSCOM_request_rma){ memory, &memory[1], NULL, memory, rkey };
    request->ops.io_done = pscom_request_free;
    return request;
}

static pscom_request_t *overlooked;

static void put_outside(void)
{
    overlooked = new_access_outside();
    pscom_post_rma_put(overlooked);
}

static void fetch_outside(void)
{
    pscom_post_rma_fetch_op(new_access_outside());
}

static void write_raw(void)
{
    pscom_post_rma_write(pscom_req_prepare(new_access_outside(), here.con, memory, 8, NULL, 0));
}

static void an_overlooked_put_fails_the_job(void)
{
    expect_job_to_fail(put_outside);
}

static void a_fetch_outside_the_region_fails_the_job(void)
{
    expect_job_to_fail(fetch_outside);
}

static void a_forbidden_raw_write_fails_the_job(void)
{
    expect_job_to_fail(write_raw);
}

static void a_put_that_is_taken_back_harms_nothing(void)
{
    begin(receive_one);
    here.socket->ops.con_error = NULL;
    put_outside();
    pscom_request_free(overlooked);
    for (int64_t until = now_us() + 2100 * MILLISECOND; now_us() < until;)
        pscom_wait_any();
    send_message(1, 8);
    part();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_long_xheader_fails_the_job),
        ISOLATED_TEST(a_request_in_use_fails_the_job),
        ISOLATED_TEST(a_wrong_broadcast_fails_the_job),
        ISOLATED_TEST(con_error_hears_of_a_send_that_has_no_request),
        ISOLATED_TEST(a_polled_request_ends_only_its_connection),
        ISOLATED_TEST(a_program_with_con_error_keeps_its_connections),
        ISOLATED_TEST(an_overlooked_put_fails_the_job),
        ISOLATED_TEST(a_fetch_outside_the_region_fails_the_job),
        ISOLATED_TEST(a_forbidden_raw_write_fails_the_job),
        ISOLATED_TEST(a_put_that_is_taken_back_harms_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
