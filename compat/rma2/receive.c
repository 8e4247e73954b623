/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Incoming messages: commands at a target, and responses at an initiator. Each is handled twice.
 * The place function checks it and directs its payload into registered memory, and the completion
 * of its receive then notifies and responds.
 */
#include "port.h"

static bool has_unfinished_messages(const RMA2_Connection *connection)
{
    return connection->arrivals.count > 0 || connection->departure_count > 0;
}

static void apply_lock(RMA2_Port port, struct command *command)
{
    int32_t *lock = &port->locks[command->lock_number];

    command->lock_result = *lock <= command->lock_value;
    if (command->lock_result)
        *lock = (int32_t)((uint32_t)*lock + command->lock_add);
    command->lock_value = *lock;
}

static size_t payload_size(const RMA2_Connection *connection, const struct command *command)
{
    bool has_payload = connection->outgoing ? command_is_get(command) && !command->error
                                            : command_writes_target(command);

    return has_payload ? command->size : 0;
}

static bool read_command(const RMA2_Connection *connection, const weft_placement *placement,
                         struct command *command)
{
    if (placement->head_length < sizeof *command)
        return false;
    memcpy(command, placement->head, sizeof *command);
    if (connection->outgoing && command_needs_response(command) && connection->awaited.count == 0)
        return false;
    return command_check(command) == RMA2_SUCCESS &&
           placement->length == sizeof *command + payload_size(connection, command);
}

/*
 * Stores a payload that lies within one aligned word in a single access, as the card does. Programs
 * spin on the word and clear it, so a second store would look like a second put. Returns false for
 * other payloads. The whole word is registered, since regions are made of pages.
 */
static bool store_within_word(void *to, const void *from, size_t size)
{
    size_t offset = (uintptr_t)to % sizeof(uint64_t);
    if (offset + size > sizeof(uint64_t))
        return false;

    uint64_t *word = (uint64_t *)(void *)((char *)to - offset);
    uint64_t old = __atomic_load_n(word, __ATOMIC_RELAXED), merged;
    do {
        merged = old;
        memcpy((char *)&merged + offset, from, size);
        /* Release: the bytes of earlier puts become visible first. */
    } while (
        !__atomic_compare_exchange_n(word, &old, merged, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED));
    return true;
}

/* Returns the number of buffers named. A buffer without data discards its bytes. */
static int place_payload(RMA2_Connection *connection, struct transfer *transfer,
                         weft_placement *placement)
{
    weft_buffer *buffers = placement->buffers;
    struct command *command = &transfer->command;
    size_t size = payload_size(connection, command);

    buffers[0] = (weft_buffer){ .length = sizeof *command };
    if (size == 0)
        return 1;
    RMA2_NLA nla = connection->outgoing ? command->initiator_nla : command->target_nla;
    buffers[1] = (weft_buffer){ region_acquire(connection->port, nla, transfer), size };
    if (!buffers[1].data)
        command->error = RMA2_ERROR_CMPL;
    else if (store_within_word(buffers[1].data, (const char *)placement->head + sizeof *command,
                               size))
        buffers[1].data = NULL;
    return 2;
}

int receive_place(weft_placement *placement, void *unused)
{
    RMA2_Connection *connection = placement->user;
    struct command command;

    (void)unused;
    if (!read_command(connection, placement, &command))
        return WEFT_E_PROTOCOL;

    /* A lock may release memory that an earlier get is still reading, so the lock waits. */
    bool is_lock = !connection->outgoing && command.opcode == RMA2_LOCK_REQ;
    connection->lock_stalled = is_lock && has_unfinished_messages(connection);
    if (connection->lock_stalled)
        return WEFT_E_AGAIN;

    struct transfer *transfer = ring_push(&connection->arrivals);
    if (!transfer)
        return WEFT_E_NO_MEMORY;
    *transfer = (struct transfer){ command };
    if (is_lock)
        apply_lock(connection->port, &transfer->command);
    if (connection->outgoing && command_needs_response(&command))
        ring_pop(&connection->awaited);
    return place_payload(connection, transfer, placement);
}

void receive_resume(RMA2_Connection *connection)
{
    if (connection->lock_stalled && !has_unfinished_messages(connection))
        weft_pool_post(connection->port->pool, NULL, 0);
}

static void respond(RMA2_Connection *connection, const struct command *command)
{
    struct transfer response = { *command };
    void *payload = NULL;

    if (command_is_get(command)) {
        payload = region_acquire(connection->port, command->target_nla, &response);
        response.command.error = payload ? 0 : RMA2_ERROR_RESP;
    }
    /* Without the response, the initiator would wait for ever on an open connection. */
    if (send_transfer(connection, &response, payload) < 0)
        weft_disconnect(connection->conn);
}

void receive_complete(RMA2_Connection *connection, int status)
{
    struct transfer *oldest = ring_pop(&connection->arrivals);
    if (!oldest)
        return; /* the place function refused the message */

    struct command command = oldest->command;
    region_release(oldest);
    if (status < 0)
        command.error = RMA2_ERROR_REQ;
    if (connection->outgoing) {
        notify_outcome(connection, &command);
        return;
    }
    if (!command_fetches(&command))
        notify_if_asked(connection, &command, RMA2_COMPLETER_NOTIFICATION);
    if (status == WEFT_OK && (command.error || command_needs_response(&command)))
        respond(connection, &command);
}
