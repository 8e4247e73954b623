/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Returning the pages of an idle ring to the kernel. Only the ring's writer can do so, and only for
 * space that the reader has freed. Each side has one timer with two tasks: it publishes the exact
 * position of this side's reader, and it drops the free pages of this side's writer if nothing was
 * written for a whole period. The timer runs only after enough traffic to have dirtied some pages.
 */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "pipe/shm/shm.h"

#define IDLE_PERIOD (500 * MILLISECOND)
#define LONGEST_PERIOD (60 * SECOND) /* the back-off limit while the peer has unread bytes */

enum { IDLE_BYTES = 12 * KIB }; /* the traffic that restarts the timer */

static void shm_check_idle(struct timer *timer);

static void start_idle_timer(struct shm *shm, int64_t period)
{
    shm->idle.period = period;
    loop_start_timer(shm->pipe.host.loop, &shm->idle.timer, period, shm_check_idle);
}

void shm_track_use(struct shm *shm, struct ring_end *end, size_t length)
{
    uint64_t since = end == &shm->writer ? shm->idle.written : shm->idle.read;
    if (timer_running(&shm->idle.timer))
        return;
    if (ring_position(end) + ring_entry_size(length) >= since + IDLE_BYTES)
        start_idle_timer(shm, IDLE_PERIOD);
    else if (end->limit - end->at > IDLE_BYTES)
        end->limit = end->at + (since + IDLE_BYTES - ring_position(end));
}

/* Drops the whole pages between `after` and `end`, but not the page that contains `after`. */
static void drop_ring_pages(uint8_t *after, const uint8_t *end)
{
    memory_drop_pages(after + 1, end, MADV_REMOVE);
}

/*
 * Returns the number of bytes that the reader has not freed. A dropped page reads as zeroes, which
 * look like an end-of-lap mark once the tag has wrapped to 0. So two pages are kept, whose words
 * the reader may poll before the writer has checked them: the page of the next mark, and the ring's
 * first.
 */
static uint64_t drop_free_pages(struct ring_end *writer)
{
    uint8_t *bytes = writer->ring->bytes;
    /* Acquire: the reader's loads from the freed pages precede their removal. */
    uint64_t in_use = ring_position(writer) - LOAD_ACQUIRE(writer->ring->freed);
    ring_update_limit(writer);
    drop_ring_pages(writer->at, writer->limit);
    if (in_use < (size_t)(writer->at - bytes))
        drop_ring_pages(bytes, writer->at - in_use);
    return in_use;
}

static void shm_check_idle(struct timer *timer)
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
        start_idle_timer(shm, IDLE_PERIOD);
    } else if (peer_lags) {
        start_idle_timer(shm, (int64_t)min_size(2 * (size_t)shm->idle.period, LONGEST_PERIOD));
    } else {
        shm_track_use(shm, &shm->writer, 0);
        shm_track_use(shm, &shm->reader, 0);
    }
}
