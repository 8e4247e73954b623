/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receiving where an RDMA adapter may carry the connection, and so needs buffers in advance. First
 * parts arrive in two inboxes by turns, and are copied to where arrival.c places them. The data of
 * a split message get a receive of their own.
 */
#include <stdlib.h>

#include "connection.h"

enum { INBOXES = 2, MIN_SCRATCH = 64 * 1024 };
enum { INBOX_ID, DATA_ID }; /* of Weft's receives */

struct inboxes {
    unsigned posted, next;
    bool filler_due;
    void *scratch; /* takes the data that are dropped */
    /* Untouched pages cost nothing, so each has room for the longest xheader. */
    char buffers[INBOXES][MAX_FIRST_PART];
};

int inbox_start(struct connection *con)
{
    con->input.inboxes = malloc(sizeof(struct inboxes));
    if (!con->input.inboxes)
        return WEFT_E_NO_MEMORY;
    memset(con->input.inboxes, 0, offsetof(struct inboxes, buffers));
    return 0;
}

void inbox_stop(struct connection *con)
{
    if (con->input.inboxes)
        free(con->input.inboxes->scratch);
    free(con->input.inboxes);
    con->input.inboxes = NULL;
}

/* ---- Posting ---- */

static void check_post(struct connection *con, int status)
{
    /* After WEFT_E_CLOSED, the final event is on its way and ends everything. */
    if (status < 0 && status != WEFT_E_CLOSED)
        connection_break(con, weft_last_error());
}

static void post_inbox(struct connection *con)
{
    struct inboxes *inboxes = con->input.inboxes;
    char *inbox = inboxes->buffers[inboxes->next++ % INBOXES];

    inboxes->posted++;
    check_post(con, weft_recv(con->conn, inbox, MAX_FIRST_PART, INBOX_ID));
}

void inbox_listen(struct connection *con)
{
    struct input *input = &con->input;

    while (con->conn && input->inboxes->posted < INBOXES && !input->announced &&
           !input_is_full(input))
        post_inbox(con);
}

/* Weft takes a message whole or not at all, so what exceeds `room` goes round a scratch buffer. */
void inbox_post_data(struct connection *con, void *data, size_t room)
{
    struct input *input = &con->input;
    weft_buffer buffers[WEFT_MAX_BUFFERS];
    weft_op op = { .type = WEFT_RECV, .id = DATA_ID, .buffers = buffers, .count = 1 };

    buffers[0] = (weft_buffer){ .data = data, .length = pscom_min(room, input->length) };
    size_t excess = input->length - buffers[0].length;
    size_t piece = pscom_max(excess / (WEFT_MAX_BUFFERS - 1) + 1, (size_t)MIN_SCRATCH);
    if (excess && !(input->inboxes->scratch = malloc(piece))) {
        connection_break(con, "no memory to drop a message");
        return;
    }
    for (; excess; excess -= buffers[op.count++].length)
        buffers[op.count] =
            (weft_buffer){ .data = input->inboxes->scratch, .length = pscom_min(piece, excess) };
    input->announced = 0;
    check_post(con, weft_post(con->conn, &op, 1));
    inbox_listen(con);
}

/* ---- Events ---- */

static void take_first_part(struct connection *con, const weft_event *event)
{
    struct inboxes *inboxes = con->input.inboxes;
    const char *bytes = event->data;
    weft_buffer buffers[WEFT_PLACED_BUFFERS];
    weft_placement part = { .length = event->length,
                            .head = bytes,
                            .flags = event->flags,
                            .immediate = event->immediate,
                            .buffers = buffers };
    int count = arrival_place_first_part(con, &part);

    for (int i = 0; i < count; bytes += buffers[i++].length)
        if (buffers[i].data)
            memcpy(buffers[i].data, bytes, buffers[i].length);
    /* A split message's filler must find an inbox ahead of the receive for the data. */
    inboxes->filler_due = con->input.announced != 0;
    if (inboxes->filler_due && !inboxes->posted)
        post_inbox(con);
    if (con->conn)
        arrival_end(con, part.id);
}

static void take_inbox(struct connection *con, const weft_event *event)
{
    struct inboxes *inboxes = con->input.inboxes;

    inboxes->posted--;
    if (!inboxes->filler_due)
        take_first_part(con, event);
    else if (event->flags || event->length)
        connection_break(con, "the peer sent a malformed message");
    else
        inboxes->filler_due = false;
    inbox_listen(con);
}

static void take_data(struct connection *con, const weft_event *event)
{
    free(con->input.inboxes->scratch);
    con->input.inboxes->scratch = NULL;
    if (event->length == con->input.length)
        input_end_data(con, true);
    else
        connection_break(con, "the peer sent less than it announced");
}

void inbox_on_receive(struct connection *con, const weft_event *event)
{
    if (event->id == INBOX_ID)
        take_inbox(con, event);
    else
        take_data(con, event);
}
