/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Persistent memory is written back at each write, while the lines are in the cache. For a file,
 * each connection keeps one span for each region: the range from its lowest to its highest written
 * byte. The kernel skips the clean pages in it.
 *
 * A flush is cut into parts, each within one mapping. A context runs one job at a time for each
 * file. That job takes all the parts that wait for the file, and covers them with one msync().
 */
#include "storage/durable.h"

#include <search.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/handle.h"
#include "base/map.h"

enum {
    PMEM_STEP = 64 * KIB, /* a longer range would hold up the loop, so a job persists it */
    FIRST_PRUNE = 16,
};

struct span {
    struct fifo_node node;
    struct durable_region region;
    uint8_t *start, *end;
};

struct dirty_spans {
    struct fifo all;
    struct map by_key;
    size_t prune_at; /* the count at which the spans of closed regions are next dropped */
};

/* One flush. */
struct sync {
    size_t parts_left;
    int status;
    sync_done *done;
    void *user;
};

struct part {
    struct fifo_node node;
    struct sync *sync;
    const weft_region *region;
    struct segment bytes; /* its file is null for persistent memory */
    int status;
};

/*
 * The parts that wait for one file. The job, on its own thread, changes only `running` and
 * `window`.
 */
struct file_queue {
    struct file *file; /* null for persistent memory */
    struct syncer *syncer;
    struct fifo waiting, running;
    struct window window;
    struct job job;
};

/* ---- What a connection has written ---- */

static struct span *pop_span(struct fifo *spans)
{
    return spans->head ? CONTAINER_OF(fifo_pop(spans), struct span, node) : NULL;
}

/* Bounds the memory of a connection that writes to one region after another and never flushes. */
static void prune_spans(struct dirty_spans *dirty)
{
    struct fifo old = dirty->all;
    dirty->all = (struct fifo){ 0 };
    for (struct span *span = NULL; (span = pop_span(&old));) {
        if (handle_is_open(span->region.handle)) {
            fifo_push(&dirty->all, &span->node);
        } else {
            map_remove(&dirty->by_key, span->region.key);
            free(span);
        }
    }
    dirty->prune_at = 2 * dirty->by_key.count + FIRST_PRUNE;
}

/* A new span has a null region handle. Null if memory has run out. */
static struct span *span_for(struct dirty_spans **owner, uint32_t key)
{
    if (!*owner)
        *owner = calloc(1, sizeof **owner);
    struct dirty_spans *dirty = *owner;
    struct span *span = dirty ? map_get(&dirty->by_key, key) : NULL;
    if (span || !dirty)
        return span;
    if (dirty->by_key.count >= dirty->prune_at)
        prune_spans(dirty);
    span = calloc(1, sizeof *span);
    if (!span || map_put(&dirty->by_key, key, span) < 0) {
        free(span);
        return NULL;
    }
    fifo_push(&dirty->all, &span->node);
    return span;
}

static int widen_span(struct dirty_spans **dirty, struct durable_region region, uint8_t *data,
                      size_t length)
{
    struct span *span = span_for(dirty, region.key);
    if (!span)
        return fail_with(WEFT_E_NO_MEMORY);
    if (span->region.handle !=
        region.handle) { /* a new span, or a closed region had the same key */
        span->region = region;
        span->start = span->end = data;
    }
    if (data < span->start)
        span->start = data;
    if (data + length > span->end)
        span->end = data + length;
    return 0;
}

int durable_note_write(struct dirty_spans **dirty, struct durable_region region, uint8_t *data,
                       size_t length)
{
    if (region.storage != STORAGE_PMEM)
        return widen_span(dirty, region, data, length);
    storage_persist(data, length);
    return 0;
}

/* A range past the region's end is no error: librpma programs name such ranges. */
int durable_note_range(struct dirty_spans **dirty, struct durable_region region, uint8_t *data,
                       size_t length)
{
    const struct backing *backing = region.backing;
    length = min_size(length, backing->length - (size_t)(data - backing->data));
    for (const struct segment *segment = backing->segments; segment; segment = segment->next)
        if (segment->file->failed)
            return WEFT_E_STORAGE;
    if (!length || region.storage == STORAGE_NONE)
        return 0;
    return length > PMEM_STEP ? widen_span(dirty, region, data, length)
                              : durable_note_write(dirty, region, data, length);
}

