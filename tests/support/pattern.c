/* SPDX-License-Identifier: BSD-3-Clause */
/* Test data, and assertions that say where it differs. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD sizeof(uint64_t)

void fail_at(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    print_error("%s:%d: %s\n", file, line, text);
    _fail(file, line);
    abort();
}

/* No byte is zero, so that even one byte differs from fresh memory. */
static uint64_t pattern_word(uint64_t seed, size_t offset)
{
    uint64_t word = (seed * UINT64_C(0xd1342543de82ef95) + offset) * UINT64_C(0x9e3779b97f4a7c15);
    return (word ^ word >> 29) | UINT64_C(0x8080808080808080);
}

void pattern_fill(void *data, size_t length, uint64_t seed)
{
    uint8_t *bytes = data;
    size_t offset = 0;
    for (; length - offset >= WORD; offset += WORD) {
        uint64_t word = pattern_word(seed, offset);
        memcpy(bytes + offset, &word, WORD);
    }
    uint64_t last = pattern_word(seed, offset);
    if (offset < length)
        memcpy(bytes + offset, &last, length - offset);
}

void *zeroes_new(size_t length)
{
    void *data = calloc(1, length ? length : 1);
    if (!data)
        fail_at(__FILE__, __LINE__, "no memory for %zu bytes", length);
    return data;
}

void *pattern_new(size_t length, uint64_t seed)
{
    void *data = zeroes_new(length);
    pattern_fill(data, length, seed);
    return data;
}

void check_pattern(const void *data, size_t length, uint64_t seed, const char *file, int line)
{
    const uint8_t *bytes = data;
    size_t offset = 0;
    for (; length - offset >= WORD; offset += WORD) {
        uint64_t word;
        memcpy(&word, bytes + offset, WORD);
        if (word != pattern_word(seed, offset))
            break;
    }
    /* What remains begins with the word that differs, or is less than a word. */
    uint64_t word = pattern_word(seed, offset);
    uint8_t expected[WORD];
    memcpy(expected, &word, WORD);
    for (size_t i = 0; i < WORD && offset + i < length; i++)
        if (bytes[offset + i] != expected[i])
            fail_at(file, line, "byte %zu of %zu is %#x, not %#x", offset + i, length,
                    bytes[offset + i], expected[i]);
}

void check_filled(const void *data, size_t length, uint8_t byte, const char *file, int line)
{
    const uint8_t *bytes = data;
    if (length == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, length - 1) == 0))
        return;
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != byte)
            fail_at(file, line, "byte %zu of %zu is %#x, not %#x", i, length, bytes[i], byte);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (!strstr(text, part))
        fail_at(file, line, "\"%s\" does not contain \"%s\"", text, part);
}
