/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a recorded exchange. The head of version-1.txt describes the format. */
#ifndef WIRE_RECORDING_H
#define WIRE_RECORDING_H

#include "harness.h"

enum { LONGEST_FRAME = 70000 };

/* Bytes that differ from run to run. All placeholders of one name share a value. */
struct value {
    char name[16];
    bool known; /* in this run */
    size_t size;
    uint8_t bytes[8];
};

struct placeholder {
    size_t offset;
    struct value *value;
};

/* A hello or a frame. */
struct recorded {
    int line;
    bool by_dialler;
    size_t size;
    size_t fixed; /* only this many bytes must match; another release may differ in the rest */
    size_t placeholder_count;
    struct placeholder placeholders[4];
    uint8_t bytes[LONGEST_FRAME];
};

struct recording {
    const char *path;
    size_t count, value_count;
    struct recorded frames[96];
    struct value values[16];
};

/* Fails the test at a line that it cannot read. */
void recording_load(struct recording *recording, const char *path);

/* Fills the frame's placeholders. A value that is not known yet is first copied from `source`. */
void recorded_fill_in(struct recorded *frame, const uint8_t *source);

#endif
