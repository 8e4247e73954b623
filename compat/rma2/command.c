/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds commands in descriptors, and posts them. Every rma2_post_*() function does both. */
#include "port.h"

#include <search.h>
#include <stdlib.h>

enum { DESCRIPTOR_LIMIT = 65536 };

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

RMA2_ERROR rma2_desc_alloc(RMA2_Port port, RMA2_Descriptor **descriptor)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (!descriptor)
        return port_leave(port, RMA2_ERR_WRONG_ARG);

    RMA2_Descriptor *added =
        port->descriptor_count < DESCRIPTOR_LIMIT ? calloc(1, sizeof *added) : NULL;
    if (!added || !tsearch(added, &port->descriptors, compare_addresses)) {
        free(added);
        return port_leave(port, RMA2_ERR_NO_DESC_MEM);
    }
    port->descriptor_count++;
    *descriptor = added;
    return port_leave(port, RMA2_SUCCESS);
}

RMA2_ERROR rma2_desc_free(RMA2_Port port, RMA2_Descriptor *descriptor)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (!tdelete(descriptor, &port->descriptors, compare_addresses))
        return port_leave(port, descriptor ? RMA2_ERR_INV_VALUE : RMA2_ERR_WRONG_ARG);
    port->descriptor_count--;
    free(descriptor);
    return port_leave(port, RMA2_SUCCESS);
}

RMA2_ERROR rma2_desc_query_free(RMA2_Port port, int *count)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (!count)
        return port_leave(port, RMA2_ERR_WRONG_ARG);
    *count = DESCRIPTOR_LIMIT - port->descriptor_count;
    return port_leave(port, RMA2_SUCCESS);
}

static RMA2_ERROR fill_descriptor(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                  RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                                  struct command command)
{
    const unsigned needs_card = RMA2_CMD_MC | RMA2_CMD_ERA | RMA2_CMD_EWA;

    if (!descriptor)
        return RMA2_ERR_WRONG_ARG;
    if (spec > RMA2_ALL_NOTIFICATIONS || modifier > (needs_card | RMA2_CMD_NTR))
        return RMA2_ERR_INV_VALUE;
    if (modifier & needs_card)
        return RMA2_ERR_NOT_YET;
    command.spec = (uint8_t)spec;
    command.modifier = (uint8_t)modifier;
    descriptor->handle = handle;
    memcpy(descriptor->value, &command, sizeof command);
    return command_check(&command);
}

RMA2_ERROR rma2_desc_set_put_get(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                 RMA2_Command opcode, uint32_t size, RMA2_Notification_Spec spec,
                                 RMA2_Command_Modifier modifier, uint64_t source,
                                 uint64_t destination)
{
    struct command command = { .opcode = (uint8_t)opcode, .size = size };

    if (opcode > RMA2_QW_PUT)
        return RMA2_ERR_WRONG_CMD;
    command.initiator_nla = command_is_get(&command) ? destination : source;
    command.target_nla = command_is_get(&command) ? source : destination;
    return fill_descriptor(descriptor, handle, spec, modifier, command);
}

RMA2_ERROR rma2_desc_set_immediate_put(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                       RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                                       uint32_t size, uint64_t remote, uint64_t value)
{
    const struct command command = {
        .opcode = RMA2_IMMEDIATE_PUT, .size = size, .value = value, .target_nla = remote
    };

    return fill_descriptor(descriptor, handle, spec, modifier, command);
}

RMA2_ERROR rma2_desc_set_noti_put(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                  RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                                  RMA2_Class tag, uint64_t value)
{
    const struct command command = { .opcode = RMA2_NOTIFICATION_PUT, .tag = tag, .value = value };

    return fill_descriptor(descriptor, handle, spec, modifier, command);
}

RMA2_ERROR rma2_desc_set_lock(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                              RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                              uint8_t unit, uint32_t number, uint32_t compare, uint32_t add)
{
    struct command command = { .opcode = RMA2_LOCK_REQ, .lock_number = number };

    (void)unit; /* every lock is ordered after both puts and gets */
    command.lock_value = (int32_t)compare;
    command.lock_add = add;
    return fill_descriptor(descriptor, handle, spec, modifier, command);
}

/* Returns a weft_status. */
static int start_command(RMA2_Handle handle, const struct command *command)
{
    struct transfer transfer = { *command };
    void *payload = NULL;

    while (handle->departure_count >= COMMAND_WINDOW || handle->awaited.count >= COMMAND_WINDOW)
        port_await_transfer(handle->port);
    if (!ring_reserve(&handle->awaited, handle->awaited.count + 1))
        return WEFT_E_NO_MEMORY;
    int status = connection_dial(handle);
    if (status < 0)
        return status;

    if (command->opcode == RMA2_BT_PUT || command->opcode == RMA2_QW_PUT) {
        payload = region_acquire(handle->port, command->initiator_nla, &transfer);
        if (!payload) {
            transfer.command.error = RMA2_ERROR_REQ;
            notify_outcome(handle, &transfer.command);
            return WEFT_OK;
        }
    }
    status = send_transfer(handle, &transfer, payload);
    if (status < 0)
        return status;
    if (command_needs_response(command))
        *(struct command *)ring_push(&handle->awaited) = *command;
    if (command_fetches(command))
        notify_if_asked(handle, command, RMA2_REQUESTER_NOTIFICATION);
    return WEFT_OK;
}

