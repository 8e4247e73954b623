/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses the buffers for each Weft message as it arrives, in the place callback of a Weft pool. A
 * message that matches a posted receive goes straight into the program's buffer.
 *
 * A "first part" is a whole short message, or the header of a long one that is split from its data.
 * Matching a first part runs the program's callbacks, so only a thread that is polling inside a
 * pscom call may place it. On any other thread, such as Weft's background thread, the part waits in
 * Weft until the next poll. The data of a split message need no matching, so any thread places
 * them.
 */
#include "connection.h"

/* ---- Filling in a placement ---- */

static int place_discard(weft_placement *part, enum destination why)
{
    part->id = why;
    part->buffers[0] = (weft_buffer){ .length = part->length };
    return 1;
}

/*
 * Directs the part to `data`, except its first `skip` bytes and whatever exceeds `room`, which are
 * discarded. Returns the number of buffers.
 */
static int place_into(weft_placement *part, size_t skip, void *data, size_t room)
{
    size_t length = part->length - skip;
    int count = 0;

    if (skip)
        part->buffers[count++] = (weft_buffer){ .length = skip };
    part->buffers[count++] = (weft_buffer){ .data = data, .length = pscom_min(room, length) };
    if (length > room)
        part->buffers[count++] = (weft_buffer){ .length = length - room };
    return count;
}

/* ---- A message's first part ---- */

/*
 * Gets the header: a split message carries it, and for an unsplit message it follows from the
 * immediate value and the length. False if the part is malformed.
 */
static bool decode_header(const weft_placement *part, pscom_header_net_t *header)
{
    size_t xheader_length = part->immediate >> WIRE_XHEADER_SHIFT;
    uint8_t type = part->immediate & WIRE_TYPE_MASK;

    if (UNLIKELY(part->flags != WEFT_IMMEDIATE || type >= MESSAGE_TYPES ||
                 part->length < xheader_length || part->length > MAX_FIRST_PART))
        return false;
    if (LIKELY(!(part->immediate & WIRE_SPLIT))) {
        header_set(header, xheader_length, type, part->length - xheader_length);
        return true;
    }
    if (part->length != sizeof *header + xheader_length)
        return false;
    memcpy(header, part->head, sizeof *header);
    return header->xheader_len == xheader_length && header->msg_type == type && header->data_len;
}

static NOINLINE int place_staged(struct connection *con, weft_placement *part,
                                 const pscom_header_net_t *header)
{
    bool split = part->immediate & WIRE_SPLIT;
    struct message *message = message_allocate(con, header, split);

    if (!message)
        return place_discard(part, DROPPED_NO_MEMORY);
    STAILQ_INSERT_TAIL(&con->input.arriving, message, arriving_link);
    con->input.staged_bytes += message->size;
    part->id = TO_STAGED;
    if (split) {
        con->input.unplaced_length = header->data_len;
        return place_into(part, sizeof *header, xheader_of(&message->header), header->xheader_len);
    }
    part->buffers[0] =
        (weft_buffer){ .data = xheader_of(&message->header), .length = header->xheader_len };
    part->buffers[1] = (weft_buffer){ .data = message->data, .length = header->data_len };
    return 2;
}

static NOINLINE int place_unexpected(struct connection *con, weft_placement *part,
                                     const pscom_header_net_t *header)
{
    struct message *message = message_allocate(con, header, false);

    if (!message)
        return place_discard(part, DROPPED_NO_MEMORY);
    memcpy(xheader_of(&message->header), xheader_of(header), header->xheader_len);
    STAILQ_INSERT_TAIL(&con->input.arriving, message, arriving_link);
    unexpected_append(message);
    part->id = TO_UNEXPECTED;
    return place_into(part, header->xheader_len, message->data, header->data_len);
}

/*
 * For a part that fits in `head`: copies the data from there, and sends the part to a sink. Weft
 * fills one buffer much faster than two, of which the first would discard the xheader.
 */
static int copy_from_head(weft_placement *part, size_t skip, void *data, size_t room)
{
    static char sink[WEFT_HEAD_SIZE]; /* written under Weft's lock, and never read */

    copy_bytes(data, (const char *)part->head + skip, pscom_min(room, part->length - skip));
    part->buffers[0] = (weft_buffer){ .data = sink, .length = sizeof sink };
    return 1;
}

