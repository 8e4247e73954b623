/* SPDX-License-Identifier: BSD-3-Clause */
/* The pscom drop-in over verbs. */
#include "../pscom/fixture.h"
#include "steady.h"

static const size_t lengths[] = { 8, 4 * KIB, 20 * KIB };

/* The receive is posted first, since a message that finds none is kept in allocated memory. */
static void trade(size_t length)
{
    static pscom_request_t *out, *in;
    if (!out || out->data_len != length) {
        out = new_request(here.con, 1, length);
        in = new_request(here.con, 1, length);
    }
    pscom_post_recv(in);
    meet("posted");
    pscom_post_send(out);
    PROGRESS_UNTIL(pscom_req_is_done(in) && pscom_req_is_done(out));
    assert_true(pscom_req_successful(in));
    assert_true(pscom_req_successful(out));
}

static void trade_steadily(void)
{
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_steady(trade, lengths[i]);
    assert_true(quirks()->receives > STEADY_ROUNDS);
    meet("traded"); /* or a close could overtake the completion of the other side's last request */
}

static void messages_register_and_allocate_nothing(void)
{
    pair_up(trade_steadily, DIRECT);
    trade_steadily();
    part();
}

int main(void)
{
    const struct CMUnitTest tests[] = { ISOLATED_TEST(messages_register_and_allocate_nothing) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
