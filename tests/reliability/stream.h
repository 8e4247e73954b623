/* SPDX-License-Identifier: BSD-3-Clause */
/* Checked traffic both ways on me.conn, for tests that disturb it meanwhile. */
#ifndef RELIABILITY_STREAM_H
#define RELIABILITY_STREAM_H

#include "fixture.h"

/* Both sides call it, once me.conn is there. */
void stream_begin(void);

/*
 * Both sides call it, as often as each other. Each sends a message and writes a block, of random
 * lengths; reads the block back; and checks what it got. `meanwhile`, unless null, runs with all of
 * that under way. Returns the bytes that this side's operations moved.
 */
size_t stream_round(void (*meanwhile)(void));

#endif
