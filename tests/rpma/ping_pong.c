/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Measures half the round trip of an 8-byte message through librpma, with signalled sends, between
 * two processes that spin on the first two processors that they may use.
 */
#include "fixture.h"

#include <sched.h>

enum { BATCH = 1000, WARM_UP_BATCHES = 5, POSTED_RECEIVES = 2 };

#define DURATION (SECOND / 2)

static void pin_to(int nth)
{
    cpu_set_t allowed, one;

    assert_ok(sched_getaffinity(0, sizeof allowed, &allowed));
    assert_true(CPU_COUNT(&allowed) >= 2);
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || nth--)
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    assert_ok(sched_setaffinity(0, sizeof one, &one));
}

static inline void must(int error)
{
    if (error)
        fail_at(__FILE__, __LINE__, "a call or an operation failed with %d", error);
}

/* Takes completions up to that of a receive. */
static void receive(struct side *side)
{
    for (;;) {
        struct ibv_wc wc[2];
        int count = 0;

        rpma_cq_get_wc(side->cq, 2, wc, &count);
        for (int i = 0; i < count; i++)
            must((int)wc[i].status);
        if (count && wc[count - 1].opcode == IBV_WC_RECV)
            return;
    }
}

static void post_receive(struct side *side)
{
    must(rpma_recv(side->conn, side->mr, 0, 8, NULL));
}

static void send_and_replenish(struct side *side)
{
    must(rpma_send(side->conn, side->mr, 64, 8, ALWAYS, NULL));
    post_receive(side);
}

static void prepare(struct side *side, int nth_cpu)
{
    pin_to(nth_cpu);
    for (int i = 0; i < POSTED_RECEIVES; i++)
        post_receive(side);
}

static void echo(struct peer *parent, void *unused)
{
    struct side side;

    (void)unused;
    side_serve(&side, parent, NULL);
    prepare(&side, 1);
    for (;;) {
        receive(&side);
        send_and_replenish(&side);
    }
}

static void run_batch(struct side *side)
{
    for (int i = 0; i < BATCH; i++) {
        send_and_replenish(side);
        receive(side);
    }
}

static void ping_pong(void)
{
    struct peer *server = peer_start(echo, NULL);
    struct side side;
    double messages = 0;

    side_dial(&side, server, NULL);
    prepare(&side, 0);
    for (int i = 0; i < WARM_UP_BATCHES; i++)
        run_batch(&side);

    int64_t began = now_us();
    while (now_us() - began < DURATION) {
        run_batch(&side);
        messages += 2 * BATCH;
    }
    printf("rpma_latency\t%.4g\tus\n", (double)(now_us() - began) / messages);
    fflush(stdout);
    peer_kill(server);
    side_close(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = { ISOLATED_TEST(ping_pong) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
