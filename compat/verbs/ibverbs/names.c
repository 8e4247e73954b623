/* SPDX-License-Identifier: BSD-3-Clause */
/* The names of enumerators, which programs print and scripts match, and the table of rates. */
#include "qp.h"

#define NAME_IN(table, index)                                                                      \
    ((size_t)(index) < COUNT_OF(table) && (table)[index] ? (table)[index] : "unknown")

const char *ibv_node_type_str(enum ibv_node_type node_type)
{
    static const char *const names[] = {
        NULL,
        "InfiniBand channel adapter",
        "InfiniBand switch",
        "InfiniBand router",
        "iWARP NIC",
        "usNIC",
        "usNIC UDP",
        "unspecified",
    };
    return NAME_IN(names, node_type);
}

const char *ibv_port_state_str(enum ibv_port_state port_state)
{
    static const char *const names[] = {
        "no state change (NOP)", "down", "init", "armed", "active", "active defer",
    };
    return NAME_IN(names, port_state);
}

const char *ibv_event_type_str(enum ibv_event_type event)
{
    static const char *const names[] = {
        "CQ error",
        "local work queue catastrophic error",
        "invalid request local work queue error",
        "local access violation work queue error",
        "communication established",
        "send queue drained",
        "path migrated",
        "path migration request error",
        "local catastrophic error",
        "port active",
        "port error",
        "LID change",
        "P_Key change",
        "SM change",
        "SRQ catastrophic error",
        "SRQ limit reached",
        "last WQE reached",
        "client reregistration",
        "GID table change",
        "WQ fatal",
    };
    return NAME_IN(names, event);
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    static const char *const names[] = {
        "success",
        "local length error",
        "local QP operation error",
        "local EE context operation error",
        "local protection error",
        "Work Request Flushed Error",
        "memory management operation error",
        "bad response error",
        "local access error",
        "remote invalid request error",
        "remote access error",
        "remote operation error",
        "transport retry counter exceeded",
        "RNR retry counter exceeded",
        "local RDD violation error",
        "remote invalid RD request",
        "aborted error",
        "invalid EE context number",
        "invalid EE context state",
        "fatal error",
        "response timeout error",
        "general error",
        "TM error",
        "TM software rendezvous",
    };
    return NAME_IN(names, status);
}

const char *ibv_wr_opcode_str(enum ibv_wr_opcode opcode)
{
    static const char *const names[] = {
        "rdma-write",
        "rdma-write-with-imm",
        "send",
        "send-with-imm",
        "rdma-read",
        "atomic-cmp-and-swp",
        "atomic-fetch-and-add",
        "local-inv",
        "bind-mw",
        "send-with-inv",
        "tso",
        "driver1",
        [IBV_WR_ATOMIC_WRITE - 1] = "flush",
        "atomic-write",
    };
    return NAME_IN(names, opcode);
}

const char *qp_state_name(enum ibv_qp_state state)
{
    static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
    return NAME_IN(names, state);
}

/* Indexed by enum ibv_rate. `multiple` is of 2.5 Gbit/s, and 0 where the API defines none. */
static const struct {
    int multiple, mbps;
} rates[] = {
    [IBV_RATE_2_5_GBPS] = { 1, 2500 },
    { 4, 10000 },
    { 12, 30000 },
    { 2, 5000 },
    { 8, 20000 },
    { 16, 40000 },
    { 24, 60000 },
    { 32, 80000 },
    { 48, 120000 },
    { 0, 14062 },
    { 0, 56250 },
    { 0, 112500 },
    { 0, 168750 },
    { 0, 25781 },
    { 0, 103125 },
    { 0, 206250 },
    { 0, 309375 },
    { 11, 28125 },
    { 20, 53125 },
    { 160, 425000 },
    { 240, 637500 },
    { 320, 850000 },
    { 480, 1275000 },
};

int ibv_rate_to_mult(enum ibv_rate rate)
{
    return (size_t)rate < COUNT_OF(rates) && rates[rate].multiple ? rates[rate].multiple : -1;
}

int ibv_rate_to_mbps(enum ibv_rate rate)
{
    return (size_t)rate < COUNT_OF(rates) && rates[rate].mbps ? rates[rate].mbps : -1;
}

enum ibv_rate mult_to_ibv_rate(int mult)
{
    for (enum ibv_rate rate = 0; rate < COUNT_OF(rates); rate++)
        if (rates[rate].multiple == mult)
            return rate;
    return IBV_RATE_MAX;
}

enum ibv_rate mbps_to_ibv_rate(int mbps)
{
    for (enum ibv_rate rate = 0; rate < COUNT_OF(rates); rate++)
        if (rates[rate].mbps == mbps)
            return rate;
    return IBV_RATE_MAX;
}
