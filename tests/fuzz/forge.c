/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Frames that no honest peer sent. They are made from the victim's own state, so that most pass
 * the first checks; then some are garbled.
 */
#include "fuzz.h"

enum { CHOSEN_PAYLOAD = 12 };

static struct forgery forgery;

static void encode(const struct frame *frame, unsigned version, uint8_t *to)
{
    if (version == WIRE_OLDEST_VERSION)
        frame_v1_encode(frame, to);
    else
        frame_encode(frame,
                     frame->flags | (frame->length > UINT16_MAX ? FRAME_HAS_LONG_LENGTH : 0U), to);
}

/* Returns the header's size, found by encoding over two different fills and comparing. */
static size_t begin_forgery(const struct frame *frame, unsigned version)
{
    uint8_t again[WIRE_MAX_HEADER] = { 0 };
    size_t size = 0;
    memset(forgery.bytes, UINT8_MAX, WIRE_MAX_HEADER);
    encode(frame, version, forgery.bytes);
    encode(frame, version, again);
    while (size < WIRE_MAX_HEADER && forgery.bytes[size] == again[size])
        size++;
    memset(forgery.bytes + size, '\n', frame->length);
    forgery.length = size + frame->length;
    return size;
}

/*
 * Builds the frame with `start` at the head of its payload; the engine interprets no more than
 * that.
 */
static const struct forgery *assemble(const struct frame *frame, unsigned version,
                                      const void *start, size_t length)
{
    size_t size = begin_forgery(frame, version);
    memcpy(forgery.bytes + size, start, length);
    if (rarely())
        garble(forgery.bytes, min_size(forgery.length, size + length));
    attacked = true;
    return &forgery;
}

const struct forgery *forge_filler(size_t length)
{
    begin_forgery(&(struct frame){ .type = WEFT_SEND, .length = (uint32_t)length }, wire_version);
    return &forgery;
}

static uint32_t choose_length_within(size_t limit)
{
    return (uint32_t)min_size(choose_length(), limit + rarely());
}

static void forge_operation(struct frame *frame, enum side victim)
{
    size_t room = MAX_LENGTH;
    if (frame->type != WEFT_SEND) {
        weft_remote remote = choose_remote(victim, &room);
        frame->address = remote.address;
        frame->key = remote.key;
        frame->flags |= FRAME_HAS_ACCESS;
    }
    uint32_t length = choose_length_within(room);
    bool is_placed = frame->type == WEFT_WRITE && frame->flags & FRAME_PLACED &&
                     wire_version != WIRE_OLDEST_VERSION;
    frame->value = length;
    if (!op_has_payload(frame->type) || (is_placed && !rarely()))
        return;
    frame->length = frame->flags & FRAME_HAS_ACCESS && choose(2) ? length / 2 : length;
    if (frame->type == WEFT_SEND && frame->length < WIRE_MIN_FRAGMENT && !rarely())
        frame->length = (uint32_t)min_size(length, WIRE_MIN_FRAGMENT);
}

static size_t awaited_reply(const struct channel *channel)
{
    const struct op *op = channel->conn ? conn_oldest(channel->conn) : NULL;
    if (!op || op_has_payload(op->completion.event.type))
        return 0;
    return channel->out.reply.left ? channel->out.reply.left : op->completion.event.length;
}

static bool oldest_may_fail(const struct channel *channel)
{
    const struct op *op = channel->conn ? conn_oldest(channel->conn) : NULL;
    return op && op->completion.event.flags & WEFT_MAY_FAIL;
}

static uint32_t choose_status(void)
{
    return (uint32_t)(choose(2) ? -(int)choose(64) : WEFT_OK);
}

static uint32_t choose_argument(unsigned type, enum side victim, const struct channel *channel)
{
    size_t room = 0;
    if (type == FRAME_REVOKE)
        return choose_remote(other(victim), &room).key;
    if (type == FRAME_RECEIPT)
        return (uint32_t)choose((channel->link ? channel->link->receipts_due : 0) + 1) + rarely();
    return choose_status();
}

static void forge_body(struct frame *frame, enum side victim, const struct channel *channel)
{
    if (frame->type <= FRAME_LAST_OP) {
        forge_operation(frame, victim);
        return;
    }
    frame->flags &= (uint8_t)~FRAME_HAS_ACCESS;
    if (frame->type == FRAME_DATA) {
        frame->length = choose_length_within(min_size(channel->in.left, MAX_LENGTH));
    } else if (frame->type == FRAME_REPLY && frame->flags & FRAME_HAS_ARGUMENT &&
               oldest_may_fail(channel)) {
        frame->argument = choose_status();
    } else if (frame->type == FRAME_ACK || frame->type == FRAME_FIN) {
        frame->argument =
            channel->in.window == WINDOW_RECALLED ? WINDOW_FLAG_RECALLED : WINDOW_FLAG_RECALL;
    } else if (frame->type == FRAME_REPLY) {
        frame->length = choose_length_within(min_size(awaited_reply(channel), MAX_LENGTH));
    } else if (frame->type >= FRAME_FIRST_CONTROL) {
        frame->length = choose_length_within(WIRE_MAX_CONTROL);
        frame->argument = choose_argument(frame->type, victim, channel);
        frame->flags |= frame->argument ? FRAME_HAS_ARGUMENT : 0;
    }
}

