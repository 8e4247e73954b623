/* SPDX-License-Identifier: BSD-3-Clause */
/* Compares the drop-in that this file is linked with against the native API, in a ping-pong. */
#include "ping_pong.h"

#include "../native.h"
#include "../turns.h"

struct api {
    void (*send)(uint64_t word);
    uint64_t (*receive)(void);
};

static bool is_client;
static weft_queue *queue;
static weft_conn *conn;

static void send_natively(uint64_t word)
{
    static uint64_t out;
    out = word;
    must(weft_send(conn, &out, sizeof out, 0, WEFT_SILENT));
}

static uint64_t receive_natively(void)
{
    static uint64_t in;
    weft_event event;
    must(weft_recv(conn, &in, sizeof in, 0));
    while (must(weft_poll(queue, &event, 1)) == 0)
        continue;
    must_succeed(&event);
    return in;
}

static uint64_t ping_pong_turn(void *state, uint64_t count)
{
    const struct api *api = state;
    for (uint64_t n = 1; n <= count; n++) {
        if (is_client)
            api->send(n);
        MUST(api->receive() != n);
        if (!is_client)
            api->send(n);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "give the seconds to run for");
    struct api drop_in = { send_message, receive_message };
    struct api native = { send_natively, receive_natively };
    struct contest contest = {
        .label = "8",
        .rounds = CONTEST_ROUNDS,
        .turn_seconds = parse_positive(argv[1]) / TURNS_PER_DURATION,
        .least_count = 1,
        .messages = 2,
        .contenders = { { "weft", ping_pong_turn, .state = &drop_in },
                        { "lone", ping_pong_turn, .state = &native } },
    };
    is_client = fork_for_turns();
    connect_side(is_client);
    conn = connect_native(is_client, &queue);
    run_contest(&contest);
    end_pair();
}
