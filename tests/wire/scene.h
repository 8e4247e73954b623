/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two parts that between them cause every frame of the link protocol, over one TCP connection. They
 * use weft.h alone, check every effect, and take turns, so that no two frames cross.
 *
 * version-1.txt is a recording of them, so what they post must never change. For a later version of
 * the protocol, write another scene.
 */
#ifndef WIRE_SCENE_H
#define WIRE_SCENE_H

#include "../conformance/fixture.h"

/*
 * Each starts its part in a child process, and returns a TCP connection to it for the caller to
 * speak on. The dialler can make no second connection.
 */
int scene_start_listener(struct peer **child);
int scene_start_dialler(struct peer **child);

/* Writes it all, or fails. */
void write_all(int fd, const void *data, size_t length);

#endif
