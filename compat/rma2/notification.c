/* SPDX-License-Identifier: BSD-3-Clause */
/* Notifications: their encoding, the port's queue of them, and their accessors. */
#include "port.h"

#include <inttypes.h>
#include <strings.h>

/*
 * A notification's second word. The card's layout has only 8 bits for a VPID. To make room for 16,
 * the type and the error, which each have at most one bit set, are kept as ffs() of their value.
 */
union details {
    uint64_t word;
    struct {
        uint16_t node, vpid;
        unsigned operand : 23; /* the size less one, or a notification put's tag */
        unsigned opcode : 4;
        unsigned type : 2;
        unsigned error : 2;
        unsigned replicated : 1;
    };
};

/* A lock notification's first word, as on the card. */
enum { LOCK_RESULT_SHIFT = 24, LOCK_VALUE_SHIFT = 32 };

static unsigned undo_ffs(unsigned position)
{
    return (1u << position) >> 1;
}

static union details details_of(const RMA2_Notification *notification)
{
    return (union details){ .word = notification->word1.value };
}

static uint64_t first_word(const RMA2_Connection *connection, const struct command *command)
{
    if (command->opcode == RMA2_LOCK_REQ)
        return (uint64_t)(uint32_t)command->lock_value << LOCK_VALUE_SHIFT |
               (uint64_t)(command->lock_result != 0) << LOCK_RESULT_SHIFT | command->lock_number;
    if (command->opcode == RMA2_NOTIFICATION_PUT)
        return command->value;
    return connection->outgoing ? command->initiator_nla : command->target_nla;
}

static unsigned reported_opcode(const struct command *command, RMA2_Notification_Spec type)
{
    if (type != RMA2_COMPLETER_NOTIFICATION || !command_fetches(command))
        return command->opcode;
    if (command->opcode == RMA2_LOCK_REQ)
        return RMA2_LOCK_RSP;
    return command->opcode == RMA2_BT_GET ? RMA2_GET_BT_RSP : RMA2_GET_QW_RSP;
}

static void queue_notification(RMA2_Connection *connection, const struct command *command,
                               RMA2_Notification_Spec type)
{
    RMA2_Port port = connection->port;
    uint32_t operand = command->opcode == RMA2_NOTIFICATION_PUT ? command->tag : command->size - 1;
    const union details details = { .node = (uint16_t)connection->node,
                                    .vpid = (uint16_t)connection->vpid,
                                    .operand = operand & (LARGEST_TRANSFER - 1),
                                    .opcode = reported_opcode(command, type) & 15,
                                    .type = (unsigned)ffs((int)type) & 3,
                                    .error = (unsigned)ffs(command->error) & 3,
                                    .replicated = (command->modifier & RMA2_CMD_NTR) != 0 };
    RMA2_Notification *notification = ring_push(&port->notifications);

    if (notification)
        *notification =
            (RMA2_Notification){ { first_word(connection, command) }, { details.word } };
    else
        port->notification_dropped = true;
    condition_signal(&port->notified);
}

void notify_if_asked(RMA2_Connection *connection, const struct command *command,
                     RMA2_Notification_Spec type)
{
    if (command->spec & type)
        queue_notification(connection, command, type);
}

void notify_outcome(RMA2_Connection *connection, const struct command *command)
{
    RMA2_Notification_Spec type =
        command_fetches(command) ? RMA2_COMPLETER_NOTIFICATION : RMA2_REQUESTER_NOTIFICATION;

    if (command->error || command->spec & type)
        queue_notification(connection, command, type);
}

static RMA2_ERROR give_oldest(RMA2_Port port, RMA2_Notification **notification)
{
    if (!notification)
        return RMA2_ERR_WRONG_ARG;
    *notification = NULL;
    if (port->notification_dropped) {
        port->notification_dropped = false;
        return RMA2_ERR_NO_MEM;
    }
    if (port->notifications.count == 0)
        return RMA2_NO_NOTI;
    port->oldest = *(RMA2_Notification *)ring_at(&port->notifications, 0);
    port->oldest_given = true;
    *notification = &port->oldest;
    return RMA2_SUCCESS;
}

RMA2_ERROR rma2_noti_probe(RMA2_Port port, RMA2_Notification **notification)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (port->notifications.count == 0)
        weft_poll(port->queue, NULL, 0);
    return port_leave(port, give_oldest(port, notification));
}

RMA2_ERROR rma2_noti_get_block(RMA2_Port port, RMA2_Notification **notification)
{
    RMA2_ERROR error;

    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    while ((error = give_oldest(port, notification)) == RMA2_NO_NOTI) {
        int status = condition_wait(&port->notified, port->context, WEFT_FOREVER);
        if (status == WEFT_E_STALE)
            return RMA2_ERR_INV_PORT;
        if (status < 0)
            return port_leave(port, error_from_weft(status));
    }
    return port_leave(port, error);
}

