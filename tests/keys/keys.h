/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests of keys share. */
#ifndef TESTS_KEYS_H
#define TESTS_KEYS_H

#include "../conformance/fixture.h"

#define WITH_KEY(path) (&(weft_options){ .size = sizeof(weft_options), .key_file = (path) })

/* Moves to a new, empty directory, which is removed when this process exits. */
void enter_scratch_directory(void);

void write_file(const char *path, const void *bytes, size_t length);

/* Dials me.address from a new context with that key, or none. Returns the status and its reason. */
int probe_with(const char *key_file, char reason[WEFT_TEXT_SIZE]);

/* The test defines it, and plugin.c calls it. */
__attribute__((visibility("default"))) void while_loading(void);

#endif
