/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the fuzz targets share. Each target runs two real contexts in one thread, and reads its
 * input as a list of steps: an API call by either program, a jump of the clock, or an attack on the
 * TCP stream or shared memory between them. So any input reaches a deep state, and no seed has to
 * spell out the protocol.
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

/* Runs steps until the input is used up. The input picks each step from the table, and its side. */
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

/* Returns a length that is usually short, and sometimes longer than a window. */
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

/* Checks the guard bytes, and resets the arena. Every block must have been taken back. */
void arena_check(void);

/* ---- world.c: the engine's simulated clock, random numbers and network. ---- */

/* Set by every attack. While it is false, a protocol error on either side is a bug. */
extern bool attacked;

void world_begin(void);
void world_end(void);

void world_advance(int64_t time);
step pass_time;

/*
 * Connect to the listener's socket, or to the socket that was bound last. Both return -1 on
 * failure.
 */
int world_call_listener(void);
int world_call_newest(void);

/* ---- cable.c: a relay in the dialler's latest TCP connection. ---- */

/* The newest wire version that the hellos show, once the cable has rewritten them. */
extern uint8_t wire_version;

/* Replaces the cable with a new one. Returns the dialler's socket, or -1 if nothing listens. */
int cable_lay(void);
void cable_remove(void);

/* Each acts on the bytes in flight to `side`. */
void cable_inject(enum side side, const void *bytes, size_t length);
void cable_deafen(enum side side);
step cable_pass_all, cable_pass_some, cable_garble, cable_drop, cable_add_noise, cable_cut;

/* ---- program.c ---- */

enum { ALLOCATED_AREA = 3 };

/* Chooses the features and the wire version, and opens both sides, which listen and dial. */
void programs_open(const weft_options *dialler, const weft_options *listener);

/* Like programs_open(), then runs until both have connections over `transport`, with receives. */
void programs_connect(const char *transport);

/* Checks that every connection and operation ends, and closes both sides. */
void programs_close(void);

void program_toggle_area(enum side side, size_t area);
step post_operation, post_receive, post_stream, manage, poll_once;

/* Both sides poll a few times, and the cable delivers everything. */
step exchange;

/* Null while the side is closed. */
struct context *context_of(enum side side);

/* Returns one of the side's connections, or null. */
struct conn *choose_conn(enum side side);
/*
 * Returns an address in or near one of the side's regions, and the bytes left from there in
 * `*room`.
 */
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
