/* SPDX-License-Identifier: BSD-3-Clause */
/* Durable flushes at the target: what a connection has written, and getting it to storage. */
#pragma once

#include "core/region.h"

struct conn;
struct sync;

/* The peer has written there, in a region whose storage is not STORAGE_NONE. */
int durable_note_write(struct conn *conn, const struct region *region, uint8_t *data,
                       size_t length);

/*
 * Starts to sync what has been noted, and the range that the flush names. That starts in its open
 * region; its length is the peer's operand, unchecked. If nothing needs waiting for, `*sync` is
 * null and the result is the flush's status. Otherwise `done` is called from the loop with that
 * status, unless the sync is abandoned first.
 */
int durable_start_sync(struct conn *conn, weft_buffer range, void (*done)(void *user, int status),
                       void *user, struct sync **sync);
void durable_abandon(struct sync *sync);

void durable_forget(struct conn *conn);
