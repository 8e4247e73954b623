/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing between ordinary stores and those that bypass the cache. */
#include "pipe/shm/bulk_copy.h"

#include <string.h>

#include "base/clock.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum {
    TRIAL_PERIOD = 128, /* copies; a trial of the slower way then costs about 1% */
    MAX_VOTES = 2,      /* so that one interrupted copy decides nothing */
};

static void copy_past_cache(uint8_t *to, const uint8_t *from, size_t length)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    memcpy(to, from, at);
    for (; length - at >= CACHE_LINE; at += CACHE_LINE)
        for (size_t part = at; part < at + CACHE_LINE; part += sizeof(__m128i))
            _mm_stream_si128((void *)(to + part), _mm_loadu_si128((const void *)(from + part)));
    memcpy(to + at, from + at, length - at);
    _mm_sfence(); /* these stores alone are not ordered before later ones */
}

static void copy(bool bypass, uint8_t *to, const uint8_t *from, size_t length)
{
    if (bypass)
        copy_past_cache(to, from, length);
    else
        memcpy(to, from, length);
}

/* In nanoseconds for each MiB. */
static int64_t time_copy(bool bypass, uint8_t *to, const uint8_t *from, size_t length)
{
    int64_t start = clock_now_ns();
    copy(bypass, to, from, length);
    _mm_mfence(); /* so that the stores are done, and not just buffered */
    return (clock_now_ns() - start) * MIB / (int64_t)length;
}

/* Bypassing must win clearly, since it also sends the reader to main memory. */
static void vote(struct bulk_copier *copier, int64_t ordinary, int64_t bypassing)
{
    int change = 8 * ordinary > 9 * bypassing ? 1 : -1;
    if (copier->votes * change < MAX_VOTES)
        copier->votes += change;
}

NOINLINE void bulk_copy(struct bulk_copier *copier, uint8_t *to, const uint8_t *from, size_t length)
{
    bool bypass = copier->votes > 0;
    unsigned phase = ++copier->copies % TRIAL_PERIOD;
    if (phase == TRIAL_PERIOD - 1) {
        copier->cost = time_copy(bypass, to, from, length);
    } else if (phase == 0) {
        int64_t other = time_copy(!bypass, to, from, length);
        vote(copier, bypass ? other : copier->cost, bypass ? copier->cost : other);
    } else {
        copy(bypass, to, from, length);
    }
}

#else

void bulk_copy(struct bulk_copier *copier, uint8_t *to, const uint8_t *from, size_t length)
{
    (void)copier;
    memcpy(to, from, length);
}

#endif
