/* SPDX-License-Identifier: BSD-3-Clause */
/* Durable flushes at the target: tracking what a connection has written, and syncing it. */
#pragma once

#include "base/job.h"
#include "storage/backing.h"

/* A context's syncs in flight. The context's lock guards it. */
struct syncer {
    struct jobs *jobs;
    void *file_queues; /* a tsearch() tree of the files that are being synced */
    /* Held by a job while it writes back persistent memory, to keep the region from closing. */
    pthread_mutex_t persisting;
};

/* What a flush needs to know of a region. `backing` is valid only while `handle` is open. */
struct durable_region {
    const weft_region *handle;
    const struct backing *backing;
    uint32_t key;
    enum storage storage;
};

struct dirty_spans; /* what one connection has written and not flushed; null while that is nothing
                     */
struct sync;        /* one flush in flight */

typedef void sync_done(void *user, int status);

void syncer_init(struct syncer *syncer, struct jobs *jobs);

/* Call it after closing the handle of a STORAGE_PMEM region. No job touches the region afterwards.
 */
void syncer_quiesce(struct syncer *syncer);

/* Records a peer's write to a region whose storage is not STORAGE_NONE. */
int durable_note_write(struct dirty_spans **dirty, struct durable_region region, uint8_t *data,
                       size_t length);

/*
 * Records the range that a flush names. The range starts inside the region. Its length comes from
 * the peer unchecked, and is cut at the region's end.
 */
int durable_note_range(struct dirty_spans **dirty, struct durable_region region, uint8_t *data,
                       size_t length);

/*
 * Starts to sync everything recorded in `*dirty`. If there is nothing to wait for, `*sync` is null
 * and the result is the flush's status. Otherwise the loop calls `done` with that status, unless
 * durable_abandon() comes first.
 */
int durable_start_sync(struct syncer *syncer, struct dirty_spans **dirty, sync_done *done,
                       void *user, struct sync **sync);
void durable_abandon(struct sync *sync);

/* Frees `*dirty` without syncing, and makes it null. */
void durable_forget(struct dirty_spans **dirty);
