/* SPDX-License-Identifier: BSD-3-Clause */
/* The texts for errors and events. They equal librpma's, because scripts match on them. */
#include <librpma.h>

const char *rpma_err_2str(int ret)
{
    static const struct {
        int code;
        const char *text;
    } errors[] = {
        { 0, "Success" },
        { RPMA_E_NOSUPP, "Not supported" },
        { RPMA_E_PROVIDER, "Provider error occurred" },
        { RPMA_E_NOMEM, "Out of memory" },
        { RPMA_E_INVAL, "Invalid argument" },
        { RPMA_E_NO_COMPLETION, "No next completion available" },
        { RPMA_E_NO_EVENT, "No next event available" },
        { RPMA_E_AGAIN, "Temporary error, try again" },
        { RPMA_E_SHARED_CHANNEL, "Completion channel is shared" },
        { RPMA_E_NOT_SHARED_CHNL, "Completion channel is not shared" },
    };

    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (errors[i].code == ret)
            return errors[i].text;
    }
    return "Unknown error";
}

const char *rpma_utils_conn_event_2str(enum rpma_conn_event conn_event)
{
    static const char *const events[] = {
        [RPMA_CONN_ESTABLISHED] = "Connection established",
        [RPMA_CONN_CLOSED] = "Connection closed",
        [RPMA_CONN_LOST] = "Connection lost",
        [RPMA_CONN_REJECTED] = "Connection rejected",
        [RPMA_CONN_UNREACHABLE] = "Connection unreachable",
    };

    if (conn_event == RPMA_CONN_UNDEFINED)
        return "Undefined connection event";
    if ((size_t)conn_event >= sizeof events / sizeof *events)
        return "Unsupported connection event";
    return events[conn_event];
}
