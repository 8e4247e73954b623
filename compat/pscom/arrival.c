/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Choosing the buffers for each of Weft's messages as it arrives, through a pool that places.
 *
 * Matching calls the program, so it is done only on a thread that is taking events inside a call.
 * On any other, a message's first part waits until then. The data of a split message need no
 * matching, and are placed on any thread.
 */
#include "connection.h"

/* The id of a receive: where its bytes have gone. */
enum destination {
    TO_REQUEST,    /* the oldest in `matched` */
    TO_UNEXPECTED, /* the oldest in `arriving`, which no receive wanted */
    TO_UNDECIDED,  /* the oldest in `arriving`, which no receive has seen */
    TO_TARGET,
    DROPPED_FILLER,
    DROPPED_MALFORMED,
    DROPPED_NO_MEMORY,
};

/* ---- Naming buffers ---- */

static int drop(weft_placement *part, enum destination why)
{
    part->id = why;
    part->buffers[0] = (weft_buffer){ .length = part->length };
    return 1;
}

/* The part's first `skip` bytes are dropped, and so are those that exceed `room`. */
static int name_data(weft_placement *part, size_t skip, void *data, size_t room)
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

/* Finds or rebuilds the header. False if the part is malformed. */
static bool decode(const weft_placement *part, pscom_header_net_t *header)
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

