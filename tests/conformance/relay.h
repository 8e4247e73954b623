/* SPDX-License-Identifier: BSD-3-Clause */
/* A TCP relay that splits and delays bytes. It moves only when called. */
#pragma once

#include "fixture.h"

enum relay_side { RELAY_DIALLER, RELAY_LISTENER };

void relay_open(uint16_t to_port, char address[WEFT_ADDRESS_SIZE]);

/* Forwards a piece of random size in a random direction, or pauses. */
void relay_step(uint64_t *chance);

/* Forwards some of what one side has sent, and returns how many bytes. */
size_t relay_pass(enum relay_side from);

void relay_cut(void);
void relay_close(void);
