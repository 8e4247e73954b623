/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocking until a descriptor is readable. */
#pragma once

#include <stdint.h>

enum wake_cause { WOKEN_BY_TIME, WOKEN_BY_EVENT, WOKEN_BY_LOOP, WOKEN_BY_SIGNAL };

/*
 * Sleeps until `event_fd` or `loop_fd` is readable, and clears `event_fd`. Either may be -1. It may
 * return early.
 */
enum wake_cause sleep_on(int event_fd, int loop_fd, int64_t timeout);
