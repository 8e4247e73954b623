/* SPDX-License-Identifier: BSD-3-Clause */
/* Texts for states, errors and connections. They equal pscom's, because scripts match on them. */
#include <errno.h>
#include <stdlib.h>

#include "connection.h"
#include "endpoint.h"

enum { NUMBER_TEXT = sizeof "state0x00000000_____", INFO_TEXT = WEFT_ADDRESS_SIZE + 64 };

struct name {
    int value;
    const char *text;
};

/* The table ends with a null text. */
static const char *find_name(const struct name *names, int value)
{
    while (names->text && names->value != value)
        names++;
    return names->text;
}

const char *pscom_err_str(pscom_err_t error)
{
    static const struct name names[] = {
        { PSCOM_SUCCESS, "success" },
        { PSCOM_ERR_INVALID, "Invalid argument" },
        { PSCOM_ERR_ALREADY, "Operation already in progress" },
        { PSCOM_NOT_IMPLEMENTED, "Function not implemented" },
        { PSCOM_ERR_EOF, "End of file" },
        { PSCOM_ERR_IOERROR, "IO Error" },
        { PSCOM_ERR_UNSUPPORTED_VERSION, "Unsupported version" },
        { PSCOM_ERR_CONNECTION_REFUSED, "Connection refused" },
        { 0 },
    };
    static _Thread_local char unknown[NUMBER_TEXT];
    const char *text = error == PSCOM_ERR_STDERROR ? strerror(errno) : find_name(names, error);

    if (!text)
        snprintf(unknown, sizeof unknown, "error %d", error);
    return text ? text : unknown;
}

const char *pscom_op_str(pscom_op_t operation)
{
    static const char *const names[] = { NULL, "read", "write", "connect", "rw" };
    static _Thread_local char unknown[NUMBER_TEXT];

    if (operation && operation < LENGTH_OF(names))
        return names[operation];
    snprintf(unknown, sizeof unknown, "op%u", operation);
    return unknown;
}

const char *pscom_con_state_str(pscom_con_state_t state)
{
    static const struct name names[] = {
        { PSCOM_CON_STATE_NO_RW, "norw" },
        { PSCOM_CON_STATE_R, "ro" },
        { PSCOM_CON_STATE_W, "wo" },
        { PSCOM_CON_STATE_RW, "open" },
        { PSCOM_CON_STATE_CLOSED, "closed" },
        { PSCOM_CON_STATE_CONNECTING, "connecting" },
        { PSCOM_CON_STATE_ACCEPTING, "accepting" },
        { PSCOM_CON_STATE_CLOSING, "closing" },
        { PSCOM_CON_STATE_SUSPENDING, "suspending" },
        { PSCOM_CON_STATE_SUSPEND_SENT, "susp_sent" },
        { PSCOM_CON_STATE_SUSPEND_RECEIVED, "susp_recv" },
        { PSCOM_CON_STATE_SUSPENDED, "suspended" },
        { PSCOM_CON_STATE_CONNECTING_ONDEMAND, "con_ondemand" },
        { PSCOM_CON_STATE_ACCEPTING_ONDEMAND, "acc_ondemand" },
        { PSCOM_CON_STATE_CLOSE_WAIT, "close_wait" },
        { 0 },
    };
    static _Thread_local char unknown[NUMBER_TEXT];
    const char *text = find_name(names, (int)state);

    if (!text)
        snprintf(unknown, sizeof unknown, "state0x%x", state);
    return text ? text : unknown;
}

const char *pscom_con_type_str(pscom_con_type_t type)
{
    static const char *const names[PSCOM_CON_TYPE_COUNT] = {
        "none", "loop", "tcp",    "shm",     "p4s <deprecated>", "gm",  "mvapi", "openib",
        "elan", "dapl", "demand", "ofed",    "extoll",           "psm", "velo",  "cbc",
        "mxm",  "susp", "ucp",    "gateway", "portals",
    };
    static _Thread_local char unknown[NUMBER_TEXT];

    if (type < PSCOM_CON_TYPE_COUNT)
        return names[type];
    snprintf(unknown, sizeof unknown, "type0x%x", type);
    return unknown;
}

