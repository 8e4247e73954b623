/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing between ordinary and non-temporal stores, by timing both. */
#include "pipe/shm/bulk_copy.h"

#include <string.h>

#include "base/clock.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum {
    TRIAL_PERIOD = 128, /* copies per trial; trying the slower method then costs about 1% */
    MAX_VOTES = 2,      /* so that one interrupted copy decides nothing */
};

static void copy_non_temporal(uint8_t *to, const uint8_t *from, size_t length)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    memcpy(to, from, at);
    for (; length - at >= CACHE_LINE; at += CACHE_LINE)
        for (size_t part = at; part < at + CACHE_LINE; part += sizeof(__m128i))
            _mm_stream_si128((void *)(to + part), _mm_loadu_si128((const void *)(from + part)));
    memcpy(to + at, from + at, length - at);
    /* Orders the non-temporal stores before later stores; a release store does not. */
    _mm_sfence();
}

static void copy_by_method(bool non_temporal, uint8_t *to, const uint8_t *from, size_t length)
{
    if (non_temporal)
        copy_non_temporal(to, from, length);
    else
        memcpy(to, from, length);
}

/* Copies, and returns the cost in nanoseconds per MiB. */
static int64_t time_copy(bool non_temporal, uint8_t *to, const uint8_t *from, size_t length)
{
    int64_t start = clock_now_ns();
    copy_by_method(non_temporal, to, from, length);
    _mm_mfence(); /* completes the buffered stores before the clock is read */
    return (clock_now_ns() - start) * MIB / (int64_t)length;
}

/* Non-temporal stores must win by an eighth, because they also make the reader miss its cache. */
static void vote_on_method(struct bulk_copier *copier, int64_t ordinary, int64_t non_temporal)
{
    int change = 8 * ordinary > 9 * non_temporal ? 1 : -1;
    if (copier->votes * change < MAX_VOTES)
        copier->votes += change;
}

NOINLINE void bulk_copy(struct bulk_copier *copier, uint8_t *to, const uint8_t *from, size_t length)
{
    bool non_temporal = copier->votes > 0;
    unsigned phase = ++copier->copies % TRIAL_PERIOD;
    if (phase == TRIAL_PERIOD - 1) {
        copier->cost = time_copy(non_temporal, to, from, length);
    } else if (phase == 0) {
        int64_t other = time_copy(!non_temporal, to, from, length);
        vote_on_method(copier, non_temporal ? other : copier->cost,
                       non_temporal ? copier->cost : other);
    } else {
        copy_by_method(non_temporal, to, from, length);
    }
}

#else

void bulk_copy(struct bulk_copier *copier, uint8_t *to, const uint8_t *from, size_t length)
{
    (void)copier;
    memcpy(to, from, length);
}

#endif
