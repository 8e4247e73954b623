/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The scene: a dialler's script and a listener's, which together cause every frame that crosses one
 * TCP connection. They use only weft.h, check every effect, and take turns, so that no two frames
 * cross.
 *
 * The files version-N.txt are recordings of the scene, so what the scripts post in those versions
 * must never change. For a later version of the protocol, add steps that only it plays.
 */
#ifndef WIRE_SCENE_H
#define WIRE_SCENE_H

#include "../conformance/fixture.h"

/*
 * Each starts one script for that wire version in a child process, and returns a TCP connection to
 * the child, on which the caller plays the other side. The dialler cannot make a second connection.
 */
int scene_start_listener(struct peer **child, int version);
int scene_start_dialler(struct peer **child, int version);

/* Writes all the bytes, or fails the test. */
void write_all(int fd, const void *data, size_t length);

#endif