/* Returns a running total: usually a little above `before`, sometimes near an overflow. */
static uint64_t choose_total(uint64_t before)
{
    static const uint64_t edges[] = { 0, INT64_MAX, (uint64_t)INT64_MAX + 1, UINT64_MAX };
    uint64_t base = rarely() ? CHOOSE_FROM(edges) : before;
    return base + choose_length();
}

static void forge_piggyback(struct frame *frame, const struct initiator *out)
{
    frame->done = out->done + (uint32_t)min_size(choose(4), out->sent - out->done);
    if (!(frame->flags & FRAME_HAS_CREDIT))
        return;
    frame->credit.limit = choose_total(out->granted.limit);
    frame->credit.receives = choose_total(out->granted.receives);
}

static bool is_in_place(unsigned type, enum side victim, const struct channel *channel)
{
    const struct op *oldest = channel->conn ? conn_oldest(channel->conn) : NULL;
    switch (type) {
    case FRAME_DATA:
        return channel->in.left;
    case FRAME_REPLY:
        return oldest_may_fail(channel) || (oldest && op_has_reply(oldest->completion.event.type));
    case FRAME_CONNECT:
    case FRAME_CANCEL:
        return victim == LISTENER;
    case FRAME_ACCEPT:
    case FRAME_REJECT:
        return victim == DIALLER && (channel->dial || !channel->conn);
    case FRAME_RETIRE:
        return victim == DIALLER;
    case FRAME_RECEIPT:
    case FRAME_REVOKE:
        return wire_version != WIRE_OLDEST_VERSION;
    default:
        return !channel->in.left || type == FRAME_ACK || type == FRAME_CLOSE;
    }
}

/* Prefers types that fit the state, since any other ends the link and wastes the input. */
static uint8_t choose_type(enum side victim, const struct channel *channel)
{
    static const uint8_t types[] = {
        WEFT_SEND,         WEFT_SEND,      WEFT_WRITE,        WEFT_WRITE,   WEFT_READ,
        WEFT_ATOMIC_WRITE, WEFT_FETCH_ADD, WEFT_COMPARE_SWAP, WEFT_FLUSH,   FRAME_DATA,
        FRAME_DATA,        FRAME_REPLY,    FRAME_REPLY,       FRAME_ACK,    FRAME_ACK,
        FRAME_FIN,         FRAME_CLOSE,    FRAME_CONNECT,     FRAME_ACCEPT, FRAME_REJECT,
        FRAME_CANCEL,      FRAME_RETIRE,   FRAME_RECEIPT,     FRAME_REVOKE,
    };
    uint8_t type = CHOOSE_FROM(types);
    if (rarely() || is_in_place(type, victim, channel))
        return type;
    return channel->in.left ? FRAME_DATA : WEFT_WRITE;
}

const struct forgery *forge_frame(enum side victim)
{
    static const struct channel unknown;
    const struct conn *conn = choose_conn(victim);
    const struct channel *channel = conn && conn->channel ? conn->channel : &unknown;
    struct frame frame = { .type = choose_type(victim, channel), .channel = channel->id };
    uint8_t start[CHOSEN_PAYLOAD] = { 0 };
    frame.flags = (uint8_t)choose(UINT8_MAX + 1);
    forge_piggyback(&frame, &channel->out);
    forge_body(&frame, victim, channel);
    if (frame.type >= FRAME_FIRST_CONTROL)
        start[0] = (uint8_t)choose(8); /* an id, or an operation's number */
    return assemble(&frame, wire_version, start, sizeof start);
}

const struct forgery *forge_handshake_frame(void)
{
    static const uint8_t types[] = { FRAME_TRY, FRAME_OFFER, FRAME_USE };
    /* The zeroes after a name form the shm question of a host that does not know its boot id. */
    static const char starts[][WIRE_NAME_SIZE + 40] = { "shm", "tcp", "ucx", "verbs", "\033[2J" };
    struct frame frame = { .type = CHOOSE_FROM(types) };
    frame.length = choose_length_within(WIRE_MAX_CONTROL);
    frame.argument = choose_status();
    return assemble(&frame, WIRE_OLDEST_VERSION, CHOOSE_FROM(starts), sizeof starts[0]);
}
