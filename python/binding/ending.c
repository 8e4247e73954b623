/* SPDX-License-Identifier: BSD-3-Clause */
/* Explains why a connection cannot be used. */
#include "binding.h"

PyObject *raise_ending(struct connection *conn)
{
    if (!conn->handle)
        return raise_status(WEFT_E_CLOSED, "this side has closed the connection");
    weft_conn_info info = { .size = sizeof info };
    int status = weft_conn_query(conn->handle, &info);
    if (status < 0)
        return raise_failure(status);
    if (info.status == WEFT_OK)
        return raise_status(WEFT_E_CLOSED, "the peer has closed the connection");
    return raise_status(info.status, *info.reason ? info.reason : weft_strerror(info.status));
}