/* `header` must be followed by room for the xheader, where the program's callbacks expect it. */
static int place_by_matching(struct connection *con, weft_placement *part,
                             pscom_header_net_t *header)
{
    size_t xheader_length = header->xheader_len;

    /* Zero the padding: callbacks read past the end of a short xheader. */
    memset(xheader_of(header), 0, sizeof(pscom_xheader_t));
    copy_bytes(xheader_of(header), part->head, xheader_length);
    struct request *request = match_find_receive(con, header);
    if (UNLIKELY(!request))
        return place_unexpected(con, part, header);
    request_begin_receive(request, con, header);
    TAILQ_INSERT_TAIL(&con->input.matched, request, link);
    part->id = TO_REQUEST;
    if (xheader_length && part->length <= WEFT_HEAD_SIZE && !con->input.bounce)
        return copy_from_head(part, xheader_length, request->public.data, request->public.data_len);
    return place_into(part, xheader_length, request->public.data, request->public.data_len);
}

/*
 * Whether a first part can be matched inside the place callback, where calls to Weft are not
 * allowed. If not, the part is staged in a struct message and matched after its completion.
 */
static bool can_match_now(struct connection *con, const weft_placement *part,
                          const pscom_header_net_t *header)
{
    return LIKELY(!(part->immediate & WIRE_SPLIT) && header->msg_type < MESSAGE_RESPONSE &&
                  header->xheader_len <= WEFT_HEAD_SIZE && con->phase == PHASE_OPEN &&
                  !con->released && !con->input.staged_bytes && TAILQ_EMPTY(&con->input.parked) &&
                  match_is_wanted(con));
}

int placement_first_part(struct connection *con, weft_placement *part)
{
    _Alignas(max_align_t) char headers[sizeof(pscom_header_net_t) + WEFT_HEAD_SIZE];
    pscom_header_net_t *header = (pscom_header_net_t *)headers;

    if (UNLIKELY(con->input.unplaced_length || !decode_header(part, header)))
        return place_discard(part, DROPPED_MALFORMED);
    if (can_match_now(con, part, header))
        return place_by_matching(con, part, header);
    con->input.throttled = !con->input.bounce && input_is_full(&con->input);
    return con->input.throttled ? WEFT_E_AGAIN : place_staged(con, part, header);
}

/* ---- The other parts of a split message ---- */

static NOINLINE int place_later_part(struct input *input, weft_placement *part)
{
    if (!part->length)
        return place_discard(part, DROPPED);
    if (part->length != input->unplaced_length)
        return place_discard(part, DROPPED_MALFORMED);
    /* Acquire: pairs with the release in post_split_data(), which publishes `data_buffer`. */
    if (!__atomic_exchange_n(&input->has_data_buffer, false, __ATOMIC_ACQUIRE))
        return WEFT_E_AGAIN;
    input->unplaced_length = 0;
    part->id = TO_DATA_BUFFER;
    return place_into(part, 0, input->data_buffer.data, input->data_buffer.length);
}

/* ---- The pool ---- */

/*
 * Places a first part on a thread that does not hold the library's lock. This runs under Weft's
 * lock, which the holder of the library's lock may be waiting for, so a blocking lock could
 * deadlock. If the part cannot be placed now, the next progress retries it.
 */
static NOINLINE int place_without_lock(struct connection *con, weft_placement *part)
{
    if (poller_is_self(&library.unlocked_poller) && pthread_mutex_trylock(&library.mutex) == 0) {
        int count = placement_first_part(con, part);
        pthread_mutex_unlock(&library.mutex);
        return count;
    }
    __atomic_store_n(&library.retry_placement, true, __ATOMIC_RELAXED);
    weft_queue_interrupt(library.queue);
    return WEFT_E_AGAIN;
}

static FLATTEN int place_part(weft_placement *part, void *unused)
{
    struct connection *con = part->user;

    (void)unused;
    if (UNLIKELY(!part->flags))
        return place_later_part(&con->input, part);
    if (UNLIKELY(!poller_is_self(&library.locked_poller)))
        return place_without_lock(con, part);
    return placement_first_part(con, part);
}

int placement_open_pool(void)
{
    weft_pool_options options = { .size = sizeof options, .place = place_part };
    return library.pool ? 0 : weft_pool_open(library.context, &options, &library.pool);
}

void placement_retry(void)
{
    __atomic_store_n(&library.retry_placement, false, __ATOMIC_RELAXED);
    poller_begin(&library.locked_poller);
    weft_pool_post(library.pool, NULL, 0);
    poller_end(&library.locked_poller);
}