static char *append_names(char *end, const struct name *names, pscom_req_state_t state)
{
    for (; names->text; names++)
        if (state & (unsigned)names->value)
            end = stpcpy(end, names->text);
    return end;
}

const char *pscom_req_state_str(pscom_req_state_t state)
{
    static const struct name kinds[] = {
        { PSCOM_REQ_STATE_SEND_REQUEST, "send" },
        { PSCOM_REQ_STATE_RECV_REQUEST, "recv" },
        { PSCOM_REQ_STATE_RMA_READ_REQUEST, "rmar" },
        { PSCOM_REQ_STATE_RMA_WRITE_REQUEST, "rmaw" },
        { PSCOM_REQ_STATE_RENDEZVOUS_REQUEST, "rdvu" },
        { 0 },
    };
    static const struct name stages[] = {
        { PSCOM_REQ_STATE_PASSIVE_SIDE, "P" }, { PSCOM_REQ_STATE_GRECV_REQUEST, "g" },
        { PSCOM_REQ_STATE_POSTED, "p" },       { PSCOM_REQ_STATE_IO_STARTED, "s" },
        { PSCOM_REQ_STATE_IO_DONE, "d" },      { PSCOM_REQ_STATE_ERROR, "e" },
        { PSCOM_REQ_STATE_CANCELED, "c" },     { PSCOM_REQ_STATE_TRUNCATED, "t" },
        { PSCOM_REQ_STATE_GRECV_MERGED, "m" }, { 0 },
    };
    static _Thread_local char text[4 * LENGTH_OF(kinds) + LENGTH_OF(stages) + sizeof "()done"];

    char *end = stpcpy(append_names(text, kinds, state), "(");
    stpcpy(append_names(end, stages, state), pscom_req_state_is_done(state) ? ")done" : ")");
    return text;
}

/* ---- Connections ---- */

static const char *describe_con_info(const pscom_con_info_t *info, const char *gap,
                                     char text[INFO_TEXT])
{
    char host[WEFT_ADDRESS_SIZE];

    endpoint_address(info, host);
    host[strcspn(host, ":")] = '\0';
    snprintf(text, INFO_TEXT, "(%s:portno%s%d,%d,%p,%.8s)", host, gap, info->tcp.portno, info->rank,
             info->id, info->name);
    return text;
}

const char *pscom_con_info_str(pscom_con_info_t *con_info)
{
    /* Two buffers in turn, because programs pass two results to one printf(). */
    static _Thread_local char texts[2][INFO_TEXT];
    static _Thread_local bool turn;

    turn = !turn;
    return describe_con_info(con_info, " ", texts[turn]);
}

const char *pscom_con_info_str2(pscom_con_info_t *con_info1, pscom_con_info_t *con_info2)
{
    static _Thread_local char text[2 * INFO_TEXT + sizeof " to "];
    char from[INFO_TEXT], to[INFO_TEXT];

    snprintf(text, sizeof text, "%s to %s", describe_con_info(con_info1, "", from),
             describe_con_info(con_info2, "", to));
    return text;
}

const char *pscom_con_str(pscom_connection_t *connection)
{
    pscom_con_info_t local = connection_local_info(connection_of(connection));
    return pscom_con_info_str2(&local, &connection->remote_con_info);
}

/* ---- Bytes ---- */

static pthread_key_t dump_key; /* holds each thread's latest pscom_dumpstr() result */

static void create_dump_key(void)
{
    pthread_key_create(&dump_key, free);
}

const char *pscom_dumpstr(const void *buf, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const unsigned char *bytes = buf;
    char *text = reallocarray(NULL, size + 1, sizeof "<00>");

    if (!text)
        return "(no memory)";
    char *end = text;
    for (size_t i = 0; i < size; i++)
        end += snprintf(end, sizeof "<00>", "<%02x>", bytes[i]);
    *end++ = '\'';
    for (size_t i = 0; i < size; i++)
        *end++ = bytes[i] >= ' ' && bytes[i] <= '~' ? (char)bytes[i] : '.';
    stpcpy(end, "'");

    pthread_once(&once, create_dump_key);
    free(pthread_getspecific(dump_key));
    pthread_setspecific(dump_key, text);
    return text;
}
