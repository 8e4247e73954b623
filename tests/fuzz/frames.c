/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes the frame decoder and the state of connections, on a live link over the tcp pipe. */
#include "fuzz.h"

/* Cuts off the real peer, which would end the link on seeing the answer to a forged frame. */
static void forge(enum side victim)
{
    const struct forgery *frame = forge_frame(victim);
    cable_deafen(other(victim));
    cable_inject(victim, frame->bytes, frame->length);
}

static void forge_and_pass(enum side victim)
{
    forge(victim);
    cable_pass_all(victim);
    poll_once(victim);
}

static void forge_many(enum side victim)
{
    input_repeat(forge, victim, rarely() ? WIRE_MAX_REPLIES + 1 : 3);
}

static void damage(enum side victim)
{
    static step *const kinds[] = { cable_garble,    cable_garble, cable_drop,
                                   cable_add_noise, cable_cut,    forge_many };
    CHOOSE_FROM(kinds)(victim);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static step *const steps[] = { post_operation, post_operation,  post_receive, post_receive,
                                   post_stream,    manage,          exchange,     poll_once,
                                   pass_time,      cable_pass_some, forge,        forge_and_pass,
                                   forge_and_pass, damage };
    input_begin(data, size);
    programs_connect("tcp");
    input_run(steps, COUNT_OF(steps));
    programs_close();
    return 0;
}