static NOINLINE int place_undecided(struct connection *con, weft_placement *part,
                                    const pscom_header_net_t *header)
{
    bool split = part->immediate & WIRE_SPLIT;
    struct message *message = message_allocate(con, header, split);

    if (!message)
        return drop(part, DROPPED_NO_MEMORY);
    STAILQ_INSERT_TAIL(&con->input.arriving, message, arriving_link);
    con->input.undecided_bytes += message->size;
    part->id = TO_UNDECIDED;
    if (split) {
        con->input.announced = header->data_len;
        return name_data(part, sizeof *header, xheader_of(&message->header), header->xheader_len);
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
        return drop(part, DROPPED_NO_MEMORY);
    memcpy(xheader_of(&message->header), xheader_of(header), header->xheader_len);
    STAILQ_INSERT_TAIL(&con->input.arriving, message, arriving_link);
    match_queue(message);
    part->id = TO_UNEXPECTED;
    return name_data(part, header->xheader_len, message->data, header->data_len);
}

/* The head has the whole part. Weft fills one buffer much sooner than it skips an xheader. */
static int copy_from_head(weft_placement *part, size_t skip, void *data, size_t room)
{
    static char sink[WEFT_HEAD_SIZE]; /* written under Weft's lock, and never read */

    copy(data, (const char *)part->head + skip, pscom_min(room, part->length - skip));
    part->buffers[0] = (weft_buffer){ .data = sink, .length = sizeof sink };
    return 1;
}

/* `header` has room behind it for the xheader, which is where the program looks for that. */
static int place_by_matching(struct connection *con, weft_placement *part,
                             pscom_header_net_t *header)
{
    size_t xheader_length = header->xheader_len;

    /* Callbacks read past a short xheader. */
    memset(xheader_of(header), 0, sizeof(pscom_xheader_t));
    copy(xheader_of(header), part->head, xheader_length);
    struct request *request = match_arrival(con, header);
    if (UNLIKELY(!request))
        return place_unexpected(con, part, header);
    match_begin(request, con, header);
    TAILQ_INSERT_TAIL(&con->input.matched, request, link);
    part->id = TO_REQUEST;
    if (xheader_length && part->length <= WEFT_HEAD_SIZE && !con->input.inboxes)
        return copy_from_head(part, xheader_length, request->public.data, request->public.data_len);
    return name_data(part, xheader_length, request->public.data, request->public.data_len);
}

/* The others are matched after their events, when the library may call Weft again. */
static bool can_match_now(struct connection *con, const weft_placement *part,
                          const pscom_header_net_t *header)
{
    return LIKELY(!(part->immediate & WIRE_SPLIT) && header->msg_type < MESSAGE_ANSWER &&
                  header->xheader_len <= WEFT_HEAD_SIZE && con->phase == PHASE_OPEN &&
                  !con->released && !con->input.undecided_bytes &&
                  TAILQ_EMPTY(&con->input.parked) && input_is_wanted(con));
}

int arrival_place_first_part(struct connection *con, weft_placement *part)
{
    _Alignas(max_align_t) char headers[sizeof(pscom_header_net_t) + WEFT_HEAD_SIZE];
    pscom_header_net_t *header = (pscom_header_net_t *)headers;

    if (UNLIKELY(con->input.announced || !decode(part, header)))
        return drop(part, DROPPED_MALFORMED);
    if (can_match_now(con, part, header))
        return place_by_matching(con, part, header);
    con->input.held_up = !con->input.inboxes && input_is_full(&con->input);
    return con->input.held_up ? WEFT_E_AGAIN : place_undecided(con, part, header);
}

/* ---- The other parts of a split message ---- */

static NOINLINE int place_later_part(struct input *input, weft_placement *part)
{
    if (!part->length)
        return drop(part, DROPPED_FILLER);
    if (part->length != input->announced)
        return drop(part, DROPPED_MALFORMED);
    /* Acquire: `target` is complete. */
    if (!__atomic_exchange_n(&input->has_target, false, __ATOMIC_ACQUIRE))
        return WEFT_E_AGAIN;
    input->announced = 0;
    part->id = TO_TARGET;
    return name_data(part, 0, input->target.data, input->target.length);
}

/* ---- The pool ---- */

/* Another thread may hold the library's lock and be waiting for Weft's, so it is only tried. */
static NOINLINE int place_without_lock(struct connection *con, weft_placement *part)
{
    if (poller_is_self(&library.unlocked_poller) && pthread_mutex_trylock(&library.mutex) == 0) {
        int count = arrival_place_first_part(con, part);
        pthread_mutex_unlock(&library.mutex);
        return count;
    }
    __atomic_store_n(&library.ask_again, true, __ATOMIC_RELAXED);
    weft_queue_interrupt(library.queue);
    return WEFT_E_AGAIN;
}

static FLATTEN int place(weft_placement *part, void *unused)
{
    struct connection *con = part->user;

    (void)unused;
    if (UNLIKELY(!part->flags))
        return place_later_part(&con->input, part);
    if (UNLIKELY(!poller_is_self(&library.locked_poller)))
        return place_without_lock(con, part);
    return arrival_place_first_part(con, part);
}

int arrival_open_pool(void)
{
    weft_pool_options options = { .size = sizeof options, .place = place };
    return library.pool ? 0 : weft_pool_open(library.context, &options, &library.pool);
}

void arrival_ask_again(void)
{
    __atomic_store_n(&library.ask_again, false, __ATOMIC_RELAXED);
    poller_begin(&library.locked_poller);
    weft_pool_post(library.pool, NULL, 0);
    poller_end(&library.locked_poller);
}

/* ---- Ending ---- */

static struct message *take_arriving(struct input *input)
{
    struct message *message = STAILQ_FIRST(&input->arriving);
    STAILQ_REMOVE_HEAD(&input->arriving, arriving_link);
    return message;
}

static NOINLINE void end_unmatched(struct connection *con, enum destination destination)
{
    struct input *input = &con->input;

    if (destination == TO_UNDECIDED) {
        struct message *message = take_arriving(input);
        input->undecided_bytes -= message->size;
        input_take(con, message);
    } else if (destination == TO_UNEXPECTED) {
        message_end(take_arriving(input), true);
    } else if (destination == TO_TARGET) {
        input_end_data(con, true);
    } else if (destination == DROPPED_MALFORMED) {
        connection_break(con, "the peer sent a malformed message");
    } else if (destination == DROPPED_NO_MEMORY) {
        connection_break(con, "no memory for a message that has no receive");
    }
}

void arrival_end(struct connection *con, uint64_t id)
{
    struct request *request = TAILQ_FIRST(&con->input.matched);

    if (UNLIKELY(id != TO_REQUEST)) {
        end_unmatched(con, (enum destination)id);
        return;
    }
    TAILQ_REMOVE(&con->input.matched, request, link);
    request_complete(request, 0);
}

void arrival_stop(struct connection *con)
{
    struct input *input = &con->input;

    request_fail_all(&input->matched);
    while (!STAILQ_EMPTY(&input->arriving))
        message_end(take_arriving(input), false);
    input->undecided_bytes = 0;
    input->announced = 0;
    input->has_target = false;
    input->held_up = false;
}
