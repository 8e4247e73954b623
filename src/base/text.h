/* SPDX-License-Identifier: BSD-3-Clause */
/* Bounded strings. All of these cut what does not fit, and end the result with a NUL. */
#pragma once

#include "base/compiler.h"

void text_format(char *text, size_t size, const char *format, ...) PRINTF(3, 4);
void text_append(char *text, size_t size, const char *format, ...) PRINTF(3, 4);
void text_copy(char *text, size_t size, const char *from);

/* Copies text from a peer, which may end up on a terminal, as printable ASCII. */
void text_copy_foreign(char *text, size_t size, const void *from, size_t length);

/* Copies `length` bytes without the white space around them. False if they did not fit. */
bool text_copy_trimmed(char *text, size_t size, const char *from, size_t length);
