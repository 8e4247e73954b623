/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The command, which is both the content of a descriptor and the header of each message.
 *
 * An NLA has no room for a Weft address and key, so puts and gets are messages, and the receiving
 * side translates the NLA in its pool's place function. A put carries its bytes behind the command.
 * A response is the command itself with the outcome filled in, followed by the bytes of a get.
 */
#ifndef RMA2_COMMAND_H
#define RMA2_COMMAND_H

#include <rma2.h>
#include <stdbool.h>

enum { LARGEST_TRANSFER = 8 << 20, LOCK_COUNT = 16384 };

struct command {
    uint8_t opcode;   /* RMA2_Command */
    uint8_t spec;     /* RMA2_Notification_Spec */
    uint8_t modifier; /* RMA2_Command_Modifier */
    uint8_t error;    /* RMA2_Notification_Error, or 0 */
    union {
        uint32_t size;
        uint32_t tag; /* of a notification put */
        uint32_t lock_number;
    };
    union {
        RMA2_NLA initiator_nla;
        uint64_t value; /* of an immediate put or a notification put */
        struct {
            int32_t lock_value; /* the compare operand; in a response, the new value */
            uint32_t lock_result;
        };
    };
    union {
        RMA2_NLA target_nla;
        uint32_t lock_add;
    };
};

_Static_assert(sizeof(struct command) == sizeof((RMA2_Descriptor){ 0 }.value),
               "a descriptor holds a command");

static inline bool command_is_get(const struct command *command)
{
    return command->opcode == RMA2_BT_GET || command->opcode == RMA2_QW_GET;
}

static inline bool command_writes_target(const struct command *command)
{
    return command->opcode == RMA2_BT_PUT || command->opcode == RMA2_QW_PUT ||
           command->opcode == RMA2_IMMEDIATE_PUT;
}

/* True for gets and locks, which complete at the initiator. Puts complete at the target. */
static inline bool command_fetches(const struct command *command)
{
    return command_is_get(command) || command->opcode == RMA2_LOCK_REQ;
}

/* Whether the target responds even if the command succeeds. */
static inline bool command_needs_response(const struct command *command)
{
    return command_fetches(command) || command->spec & RMA2_REQUESTER_NOTIFICATION;
}

static inline RMA2_ERROR command_check_size(const struct command *command, uint32_t largest,
                                            uint32_t multiple)
{
    if (command->size % multiple)
        return RMA2_ERR_WRONG_ARG;
    return command->size >= 1 && command->size <= largest ? RMA2_SUCCESS : RMA2_ERR_INV_VALUE;
}

/* Checks the opcode and operands of a command, whether from the program or from a peer. */
static inline RMA2_ERROR command_check(const struct command *command)
{
    switch (command->opcode) {
    case RMA2_BT_PUT:
    case RMA2_BT_GET:
        return command_check_size(command, LARGEST_TRANSFER, 1);
    case RMA2_QW_PUT:
    case RMA2_QW_GET:
        return command_check_size(command, LARGEST_TRANSFER, sizeof(uint64_t));
    case RMA2_IMMEDIATE_PUT:
        return command_check_size(command, sizeof command->value, 1);
    case RMA2_NOTIFICATION_PUT:
        return RMA2_SUCCESS;
    case RMA2_LOCK_REQ:
        return command->lock_number < LOCK_COUNT ? RMA2_SUCCESS : RMA2_ERR_INV_VALUE;
    default:
        return RMA2_ERR_WRONG_CMD;
    }
}

#endif
