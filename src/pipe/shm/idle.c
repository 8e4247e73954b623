/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Giving back the pages of an idle ring. Only its writer can, and only those that the reader has
 * freed. So one timer on each side publishes the reader's exact position, and drops the writer's
 * free pages once it has stood still. It runs only after traffic that was worth it.
 */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "pipe/shm/shm.h"

#define IDLE_PERIOD (500 * MILLISECOND)
#define LONGEST_PERIOD (60 * SECOND) /* while the peer, which may be stopped, has bytes to read */

enum { IDLE_BYTES = 12 * KIB }; /* what a ring may carry before the timer starts again */

static void check_idleness(struct timer *timer);

static void start_timer(struct shm *shm, int64_t period)
{
    shm->idle.period = period;
    loop_start_timer(shm->pipe.host.loop, &shm->idle.timer, period, check_idleness);
}

void shm_watch_use(struct shm *shm, struct ring_end *end, size_t length)
{
    uint64_t since = end == &shm->writer ? shm->idle.written : shm->idle.read;
    if (timer_running(&shm->idle.timer))
        return;
    if (ring_position(end) + ring_run_size(length) >= since + IDLE_BYTES)
        start_timer(shm, IDLE_PERIOD);
    else if (end->limit - end->at > IDLE_BYTES)
        end->limit = end->at + (since + IDLE_BYTES - ring_position(end));
}

/* The pages that lie wholly behind the word at `after`, and before `end`. */
static void drop_pages(uint8_t *after, const uint8_t *end)
{
    memory_drop_pages(after + 1, end, MADV_REMOVE);
}

/*
 * Zeroes are the mark that ends a lap when the tag is 0. So the two words stay that the reader can
 * poll unchecked: the next mark, and a lap's first. Returns how many bytes are not freed.
 */
static uint64_t drop_free_pages(struct ring_end *writer)
{
    uint8_t *bytes = writer->ring->bytes;
    uint64_t in_use = ring_position(writer) - LOAD_ACQUIRE(writer->ring->freed);
    ring_update_limit(writer);
    drop_pages(writer->at, writer->limit);
    if (in_use < (size_t)(writer->at - bytes))
        drop_pages(bytes, writer->at - in_use);
    return in_use;
}

static void check_idleness(struct timer *timer)
{
    struct shm *shm = CONTAINER_OF(timer, struct shm, idle.timer);
    bool has_written = shm->idle.written != ring_position(&shm->writer);
    bool has_read = shm->idle.read != ring_position(&shm->reader) || shm->pipe.in_length;
    shm->idle.written = ring_position(&shm->writer);
    shm->idle.read = ring_position(&shm->reader);
    if (!shm->pipe.in_length) {
        ring_free(&shm->reader);
        shm_announce_room(shm);
    }
    bool peer_lags = !has_written && drop_free_pages(&shm->writer) > IDLE_BYTES;
    if (has_written || has_read) {
        start_timer(shm, IDLE_PERIOD);
    } else if (peer_lags) {
        start_timer(shm, (int64_t)min_size(2 * (size_t)shm->idle.period, LONGEST_PERIOD));
    } else {
        shm_watch_use(shm, &shm->writer, 0);
        shm_watch_use(shm, &shm->reader, 0);
    }
}