void durable_forget(struct dirty_spans **dirty)
{
    if (!*dirty)
        return;
    while ((*dirty)->all.head)
        free(pop_span(&(*dirty)->all));
    map_free(&(*dirty)->by_key);
    free(*dirty);
    *dirty = NULL;
}

/* ---- The job ---- */

static struct part *part_at(struct fifo_node *node)
{
    return node ? CONTAINER_OF(node, struct part, node) : NULL;
}

static size_t length_of(const struct part *part)
{
    return (size_t)(part->bytes.end - part->bytes.start);
}

static int persist_if_open(struct syncer *syncer, const weft_region *region, const void *data,
                           size_t length)
{
    pthread_mutex_lock(&syncer->persisting);
    bool open = handle_is_open(region);
    if (open)
        storage_persist(data, length);
    pthread_mutex_unlock(&syncer->persisting);
    return open ? 0 : WEFT_E_NO_REGION;
}

void syncer_quiesce(struct syncer *syncer)
{
    pthread_mutex_lock(&syncer->persisting);
    pthread_mutex_unlock(&syncer->persisting);
}

static void persist_parts(struct job *job)
{
    struct file_queue *queue = CONTAINER_OF(job, struct file_queue, job);
    for (struct part *part = part_at(queue->running.head); part; part = part_at(part->node.next)) {
        size_t length = length_of(part);
        for (size_t at = 0; at < length && part->status == 0; at += PMEM_STEP)
            part->status = persist_if_open(queue->syncer, part->region, part->bytes.start + at,
                                           min_size(PMEM_STEP, length - at));
    }
}

static void sync_parts(struct job *job)
{
    struct file_queue *queue = CONTAINER_OF(job, struct file_queue, job);
    for (struct part *part = part_at(queue->running.head); part; part = part_at(part->node.next)) {
        if (part->status < 0 || (part->bytes.in_window && queue->window.mapping))
            continue;
        /* msync() succeeds and does nothing if the file was opened for reading only. */
        part->status = part->bytes.writable
                           ? file_sync_memory(queue->file, part->bytes.start, length_of(part))
                           : WEFT_E_NOT_DURABLE;
    }
    /* The window is synced last, so that it also reports errors from the syncs above. */
    int status = file_sync_window(queue->file, &queue->window);
    for (struct part *part = part_at(queue->running.head); part; part = part_at(part->node.next)) {
        if (status < 0)
            part->status = status;
    }
}

/* ---- The queue of a file ---- */

static void end_one_part(struct sync *sync, int status)
{
    if (sync->status == 0)
        sync->status = status;
    if (--sync->parts_left)
        return;
    if (sync->done)
        sync->done(sync->user, sync->status);
    free(sync);
}

/* A part fails if its region was closed meanwhile: the job may have synced unrelated memory. */
static void end_parts(struct file_queue *queue, int status)
{
    file_unmap_window(&queue->window);
    while (queue->running.head) {
        struct part *part = CONTAINER_OF(fifo_pop(&queue->running), struct part, node);
        if (!handle_is_open(part->region))
            part->status = WEFT_E_NO_REGION;
        end_one_part(part->sync, status < 0 ? status : part->status);
        free(part);
    }
}

/* Maps one window over all running parts. The lock is held, so open regions stay mapped. */
static void map_window(struct file_queue *queue)
{
    const struct segment *first = NULL;
    uint64_t end = 0;
    for (struct part *part = part_at(queue->running.head); part; part = part_at(part->node.next)) {
        if (!handle_is_open(part->region))
            part->status = WEFT_E_NO_REGION;
        if (part->status < 0 || !part->bytes.in_window)
            continue;
        if (!first || part->bytes.offset < first->offset)
            first = &part->bytes;
        end = max_size(end, part->bytes.offset + length_of(part));
    }
    if (first)
        queue->window = file_map_window(queue->file, first->start, first->offset, end);
}

static int compare_queues(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct file_queue *)left)->file;
    uintptr_t b = (uintptr_t)((const struct file_queue *)right)->file;
    return (a > b) - (a < b);
}

