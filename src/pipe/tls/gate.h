/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every use of OpenSSL passes this gate, any number at once. fork() shuts it for a moment, lest a
 * child find OpenSSL's own locks taken. OpenSSL's clean-up at exit shuts it for good, since
 * background threads may still be at work then.
 */
#pragma once

#include <stdbool.h>

/* After OpenSSL has been initialised. */
bool gate_watch_for_clean_up(void);

int gate_enter(void);

/* Returns `status`. */
int gate_leave(int status);
