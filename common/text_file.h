/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a key file or a configuration file, whatever editor saved it. */
#pragma once

#include <stddef.h>

enum text_charset {
    /*
     * Only ASCII matters, so UTF-16 is decoded by dropping every zero byte. Fit for secrets: the
     * returned buffer is the only copy of the contents.
     */
    TEXT_ASCII,
    /* UTF-16 with a byte-order mark is converted. Zero bytes stay, for the caller to report. */
    TEXT_UTF8,
};

/*
 * Reads all of `fd` into a buffer from malloc(). Line ends become '\n' and no-break spaces become
 * spaces; byte-order marks and zero-width spaces are removed. A NUL follows the `*length` bytes,
 * and wiping those bytes wipes the whole text.
 *
 * Returns null with errno set on failure: EFBIG if the file has more than `limit` bytes.
 */
char *text_file_read(int fd, size_t limit, enum text_charset charset, size_t *length);
