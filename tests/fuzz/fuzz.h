/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the fuzz targets share. Each runs two real contexts in one thread, and reads its input as a
 * list of steps: calls of either program, the passing of time, and attacks on what lies between
 * the two. So any input reaches a deep state, and no seed has to spell out the protocol.
 */
#pragma once

#include "link/channel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))

_Noreturn void broken(const char *invariant, const char *file, int line);

/* The dialler or the listener: a context, and the program that uses it. */
enum side { DIALLER, LISTENER, SIDES };

static inline enum side other(enum side side)
{
    return side == DIALLER ? LISTENER : DIALLER;
}

/* ---- input.c. When the input is used up, every choice is 0. ---- */

typedef void step(enum side side);

void input_begin(const uint8_t *data, size_t size);

/* Takes steps from the table, each for either side, until the input is used up. */
void input_run(step *const *steps, size_t count);

/* Takes one step many times, with the same choices. */
void input_repeat(step *repeated, enum side side, size_t times);

size_t choose(size_t count);
void choose_bytes(void *bytes, size_t length);

#define CHOOSE_FROM(array) ((array)[choose(COUNT_OF(array))])

static inline bool rarely(void)
{
    return choose(8) == 7;
}

/* Mostly short, and at times longer than a window. */
size_t choose_length(void);
enum { MAX_LENGTH = WIRE_WINDOW + 64 * KIB };

/* Changes a few of the bytes. */
void garble(void *bytes, size_t length);

/* ---- arena.c: memory that Weft may touch only while it is lent. ---- */

struct block {
    uint8_t *data; /* null if the arena is used up */
    size_t length;
    enum use { USE_NONE, USE_READ, USE_WRITE } use;
};

struct block block_lend(size_t length, enum use use);
void block_take_back(struct block *block);

/* For when every block is back. */
void arena_check(void);

/* ---- world.c: the clock, chance and the network, as the engine sees them. ---- */

/* Set by every attack. Until then, neither side may accuse the other of anything. */
extern bool attacked;

void world_begin(void);
void world_end(void);

void world_advance(int64_t time);
step pass_time;

/* Connects to the socket of the listener, or to the one that was bound last; or returns -1. */
int world_call_listener(void);
int world_call_newest(void);

/* ---- cable.c: the dialler's latest TCP connection, with the bytes that are on their way. ---- */

/* The newest wire version that the hellos show, once the cable has rewritten them. */
extern uint8_t wire_version;

/* Cuts the one before. Returns the dialler's end, or -1 if nothing listens. */
int cable_lay(void);
void cable_remove(void);

/* Each acts on what travels to `side`. */
void cable_inject(enum side side, const void *bytes, size_t length);
void cable_deafen(enum side side);
step cable_pass_all, cable_pass_some, cable_garble, cable_drop, cable_add_noise, cable_cut;

/* ---- program.c ---- */

enum { ALLOCATED_AREA = 3 };

/* Chooses the features and the wire version, and opens both sides, which listen and dial. */
void programs_open(const weft_options *dialler, const weft_options *listener);

/* The same, and goes on until they have connections over `transport`, with receives posted. */
void programs_connect(const char *transport);

/* Checks that all that has begun comes to an end, and closes both sides. */
void programs_close(void);

void program_toggle_area(enum side side, size_t area);
step post_operation, post_receive, post_stream, manage, poll_once;

/* Both sides poll a few times, and the cable passes all. */
step exchange;

/* Null while the side is closed. */
struct context *context_of(enum side side);

/* One of the side's connections, or null; and a place in or near one of its regions. */
struct conn *choose_conn(enum side side);
weft_remote choose_remote(enum side side, size_t *room);

/* ---- forge.c ---- */

struct forgery {
    size_t length;
    uint8_t bytes[WIRE_MAX_HEADER + MAX_LENGTH];
};

/* A frame for `victim` that mostly fits its state, though its peer never sent it. */
const struct forgery *forge_frame(enum side victim);
const struct forgery *forge_handshake_frame(void);

/* A frame for no connection, which its receiver skips. */
const struct forgery *forge_filler(size_t length);
