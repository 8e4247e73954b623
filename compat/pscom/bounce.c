/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives through bounce buffers, on a connection that may use an RDMA adapter. An adapter needs
 * receives posted in advance, so buffers cannot be chosen as messages arrive. A short message, or
 * the header of a split one, arrives in one of two bounce buffers and is copied to where
 * placement.c directs it. The data of a split message get a receive of their own, and are not
 * copied.
 */
#include <stdlib.h>

#include "connection.h"

enum { MIN_SCRATCH = 64 * 1024 };
enum { BOUNCE_ID, DATA_ID }; /* the ids of the receives posted to Weft */

int bounce_start(struct connection *con)
{
    con->input.bounce = malloc(sizeof *con->input.bounce);
    if (!con->input.bounce)
        return WEFT_E_NO_MEMORY;
    memset(con->input.bounce, 0, offsetof(struct bounce, buffers));
    return 0;
}

/* ---- Posting ---- */

static void break_if_post_failed(struct connection *con, int status)
{
    /* WEFT_E_CLOSED needs no action: the WEFT_CLOSED event follows, and ends the connection. */
    if (status < 0 && status != WEFT_E_CLOSED)
        connection_break(con, weft_last_error());
}

static void post_bounce_buffer(struct connection *con)
{
    struct bounce *bounce = con->input.bounce;
    char *buffer = bounce->buffers[bounce->next++ % BOUNCE_BUFFERS];

    bounce->posted++;
    break_if_post_failed(con, weft_recv(con->conn, buffer, MAX_FIRST_PART, BOUNCE_ID));
}

void bounce_refill(struct connection *con)
{
    struct input *input = &con->input;

    while (con->conn && input->bounce->posted < BOUNCE_BUFFERS && !input->unplaced_length &&
           !input_is_full(input))
        post_bounce_buffer(con);
}

/*
 * A receive must have room for the whole message. So the bytes beyond `room` go to one scratch
 * buffer, which the scatter list names repeatedly.
 */
void bounce_post_data(struct connection *con, void *data, size_t room)
{
    struct input *input = &con->input;
    weft_buffer buffers[WEFT_MAX_BUFFERS];
    weft_op op = { .type = WEFT_RECV, .id = DATA_ID, .buffers = buffers, .count = 1 };

    buffers[0] = (weft_buffer){ .data = data, .length = pscom_min(room, input->length) };
    size_t excess = input->length - buffers[0].length;
    size_t piece = pscom_max(excess / (WEFT_MAX_BUFFERS - 1) + 1, (size_t)MIN_SCRATCH);
    if (excess && !(input->bounce->scratch = malloc(piece))) {
        connection_break(con, "no memory to drop a message");
        return;
    }
    for (; excess; excess -= buffers[op.count++].length)
        buffers[op.count] =
            (weft_buffer){ .data = input->bounce->scratch, .length = pscom_min(piece, excess) };
    input->unplaced_length = 0;
    break_if_post_failed(con, weft_post(con->conn, &op, 1));
    bounce_refill(con);
}

/* ---- Completions ---- */

static enum destination unpack_first_part(struct connection *con, const weft_event *event)
{
    struct bounce *bounce = con->input.bounce;
    const char *bytes = event->data;
    weft_buffer buffers[WEFT_PLACED_BUFFERS];
    weft_placement part = { .length = event->length,
                            .head = bytes,
                            .flags = event->flags,
                            .immediate = event->immediate,
                            .buffers = buffers };
    int count = placement_first_part(con, &part);

    for (int i = 0; i < count; bytes += buffers[i++].length)
        if (buffers[i].data)
            memcpy(buffers[i].data, bytes, buffers[i].length);
    /* The filler of a split message needs a bounce buffer ahead of the receive for the data. */
    bounce->filler_expected = con->input.unplaced_length != 0;
    if (bounce->filler_expected && !bounce->posted)
        post_bounce_buffer(con);
    return con->conn ? (enum destination)part.id : DROPPED;
}

static enum destination unpack_bounce_buffer(struct connection *con, const weft_event *event)
{
    struct bounce *bounce = con->input.bounce;

    bounce->posted--;
    if (!bounce->filler_expected)
        return unpack_first_part(con, event);
    bounce->filler_expected = false;
    return event->flags || event->length ? DROPPED_MALFORMED : DROPPED;
}

static enum destination end_data_receive(struct connection *con, const weft_event *event)
{
    free(con->input.bounce->scratch);
    con->input.bounce->scratch = NULL;
    if (event->length == con->input.length)
        return TO_DATA_BUFFER;
    connection_break(con, "the peer sent less than it announced");
    return DROPPED;
}

enum destination bounce_unpack(struct connection *con, const weft_event *event)
{
    return event->id == BOUNCE_ID ? unpack_bounce_buffer(con, event) : end_data_receive(con, event);
}
