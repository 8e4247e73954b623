/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A log of text lines, kept in two files: one by log_append, and one by log_replica.
 *
 * Both files grow by the same two steps:
 *
 *     1. put the new records behind the old ones, and make them durable;
 *     2. raise `length` with one 8-byte store, and make that durable.
 *
 * Only what `length` covers is in the log. So a crash at any moment leaves whole records, perhaps
 * with a torn tail behind them, which nobody reads and the next append overwrites.
 */
#ifndef LOG_H
#define LOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOG_MAGIC 0x313030676f6c7477 /* "wtlog001" */

enum { LOG_CAPACITY = 64 << 20 };

struct log_header {
    uint64_t magic;
    _Atomic uint64_t length; /* of the records, in bytes */
};

/* The whole file. */
struct log {
    _Alignas(4096) struct log_header header;
    _Alignas(4096) char records[LOG_CAPACITY];
};

bool log_header_is_sound(const struct log_header *header);

/* These end the program if they fail. */

/* Maps the file for reading; a program may be appending to it. */
const struct log *log_open_to_read(const char *path);

/* Maps the file for this program alone to change, and creates it if need be. */
struct log *log_open(const char *path);

/* Returns once the records are in this copy of the log, and on storage. */
void log_append(struct log *log, const char *records, size_t length);

#endif
