/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends commands and responses, and takes the completions of those sends. */
#include "port.h"

#include <stdlib.h>

/* Allocated, because Weft reads the command in place until the send ends. */
struct departure {
    struct transfer transfer;
    STAILQ_ENTRY(departure) member;
};

static int post_departure(RMA2_Connection *connection, struct departure *departure, void *payload)
{
    struct command *command = &departure->transfer.command;

    if (connection->outgoing && command->opcode == RMA2_IMMEDIATE_PUT)
        payload = &command->value;
    const weft_buffer buffers[] = { { command, sizeof *command }, { payload, command->size } };
    const weft_op op = { .type = WEFT_SEND, .buffers = buffers, .count = payload ? 2 : 1 };
    return weft_post(connection->conn, &op, 1);
}

int send_transfer(RMA2_Connection *connection, struct transfer *transfer, void *payload)
{
    struct departure *departure = malloc(sizeof *departure);
    int status = WEFT_E_NO_MEMORY;

    if (departure) {
        departure->transfer = *transfer;
        status = post_departure(connection, departure, payload);
    }
    if (status < 0) {
        region_release(transfer);
        free(departure);
        return status;
    }
    STAILQ_INSERT_TAIL(&connection->departures, departure, member);
    connection->departure_count++;
    return WEFT_OK;
}

void send_complete(RMA2_Connection *connection, int status)
{
    struct departure *departure = STAILQ_FIRST(&connection->departures);
    struct command *command = &departure->transfer.command;

    STAILQ_REMOVE_HEAD(&connection->departures, member);
    connection->departure_count--;
    if (status < 0)
        command->error = RMA2_ERROR_REQ;
    /* The failure of a command that awaits a response is reported by connection_end(). */
    if (connection->outgoing && !command_needs_response(command))
        notify_outcome(connection, command);
    if (!connection->outgoing && command_fetches(command))
        notify_if_asked(connection, command, RMA2_RESPONDER_NOTIFICATION);
    region_release(&departure->transfer);
    free(departure);
}