/* Starts a job for the waiting parts. Frees the queue if there are none, or if the start fails. */
static void start_next_sync(struct file_queue *queue)
{
    queue->running = queue->waiting;
    queue->waiting = (struct fifo){ 0 };
    if (queue->running.head) {
        map_window(queue);
        int status = job_start(queue->syncer->jobs, &queue->job);
        if (status == 0)
            return;
        end_parts(queue, status);
    }
    tdelete(queue, &queue->syncer->file_queues, compare_queues);
    if (queue->file)
        file_release(queue->file);
    free(queue);
}

static void finish_sync_job(struct job *job, int status)
{
    struct file_queue *queue = CONTAINER_OF(job, struct file_queue, job);
    end_parts(queue, status);
    start_next_sync(queue);
}

/* Finds or creates the file's queue. A new one joins `unstarted`. Null if memory has run out. */
static struct file_queue *queue_for(struct syncer *syncer, struct file *file,
                                    struct list *unstarted)
{
    void **queues = &syncer->file_queues;
    void *node = tfind(&(struct file_queue){ .file = file }, queues, compare_queues);
    if (node)
        return *(struct file_queue **)node;
    struct file_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (struct file_queue){
        .file = file,
        .syncer = syncer,
        .job = { .run = file ? sync_parts : persist_parts, .finish = finish_sync_job },
    };
    if (!tsearch(queue, queues, compare_queues)) {
        free(queue);
        return NULL;
    }
    if (file)
        file_hold(file);
    list_append(unstarted, &queue->job.node);
    return queue;
}

/* ---- A flush ---- */

/* Queues the intersection of `span` and `segment`, unless it is empty. */
static int add_part(struct syncer *syncer, struct sync *sync, const struct span *span,
                    const struct segment *segment, struct list *unstarted)
{
    struct segment bytes = *segment;
    bytes.start = span->start > segment->start ? span->start : segment->start;
    bytes.end = span->end < segment->end ? span->end : segment->end;
    if (bytes.start >= bytes.end)
        return 0;
    bytes.offset += (uint64_t)(bytes.start - segment->start);
    struct file_queue *queue = queue_for(syncer, segment->file, unstarted);
    struct part *part = queue ? malloc(sizeof *part) : NULL;
    if (!part)
        return fail_with(WEFT_E_NO_MEMORY);
    *part = (struct part){ .sync = sync, .region = span->region.handle, .bytes = bytes };
    fifo_push(&queue->waiting, &part->node);
    sync->parts_left++;
    return 0;
}

static void queue_spans(struct syncer *syncer, struct dirty_spans **dirty, struct sync *sync)
{
    struct list unstarted;
    list_init(&unstarted);
    for (struct span *span = NULL; (span = pop_span(&(*dirty)->all)); free(span)) {
        const struct segment pmem = { .start = span->start, .end = span->end };
        if (!handle_is_open(span->region.handle))
            continue;
        const struct segment *files = span->region.backing->segments;
        for (const struct segment *segment = files ? files : &pmem; segment && sync->status == 0;
             segment = segment->next)
            sync->status = add_part(syncer, sync, span, segment, &unstarted);
    }
    durable_forget(dirty);
    while (!list_empty(&unstarted))
        start_next_sync(CONTAINER_OF(list_pop(&unstarted), struct file_queue, job.node));
}

int durable_start_sync(struct syncer *syncer, struct dirty_spans **dirty, sync_done *done,
                       void *user, struct sync **sync)
{
    *sync = NULL;
    if (!*dirty)
        return 0;
    struct sync *made = malloc(sizeof *made);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    /* The extra part keeps a job that fails to start from calling `done` during this call. */
    *made = (struct sync){ .parts_left = 1, .done = done, .user = user };
    queue_spans(syncer, dirty, made);
    if (--made->parts_left) {
        *sync = made;
        return 0;
    }
    int status = made->status;
    free(made);
    return status;
}

void durable_abandon(struct sync *sync)
{
    sync->done = NULL;
}

void syncer_init(struct syncer *syncer, struct jobs *jobs)
{
    *syncer = (struct syncer){ .jobs = jobs, .persisting = PTHREAD_MUTEX_INITIALIZER };
}
