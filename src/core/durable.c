/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Persistent memory is written back at once, while the lines are in the cache. For a file, each
 * connection keeps the span that it has dirtied in each region; the kernel skips the clean pages.
 */
#include "core/durable.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/memory.h"
#include "core/conn.h"

struct dirty_range {
    struct dirty_range *next;
    weft_region *region;
    uint8_t *start, *end;
    bool failed;
};

struct sync {
    struct job job;
    struct dirty_range *ranges;
    void (*done)(void *user, int status);
    void *user;
};

static void free_ranges(struct dirty_range *range)
{
    for (struct dirty_range *next = NULL; range; range = next) {
        next = range->next;
        free(range);
    }
}

/* Also drops those of closed regions, whose memory may be gone or be something else by now. */
static struct dirty_range *find_range(struct conn *conn, const weft_region *region)
{
    for (struct dirty_range **at = &conn->dirty; *at;) {
        struct dirty_range *range = *at;
        if (range->region == region)
            return range;
        if (region_is_open(range->region)) {
            at = &range->next;
        } else {
            *at = range->next;
            free(range);
        }
    }
    return NULL;
}

int durable_note_write(struct conn *conn, const struct region *region, uint8_t *data, size_t length)
{
    if (region->storage == STORAGE_PMEM) {
        storage_persist(data, length);
        return 0;
    }
    struct dirty_range *range = find_range(conn, region->handle);
    if (!range) {
        range = malloc(sizeof *range);
        if (!range)
            return fail_with(WEFT_E_NO_MEMORY);
        *range = (struct dirty_range){ conn->dirty, region->handle, data, data };
        conn->dirty = range;
    }
    if (data < range->start)
        range->start = data;
    if (data + length > range->end)
        range->end = data + length;
    return 0;
}

static void sync_ranges(struct job *job)
{
    for (struct dirty_range *range = CONTAINER_OF(job, struct sync, job)->ranges; range;
         range = range->next) {
        uint8_t *page = range->start - (uintptr_t)range->start % memory_page_size();
        range->failed = msync(page, (size_t)(range->end - page), MS_SYNC) < 0;
    }
}

static void finish_sync(struct job *job, int status)
{
    struct sync *sync = CONTAINER_OF(job, struct sync, job);
    /* A region that was closed meanwhile may have been unmapped before its turn came. */
    for (struct dirty_range *range = sync->ranges; range && status == 0; range = range->next) {
        if (!region_is_open(range->region))
            status = WEFT_E_NO_REGION;
        else if (range->failed)
            status = WEFT_E_STORAGE;
    }
    if (sync->done)
        sync->done(sync->user, status);
    free_ranges(sync->ranges);
    free(sync);
}

int durable_start_sync(struct conn *conn, void (*done)(void *user, int status), void *user,
                       struct sync **sync)
{
    *sync = NULL;
    find_range(conn, NULL);
    if (!conn->dirty)
        return 0;
    struct sync *made = malloc(sizeof *made);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    *made = (struct sync){ .job = { .run = sync_ranges, .finish = finish_sync },
                           .ranges = conn->dirty,
                           .done = done,
                           .user = user };
    int status = job_start(&conn->context->jobs, &made->job);
    if (status < 0) {
        free(made);
        return status;
    }
    conn->dirty = NULL;
    *sync = made;
    return 0;
}

void durable_abandon(struct sync *sync)
{
    sync->done = NULL;
}

void durable_forget(struct conn *conn)
{
    free_ranges(conn->dirty);
    conn->dirty = NULL;
}
