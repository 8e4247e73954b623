/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes the handshake on both sides, from the first byte to the choice and set-up of a pipe. */
#include "fuzz.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_PROOF = 32 };

static weft_options choose_options(void)
{
    static const char *const lists[] = { "shm,tcp", "tcp", "shm", "tcp,shm" };
    weft_options options = { .size = sizeof options, .transports = CHOOSE_FROM(lists) };
    options.shm_dir = choose(2) ? P_tmpdir : NULL; /* no socket really goes there */
    return options;
}

static void pass_and_poll(enum side side)
{
    cable_pass_all(side);
    poll_once(side);
}

static void forge(enum side victim)
{
    const struct forgery *frame = rarely() ? forge_frame(victim) : forge_handshake_frame();
    cable_inject(victim, frame->bytes, frame->length);
}

/* Any local process can find the socket that sets up shm. */
static void connect_as_a_stranger(enum side side)
{
    uint8_t proof[MAX_PROOF];
    size_t length = choose(MAX_PROOF);
    int fd = world_call_newest();
    (void)side;
    if (fd < 0)
        return;
    attacked = true;
    choose_bytes(proof, length);
    if (length)
        send(fd, proof, length, MSG_NOSIGNAL);
    poll_once(LISTENER);
    close(fd);
}

static void damage(enum side victim)
{
    static step *const kinds[] = { cable_garble,         cable_garble,    cable_drop,
                                   cable_deafen,         cable_add_noise, cable_cut,
                                   connect_as_a_stranger };
    CHOOSE_FROM(kinds)(victim);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static step *const steps[] = { exchange, pass_and_poll, pass_and_poll, cable_pass_some, forge,
                                   damage,   pass_time,     manage,        post_operation };
    input_begin(data, size);
    weft_options dialler = choose_options();
    weft_options listener = choose_options();
    programs_open(&dialler, &listener);
    input_run(steps, COUNT_OF(steps));
    programs_close();
    return 0;
}
