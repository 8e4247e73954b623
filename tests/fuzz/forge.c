/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Frames that no honest peer sent. They are made from the victim's own state, so that most pass
 * the first checks; then some are garbled.
 */
#include "fuzz.h"

enum { CHOSEN_PAYLOAD = 12 };

static struct forgery forgery;

/* Only the start of a payload can mean anything to the engine. */
static const struct forgery *assemble(struct header header, const void *start, size_t length)
{
    size_t size = header_size(header.frame.type, header.frame.flags);
    forgery.length = size + header.frame.length;
    memcpy(forgery.bytes, &header, size);
    memset(forgery.bytes + size, '\n', header.frame.length);
    memcpy(forgery.bytes + size, start, length);
    if (rarely())
        garble(forgery.bytes, min_size(forgery.length, size + length));
    attacked = true;
    return &forgery;
}

static uint32_t choose_length_within(size_t limit)
{
    return (uint32_t)min_size(choose_length(), limit + rarely());
}

static void forge_request(struct header *header, enum side victim)
{
    struct frame *frame = &header->frame;
    size_t room = MAX_LENGTH;
    if (frame->type != WEFT_SEND) {
        weft_remote remote = choose_remote(victim, &room);
        header->access = (struct access){ .address = remote.address, .key = remote.key };
        frame->flags |= FRAME_EXTENDED;
    }
    uint32_t length = choose_length_within(room);
    header->access.value = length;
    if (request_has_payload(frame->type))
        frame->length = frame->flags & FRAME_EXTENDED && choose(2) ? length / 2 : length;
}

static size_t awaited_reply(const struct channel *channel)
{
    const struct op *op = channel->conn ? conn_oldest(channel->conn) : NULL;
    return op ? op->completion.event.length - channel->out.reply_offset : 0;
}

static uint32_t choose_status(void)
{
    return (uint32_t)(choose(2) ? -(int)choose(64) : WEFT_OK);
}

static void forge_body(struct header *header, enum side victim, const struct channel *channel)
{
    struct frame *frame = &header->frame;
    if (frame->type <= FRAME_LAST_REQUEST) {
        forge_request(header, victim);
        return;
    }
    frame->flags &= (uint8_t)~FRAME_EXTENDED;
    if (frame->type == FRAME_DATA) {
        frame->length = choose_length_within(min_size(channel->in.left, MAX_LENGTH));
    } else if (frame->type == FRAME_REPLY) {
        frame->length = choose_length_within(min_size(awaited_reply(channel), MAX_LENGTH));
    } else if (frame->type >= FRAME_FIRST_CONTROL) {
        frame->length = choose_length_within(WIRE_MAX_CONTROL);
        frame->argument = choose_status();
    }
}

static bool is_in_place(unsigned type, enum side victim, const struct channel *channel)
{
    const struct op *oldest = channel->conn ? conn_oldest(channel->conn) : NULL;
    switch (type) {
    case FRAME_DATA:
        return channel->in.left;
    case FRAME_REPLY:
        return oldest && request_has_reply(oldest->completion.event.type);
    case FRAME_CONNECT:
    case FRAME_CANCEL:
        return victim == LISTENER;
    case FRAME_ACCEPT:
    case FRAME_REJECT:
        return victim == DIALLER && (channel->dial || !channel->conn);
    case FRAME_RETIRE:
        return victim == DIALLER;
    default:
        return !channel->in.left || type == FRAME_ACK || type == FRAME_CLOSE;
    }
}

/* A frame that is out of place ends the link, and with it what the input can still reach. */
static uint8_t choose_type(enum side victim, const struct channel *channel)
{
    static const uint8_t types[] = {
        WEFT_SEND,         WEFT_SEND,      WEFT_WRITE,        WEFT_WRITE,   WEFT_READ,
        WEFT_ATOMIC_WRITE, WEFT_FETCH_ADD, WEFT_COMPARE_SWAP, WEFT_FLUSH,   FRAME_DATA,
        FRAME_DATA,        FRAME_REPLY,    FRAME_REPLY,       FRAME_ACK,    FRAME_ACK,
        FRAME_FIN,         FRAME_CLOSE,    FRAME_CONNECT,     FRAME_ACCEPT, FRAME_REJECT,
        FRAME_CANCEL,      FRAME_RETIRE,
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
    const struct outbound *out = &channel->out;
    struct header header = { .frame = { .type = choose_type(victim, channel),
                                        .channel = channel->id } };
    uint8_t start[CHOSEN_PAYLOAD] = { 0 };
    header.frame.flags = (uint8_t)choose(FRAME_CULPRIT << 1);
    header.frame.done = (uint16_t)(out->done + min_size(choose(4), out->sent - out->done));
    header.frame.granted = rarely() ? out->granted : out->spent;
    forge_body(&header, victim, channel);
    if (header.frame.type >= FRAME_FIRST_CONTROL)
        start[0] = (uint8_t)choose(8); /* an id, or a request's number */
    return assemble(header, start, sizeof start);
}

const struct forgery *forge_handshake_frame(void)
{
    static const uint8_t types[] = { FRAME_TRY, FRAME_OFFER, FRAME_USE };
    /* After a name come zeroes: the question of a host that does not know its boot id. */
    static const char starts[][WIRE_NAME_SIZE + 40] = { "shm", "tcp", "ucx", "verbs", "\033[2J" };
    struct header header = { .frame = { .type = CHOOSE_FROM(types) } };
    header.frame.length = choose_length_within(WIRE_MAX_CONTROL);
    header.frame.argument = choose_status();
    return assemble(header, CHOOSE_FROM(starts), sizeof starts[0]);
}