RMA2_ERROR rma2_noti_free(RMA2_Port port, RMA2_Notification *notification)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (notification != &port->oldest || !port->oldest_given)
        return port_leave(port, notification ? RMA2_ERR_INV_VALUE : RMA2_ERR_WRONG_ARG);
    port->oldest_given = false;
    ring_pop(&port->notifications);
    return port_leave(port, RMA2_SUCCESS);
}

RMA2_ERROR rma2_noti_dup(RMA2_Notification *notification, RMA2_Notification *copy)
{
    if (!notification || !copy)
        return RMA2_ERR_WRONG_ARG;
    *copy = *notification;
    return RMA2_SUCCESS;
}

RMA2_Command rma2_noti_get_cmd(RMA2_Notification *notification)
{
    return (RMA2_Command)details_of(notification).opcode;
}

RMA2_Notification_Spec rma2_noti_get_notification_type(RMA2_Notification *notification)
{
    return (RMA2_Notification_Spec)undo_ffs(details_of(notification).type);
}

RMA2_Notification_Modifier rma2_noti_get_mode(RMA2_Notification *notification)
{
    return details_of(notification).replicated ? RMA2_NOTI_TE | RMA2_NOTI_NTR : RMA2_NOTI_TE;
}

uint8_t rma2_noti_get_error(RMA2_Notification *notification)
{
    return (uint8_t)undo_ffs(details_of(notification).error);
}

RMA2_Nodeid rma2_noti_get_remote_nodeid(RMA2_Notification *notification)
{
    return details_of(notification).node;
}

RMA2_VPID rma2_noti_get_remote_vpid(RMA2_Notification *notification)
{
    return details_of(notification).vpid;
}

uint64_t rma2_noti_get_local_address(RMA2_Notification *notification)
{
    return notification->word0.value;
}

uint32_t rma2_noti_get_size(RMA2_Notification *notification)
{
    return (uint32_t)details_of(notification).operand + 1;
}

uint32_t rma2_noti_get_total_size(RMA2_NLA start, RMA2_Notification *notification)
{
    return (uint32_t)(notification->word0.value - start) + rma2_noti_get_size(notification);
}

uint64_t rma2_noti_get_notiput_payload(RMA2_Notification *notification)
{
    return notification->word0.value;
}

uint8_t rma2_noti_get_notiput_class(RMA2_Notification *notification)
{
    return (uint8_t)details_of(notification).operand;
}

uint32_t rma2_noti_get_lock_number(RMA2_Notification *notification)
{
    return notification->word0.value & ((1 << LOCK_RESULT_SHIFT) - 1);
}

uint32_t rma2_noti_get_lock_value(RMA2_Notification *notification)
{
    return (uint32_t)(notification->word0.value >> LOCK_VALUE_SHIFT);
}

uint8_t rma2_noti_get_lock_result(RMA2_Notification *notification)
{
    return (uint8_t)(notification->word0.value >> LOCK_RESULT_SHIFT);
}

void rma2_noti_sdump(RMA2_Notification *notification, char *text, int length)
{
    static const char *const types[] = { "empty", "requester", "responder", "completer" };
    const union details details = details_of(notification);
    char operands[64];

    if (details.opcode == RMA2_NOTIFICATION_PUT)
        snprintf(operands, sizeof operands, "class %u, payload 0x%" PRIx64,
                 rma2_noti_get_notiput_class(notification),
                 rma2_noti_get_notiput_payload(notification));
    else if (details.opcode == RMA2_LOCK_REQ || details.opcode == RMA2_LOCK_RSP)
        snprintf(operands, sizeof operands, "lock %u, value %d, result %u",
                 rma2_noti_get_lock_number(notification),
                 (int32_t)rma2_noti_get_lock_value(notification),
                 rma2_noti_get_lock_result(notification));
    else
        snprintf(operands, sizeof operands, "%u bytes at 0x%" PRIx64,
                 rma2_noti_get_size(notification), rma2_noti_get_local_address(notification));
    if (text && length > 0)
        snprintf(text, (size_t)length, "%s notification: command %u, peer %u/%u, error %u, %s\n",
                 types[details.type], (unsigned)details.opcode, details.node, details.vpid,
                 rma2_noti_get_error(notification), operands);
}

void rma2_noti_fdump(RMA2_Notification *notification, FILE *file)
{
    char text[160];

    rma2_noti_sdump(notification, text, sizeof text);
    fputs(text, file);
}

void rma2_noti_dump(RMA2_Notification *notification)
{
    rma2_noti_fdump(notification, stdout);
}
