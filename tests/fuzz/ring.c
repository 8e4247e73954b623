/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes a live shm pipe whose peer overwrites the shared memory, and forges marks, chunks and
 * out-of-band messages.
 */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "link/direct.h"
#include "pipe/shm/shm.h"

enum { PAGE = 4 * KIB, PAGES = SHM_SIZE / PAGE, OFFERED_FILE_SIZE = 64 * KIB };

static struct pipe *pipe_at(enum side side)
{
    const struct conn *conn = choose_conn(side);
    const struct channel *channel = conn ? conn->channel : NULL;
    return channel && channel->link && channel->link->ready ? channel->link->pipe : NULL;
}

/* Prefers a page that either side has touched, since a short input uses little of the memory. */
static uint8_t *choose_page(uint8_t *memory)
{
    unsigned char touched[PAGES] = { 0 };
    size_t pages[PAGES];
    size_t count = 0;
    REQUIRE(mincore(memory, SHM_SIZE, touched) == 0);
    for (size_t page = 0; page < PAGES; page++)
        if (touched[page] & 1)
            pages[count++] = page * (size_t)getpagesize() / PAGE;
    return memory + PAGE * (count && !rarely() ? pages[choose(count)] : choose(PAGES));
}

/* Prefers a line near the last one written, which the reader is about to poll. */
static uint8_t *choose_line(struct pipe *pipe)
{
    static const uint8_t blank[CACHE_LINE];
    uint8_t *page = choose_page((uint8_t *)CONTAINER_OF(pipe, struct shm, pipe)->rings);
    size_t line = PAGE / CACHE_LINE - 1;
    while (line && memcmp(page + line * CACHE_LINE, blank, CACHE_LINE) == 0)
        line--;
    line += rarely() ? choose(PAGE / CACHE_LINE) : 1 - choose(4);
    return page + line * CACHE_LINE % PAGE;
}

static bool lies_within(const struct pipe *pipe, const void *start, size_t size)
{
    size_t offset = (uintptr_t)pipe->in - (uintptr_t)start;
    return offset <= size && pipe->in_length <= size - offset;
}

/* Checks that `in` is inside the pipe's memory; the sanitizer does not check mapped memory. */
static void check_bounds(struct pipe *pipe)
{
    if (!pipe || !pipe->in_length)
        return;
    const struct shm *shm = CONTAINER_OF(pipe, struct shm, pipe);
    REQUIRE(lies_within(pipe, shm->rings, SHM_SIZE) || lies_within(pipe, shm, sizeof *shm));
}

static void scribble(enum side side)
{
    if (choose(2))
        post_operation(side); /* so that there is something unread */
    struct pipe *pipe = pipe_at(side);
    if (!pipe)
        return;
    uint8_t *line = choose_line(pipe);
    if (rarely())
        memmove(line, choose_line(pipe), CACHE_LINE);
    garble(line, choose(2) ? CACHE_LINE : sizeof(uint64_t));
    if (rarely())
        return;
    poll_once(other(side));
    check_bounds(pipe_at(other(side)));
}

/* Forges the next mark that the victim polls: an unwritten chunk, an end of lap, or a later lap. */
static void forge_mark(enum side victim)
{
    struct pipe *pipe = pipe_at(victim);
    if (!pipe || wire_version == WIRE_OLDEST_VERSION)
        return;
    const struct ring_end *reader = &CONTAINER_OF(pipe, struct shm, pipe)->reader;
    size_t rest = (size_t)(reader->ring->bytes + RING_BYTES - reader->at);
    const size_t lengths[] = { 0, choose_length(), RING_LAP - 1, rest - choose(3 * CACHE_LINE) };
    uint32_t mark = reader->tag + (uint32_t)(CHOOSE_FROM(lengths) % RING_LAP);
    mark += rarely() ? RING_LAP : 0;
    memcpy(reader->at, &mark, sizeof mark);
    attacked = true;
    poll_once(victim);
    check_bounds(pipe_at(victim));
}

/* Corrupts what the side publishes: its status for direct access, or its read position. */
static void forge_counter(enum side side)
{
    struct pipe *pipe = pipe_at(side);
    if (!pipe)
        return;
    struct ring *read = CONTAINER_OF(pipe, struct shm, pipe)->reader.ring;
    struct direct_status *status = pipe->own_status;
    if (choose(2))
        garble((void *)&status->epoch, sizeof status->epoch);
    else if (rarely())
        garble((void *)status->generations, sizeof(uint64_t));
    else
        garble((void *)&read->freed, sizeof read->freed);
}

static void send_chunk(struct pipe *pipe, const void *bytes, size_t length)
{
    if (pipe->ops->reserve(pipe, length))
        pipe->ops->commit(pipe, 0, bytes, length);
}

/* Not an attack: fills most of the ring, so that a short input can reach the end of a lap. */
static void skip_ahead(enum side side)
{
    struct pipe *pipe = pipe_at(side);
    if (!pipe || !rarely())
        return;
    const struct forgery *filler = forge_filler(pipe->max_payload - choose(4 * CACHE_LINE));
    for (size_t count = RING_BYTES / pipe->max_payload - choose(4); count > 0; count--)
        send_chunk(pipe, filler->bytes, filler->length);
}

/* A chunk need not be a whole frame. */
static void forge_chunk(enum side side)
{
    struct pipe *pipe = pipe_at(side);
    if (!pipe)
        return;
    const struct forgery *frame = forge_frame(other(side));
    size_t length = min_size(frame->length, rarely() ? 1 + choose(64) : pipe->max_payload);
    send_chunk(pipe, frame->bytes, length);
    poll_once(other(side));
}

/* Offers a file in place of a region: perhaps too small, or not sealed. */
static void forge_region_offer(enum side side)
{
    struct pipe *pipe = pipe_at(side);
    if (!pipe)
        return;
    struct region_offer offer = { .extent.rights = (uint32_t)choose(WEFT_ALLOW_DURABLE) };
    size_t room = 0;
    weft_remote remote = choose_remote(side, &room);
    offer.extent.address = remote.address;
    offer.extent.key = remote.key;
    offer.extent.length = choose_length();
    offer.offset = remote.address % PAGE + (rarely() ? choose(OFFERED_FILE_SIZE) : 0);
    offer.generation = pipe->own_status->generations[0];
    if (rarely())
        garble(&offer, sizeof offer);
    int fd =
        rarely() ? FD_OPEN(memfd_create("loose", 0)) : memory_create("sealed", OFFERED_FILE_SIZE);
    size_t length = sizeof offer - rarely();
    shm_send(CONTAINER_OF(pipe, struct shm, pipe), &offer, length, rarely() ? -1 : fd);
    fd_close(&fd);
    attacked = true;
}

static void attack(enum side side)
{
    static step *const kinds[] = { scribble,           scribble,   forge_chunk,  forge_chunk,
                                   forge_region_offer, forge_mark, forge_counter };
    CHOOSE_FROM(kinds)(side);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static step *const steps[] = { post_operation, post_operation, post_stream, post_receive,
                                   manage,         exchange,       poll_once,   pass_time,
                                   attack,         skip_ahead };
    input_begin(data, size);
    programs_connect("shm");
    program_toggle_area(LISTENER, ALLOCATED_AREA);
    input_run(steps, COUNT_OF(steps));
    programs_close();
    return 0;
}
