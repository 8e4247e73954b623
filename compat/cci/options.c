/* SPDX-License-Identifier: BSD-3-Clause */
/* Gets and sets the options of endpoints and connections. */
#include "connection.h"
#include "endpoint.h"

#include <string.h>

enum { MAX_BUFFER_COUNT = 1 << 20 };

static bool is_connection_option(cci_opt_name_t name)
{
    return name == CCI_OPT_CONN_SEND_TIMEOUT || name == CCI_OPT_CONN_KEEPALIVE_TIMEOUT;
}

/* Locks the endpoint that `handle` is or belongs to. Returns null if an argument is invalid. */
static struct endpoint *enter_for_option(cci_opt_handle_t *handle, cci_opt_name_t name,
                                         const void *value)
{
    if (!handle || !value || name > CCI_OPT_CONN_KEEPALIVE_TIMEOUT)
        return NULL;
    return endpoint_enter(is_connection_option(name) ? ((cci_connection_t *)handle)->endpoint
                                                     : handle);
}

/* The variable that holds a numeric option; null for any other option. */
static uint32_t *option_storage(cci_opt_handle_t *handle, cci_opt_name_t name)
{
    struct endpoint *endpoint = (struct endpoint *)handle;
    struct connection *connection = (struct connection *)handle;

    switch (name) {
    case CCI_OPT_ENDPT_SEND_TIMEOUT:
        return &endpoint->send_timeout;
    case CCI_OPT_ENDPT_RECV_BUF_COUNT:
        return &endpoint->receive_count;
    case CCI_OPT_ENDPT_SEND_BUF_COUNT:
        return &endpoint->send_count;
    case CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT:
        return &endpoint->keepalive;
    case CCI_OPT_CONN_SEND_TIMEOUT:
        return &connection->deadlines.send_timeout;
    case CCI_OPT_CONN_KEEPALIVE_TIMEOUT:
        return &connection->deadlines.keepalive;
    default:
        return NULL;
    }
}

int cci_get_opt(cci_opt_handle_t *handle, cci_opt_name_t name, void *val)
{
    struct endpoint *endpoint = enter_for_option(handle, name, val);
    if (!endpoint)
        return CCI_EINVAL;

    if (name == CCI_OPT_ENDPT_URI) {
        char *uri = strdup(endpoint->uri);
        *(char **)val = uri;
        return endpoint_leave(endpoint, uri ? CCI_SUCCESS : CCI_ENOMEM);
    }
    const uint32_t *number = option_storage(handle, name);
    if (number)
        memcpy(val, number, sizeof *number);
    else
        memset(val, 0, sizeof(cci_alignment_t));
    return endpoint_leave(endpoint, CCI_SUCCESS);
}

/* Checks a new value. For a timeout other than 0, starts the watchdog. */
static int prepare_option(struct endpoint *endpoint, cci_opt_name_t name, uint32_t value)
{
    if (name != CCI_OPT_ENDPT_RECV_BUF_COUNT && name != CCI_OPT_ENDPT_SEND_BUF_COUNT)
        return value ? watchdog_start(endpoint) : CCI_SUCCESS;
    if (!value || value > MAX_BUFFER_COUNT)
        return CCI_EINVAL;
    if (name == CCI_OPT_ENDPT_RECV_BUF_COUNT && endpoint->pool && value != endpoint->receive_count)
        return CCI_EBUSY;
    return CCI_SUCCESS;
}

int cci_set_opt(cci_opt_handle_t *handle, cci_opt_name_t name, const void *val)
{
    struct endpoint *endpoint = enter_for_option(handle, name, val);
    if (!endpoint)
        return CCI_EINVAL;
    uint32_t *number = option_storage(handle, name);
    if (!number)
        return endpoint_leave(endpoint, CCI_EINVAL);

    uint32_t value;
    memcpy(&value, val, sizeof value);
    int status = prepare_option(endpoint, name, value);
    if (status)
        return endpoint_leave(endpoint, status);

    *number = value;
    if (is_connection_option(name))
        watchdog_restart((struct connection *)handle, name);
    if (name != CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT)
        return endpoint_leave(endpoint, CCI_SUCCESS);
    for (struct connection *each = LIST_FIRST(&endpoint->connections); each;
         each = LIST_NEXT(each, member)) {
        each->deadlines.keepalive = value;
        watchdog_restart(each, CCI_OPT_CONN_KEEPALIVE_TIMEOUT);
    }
    return endpoint_leave(endpoint, CCI_SUCCESS);
}
