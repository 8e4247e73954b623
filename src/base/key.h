/* SPDX-License-Identifier: BSD-3-Clause */
/* The key that admits peers, and its file. docs/security.md gives the format. */
#pragma once

#include "base/compiler.h"

enum { KEY_SIZE = 32 };

/* Reads the key file at `path`. `origin` names the setting that gave the path, for error texts. */
int key_load(uint8_t key[KEY_SIZE], const char *origin, const char *path);
