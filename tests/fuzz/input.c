/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the fuzzer's input as choices and steps. */
#include "fuzz.h"

#include <stdio.h>

enum {
    MAX_STEPS = 3000, /* enough to pass the engine's limits, and to go round a ring */
    LOOP_CODE = 0xf3, /* starts a loop; loops are slow, so not a byte that the fuzzer favours */
    MAX_LOOP_STEPS = 4,
    LOOP_SCALES = 12,
};

static struct {
    const uint8_t *data;
    size_t size, used, steps;
} input;

void broken(const char *invariant, const char *file, int line)
{
    fprintf(stderr, "%s:%d: does not hold: %s\nthe last error was: %s\n", file, line, invariant,
            weft_last_error());
    abort();
}

void input_begin(const uint8_t *data, size_t size)
{
    input.data = data;
    input.size = size;
    input.used = input.steps = 0;
}

static uint8_t next_byte(void)
{
    return input.used < input.size ? input.data[input.used++] : 0;
}

size_t choose(size_t count)
{
    size_t value = 0;
    for (size_t range = 1; range < count; range <<= 8)
        value = value << 8 | next_byte();
    return value % count;
}

void choose_bytes(void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = next_byte();
}

size_t choose_length(void)
{
    static const size_t limits[] = { 64, 64, 64, 64, 64, 256, 256, 4096, 48 * KIB, MAX_LENGTH };
    return choose(CHOOSE_FROM(limits));
}

void garble(void *bytes, size_t length)
{
    if (!length)
        return;
    size_t offset = choose(rarely() ? length : min_size(length, 128));
    uint8_t *place = (uint8_t *)bytes + offset;
    static const size_t counts[] = { 0, 1, 1, 2, 4, 8 };
    size_t count = CHOOSE_FROM(counts);
    if (count)
        choose_bytes(place, min_size(count, length - offset));
    else
        *place += (uint8_t)(choose(2) ? 1 : -1);
    attacked = true;
}

void input_repeat(step *repeated, enum side side, size_t times)
{
    for (size_t start = input.used; times-- && input.steps++ < MAX_STEPS;) {
        input.used = start;
        repeated(side);
    }
}

static void take_step(step *const *steps, size_t count, uint8_t code)
{
    input.steps++;
    steps[code / SIDES % count](code % SIDES);
}

/* Repeats the next few steps, so that a short input can fill a queue or a ring. */
static void take_loop(step *const *steps, size_t count)
{
    size_t length = 1 + choose(MAX_LOOP_STEPS);
    size_t times = ((size_t)1 << choose(LOOP_SCALES)) + 2;
    for (size_t start = input.used; times-- && input.steps < MAX_STEPS;) {
        input.used = start;
        for (size_t i = 0; i < length; i++)
            take_step(steps, count, next_byte());
    }
}

void input_run(step *const *steps, size_t count)
{
    while (input.used < input.size && input.steps < MAX_STEPS) {
        uint8_t code = next_byte();
        if (code == LOOP_CODE)
            take_loop(steps, count);
        else
            take_step(steps, count, code);
    }
}
