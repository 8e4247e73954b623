/* SPDX-License-Identifier: BSD-3-Clause */
/* Compares a port's oldest notification with the program's pattern. */
#include "port.h"

const RMA2_Class RMA2_CLASS_ANY = UINT8_MAX;
const RMA2_Nodeid RMA2_NODEID_ANY = UINT16_MAX;
const RMA2_VPID RMA2_VPID_ANY = UINT16_MAX;
const uint32_t RMA2_LOCK_ANY = UINT32_MAX;
const RMA2_NLA RMA2_ANY_NLA = UINT64_MAX;

const uint32_t RMA2_DEFAULT_FLAG = 0;
const uint32_t RMA2_BLOCK_FLAG = 1;
const uint32_t RMA2_MATCH_LAST_NLA_FLAG = 2;

static bool opcode_matches(RMA2_Command pattern, RMA2_Command opcode)
{
    const struct command command = { .opcode = (uint8_t)opcode };

    if (pattern == RMA2_PUTS)
        return command_writes_target(&command);
    if (pattern == RMA2_GETS)
        return command_is_get(&command) || opcode == RMA2_GET_BT_RSP || opcode == RMA2_GET_QW_RSP;
    return pattern == RMA2_ANY || pattern == opcode;
}

RMA2_ERROR rma2_noti_match(RMA2_Port port, RMA2_Command opcode, RMA2_Nodeid node, RMA2_VPID vpid,
                           RMA2_Notification_Spec types, RMA2_NLA nla, int flags,
                           RMA2_Notification **notification)
{
    RMA2_ERROR error = (uint32_t)flags & RMA2_BLOCK_FLAG ? rma2_noti_get_block(port, notification)
                                                         : rma2_noti_probe(port, notification);
    if (error)
        return error;

    RMA2_Notification *oldest = *notification;
    RMA2_NLA found = rma2_noti_get_local_address(oldest);
    if ((uint32_t)flags & RMA2_MATCH_LAST_NLA_FLAG)
        found += rma2_noti_get_size(oldest);
    bool matches = opcode_matches(opcode, rma2_noti_get_cmd(oldest)) &&
                   types & rma2_noti_get_notification_type(oldest) &&
                   (node == RMA2_NODEID_ANY || node == rma2_noti_get_remote_nodeid(oldest)) &&
                   (vpid == RMA2_VPID_ANY || vpid == rma2_noti_get_remote_vpid(oldest)) &&
                   (nla == RMA2_ANY_NLA || nla == found);
    return matches ? RMA2_SUCCESS : RMA2_ERR_NO_MATCH;
}

RMA2_ERROR rma2_noti_match_block(RMA2_Port port, RMA2_Command opcode, RMA2_Nodeid node,
                                 RMA2_VPID vpid, RMA2_Notification_Spec types, RMA2_NLA nla,
                                 int flags, RMA2_Notification **notification)
{
    return rma2_noti_match(port, opcode, node, vpid, types, nla, flags | (int)RMA2_BLOCK_FLAG,
                           notification);
}

RMA2_ERROR rma2_noti_noti_match(RMA2_Port port, RMA2_Class tag, RMA2_Nodeid node, RMA2_VPID vpid,
                                RMA2_Notification **notification)
{
    RMA2_ERROR error = rma2_noti_match(port, RMA2_NOTIFICATION_PUT, node, vpid,
                                       RMA2_COMPLETER_NOTIFICATION, RMA2_ANY_NLA, 0, notification);

    if (!error && tag != RMA2_CLASS_ANY && tag != rma2_noti_get_notiput_class(*notification))
        return RMA2_ERR_NO_MATCH;
    return error;
}

RMA2_ERROR rma2_noti_noti_match_block(RMA2_Port port, RMA2_Class tag, RMA2_Nodeid node,
                                      RMA2_VPID vpid, RMA2_Notification **notification)
{
    RMA2_ERROR error = rma2_noti_get_block(port, notification);

    return error ? error : rma2_noti_noti_match(port, tag, node, vpid, notification);
}

RMA2_ERROR rma2_noti_lock_match(RMA2_Port port, uint32_t number, RMA2_Nodeid node, RMA2_VPID vpid,
                                RMA2_Notification **notification)
{
    RMA2_ERROR error = rma2_noti_match(port, RMA2_LOCK_REQ, node, vpid, RMA2_RESPONDER_NOTIFICATION,
                                       RMA2_ANY_NLA, 0, notification);

    if (!error && number != RMA2_LOCK_ANY && number != rma2_noti_get_lock_number(*notification))
        return RMA2_ERR_NO_MATCH;
    return error;
}

RMA2_ERROR rma2_noti_lock_match_block(RMA2_Port port, uint32_t number, RMA2_Nodeid node,
                                      RMA2_VPID vpid, RMA2_Notification **notification)
{
    RMA2_ERROR error = rma2_noti_get_block(port, notification);

    return error ? error : rma2_noti_lock_match(port, number, node, vpid, notification);
}