RMA2_ERROR rma2_post_descriptor(RMA2_Port port, RMA2_Handle handle, RMA2_Descriptor *descriptor)
{
    struct command command;

    if (!descriptor)
        return RMA2_ERR_WRONG_ARG;
    memcpy(&command, descriptor->value, sizeof command);
    RMA2_ERROR error = command_check(&command);
    if (error)
        return error;
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (!handle_is_valid(port, handle))
        return port_leave(port, RMA2_ERR_INV_HANDLE);
    return port_leave(port, error_from_weft(start_command(handle, &command)));
}

static RMA2_ERROR post_put_get(RMA2_Port port, RMA2_Handle handle, RMA2_Command opcode,
                               RMA2_NLA local, uint32_t size, RMA2_NLA remote,
                               RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier)
{
    const struct command command = {
        .opcode = (uint8_t)opcode, .size = size, .initiator_nla = local, .target_nla = remote
    };
    RMA2_Descriptor descriptor;
    RMA2_ERROR error = fill_descriptor(&descriptor, handle, spec, modifier, command);

    return error ? error : rma2_post_descriptor(port, handle, &descriptor);
}

/* Each port has its own NLAs, so another port's region would name the wrong memory. */
static RMA2_ERROR local_nla(RMA2_Port port, RMA2_Region *region, uint32_t offset, RMA2_NLA *nla)
{
    if (port && region && region->endpoint != port)
        return RMA2_ERR_INV_VALUE;
    return rma2_get_nla(region, offset, nla);
}

/* Defines a put or get that takes a region, and its _direct form, which takes an NLA. */
#define DEFINE_POSTS(name, opcode)                                                                 \
    RMA2_ERROR name(RMA2_Port port, RMA2_Handle handle, RMA2_Region *region, uint32_t offset,      \
                    uint32_t size, RMA2_NLA remote, RMA2_Notification_Spec spec,                   \
                    RMA2_Command_Modifier modifier)                                                \
    {                                                                                              \
        RMA2_NLA local;                                                                            \
        RMA2_ERROR error = local_nla(port, region, offset, &local);                                \
        return error ? error                                                                       \
                     : post_put_get(port, handle, opcode, local, size, remote, spec, modifier);    \
    }                                                                                              \
    RMA2_ERROR name##_direct(RMA2_Port port, RMA2_Handle handle, RMA2_NLA local, uint32_t size,    \
                             RMA2_NLA remote, RMA2_Notification_Spec spec,                         \
                             RMA2_Command_Modifier modifier)                                       \
    {                                                                                              \
        return post_put_get(port, handle, opcode, local, size, remote, spec, modifier);            \
    }

DEFINE_POSTS(rma2_post_put_bt, RMA2_BT_PUT)
DEFINE_POSTS(rma2_post_put_qw, RMA2_QW_PUT)
DEFINE_POSTS(rma2_post_get_bt, RMA2_BT_GET)
DEFINE_POSTS(rma2_post_get_qw, RMA2_QW_GET)

RMA2_ERROR rma2_post_immediate_put(RMA2_Port port, RMA2_Handle handle, uint32_t size,
                                   uint64_t value, RMA2_NLA remote, RMA2_Notification_Spec spec,
                                   RMA2_Command_Modifier modifier)
{
    RMA2_Descriptor descriptor;
    RMA2_ERROR error =
        rma2_desc_set_immediate_put(&descriptor, handle, spec, modifier, size, remote, value);

    return error ? error : rma2_post_descriptor(port, handle, &descriptor);
}

RMA2_ERROR rma2_post_notification(RMA2_Port port, RMA2_Handle handle, RMA2_Class tag,
                                  uint64_t value, RMA2_Notification_Spec spec,
                                  RMA2_Command_Modifier modifier)
{
    RMA2_Descriptor descriptor;
    RMA2_ERROR error = rma2_desc_set_noti_put(&descriptor, handle, spec, modifier, tag, value);

    return error ? error : rma2_post_descriptor(port, handle, &descriptor);
}

RMA2_ERROR rma2_post_lock(RMA2_Port port, RMA2_Handle handle, uint32_t unit, uint32_t number,
                          int32_t compare, int32_t add, RMA2_Notification_Spec spec,
                          RMA2_Command_Modifier modifier)
{
    RMA2_Descriptor descriptor;
    RMA2_ERROR error = rma2_desc_set_lock(&descriptor, handle, spec, modifier, (uint8_t)unit,
                                          number, (uint32_t)compare, (uint32_t)add);

    return error ? error : rma2_post_descriptor(port, handle, &descriptor);
}
