/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The gate is a process-wide read-write lock, which every call into OpenSSL holds for reading.
 * fork() takes it for writing, so that the child does not inherit OpenSSL's internal locks in a
 * locked state. OpenSSL's clean-up at exit closes the gate permanently, because background threads
 * may still be running then.
 */
#pragma once

#include <stdbool.h>

/* Arranges for the gate to close before OpenSSL's clean-up. OpenSSL must be initialised. */
bool gate_watch_for_clean_up(void);

/* Takes the lock. Fails, without holding the lock, if OpenSSL has been cleaned up. */
int gate_enter(void);

/* Releases the lock, and returns `status`. */
int gate_leave(int status);
