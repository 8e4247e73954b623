/* SPDX-License-Identifier: BSD-3-Clause */
/* Names and translates statuses. */
#include "status.h"

#include "log.h"

#include <weft.h>

int status_from_native(int status)
{
    switch (status) {
    case WEFT_OK:
        return CCI_SUCCESS;
    case WEFT_E_NULL:
    case WEFT_E_INVALID:
    case WEFT_E_ADDRESS:
    case WEFT_E_SETTING:
    case WEFT_E_KEY_FILE:
        return CCI_EINVAL;
    case WEFT_E_AGAIN:
    case WEFT_E_LIMIT:
        return CCI_ENOBUFS;
    case WEFT_E_IN_USE:
        return CCI_EBUSY;
    case WEFT_E_NO_MEMORY:
        return CCI_ENOMEM;
    case WEFT_E_RESOLVE:
        return CCI_EADDRNOTAVAIL;
    case WEFT_E_REFUSED:
    case WEFT_E_DENIED:
    case WEFT_E_REJECTED:
        return CCI_ECONNREFUSED;
    case WEFT_E_TIMEOUT:
    case WEFT_E_UNREACHABLE:
    case WEFT_E_PEER_SILENT:
        return CCI_ETIMEDOUT;
    case WEFT_E_NO_TRANSPORT:
        return CCI_ENODEV;
    case WEFT_E_CLOSED:
    case WEFT_E_CANCELLED:
    case WEFT_E_ABORTED:
    case WEFT_E_PEER_DIED:
        return CCI_ERR_DISCONNECTED;
    case WEFT_E_NO_REGION:
    case WEFT_E_RANGE:
    case WEFT_E_RIGHTS:
    case WEFT_E_ACCESS:
    case WEFT_E_STALE:
        return CCI_ERR_RMA_HANDLE;
    default:
        return CCI_ERROR;
    }
}

int native_failure(int status)
{
    log_debug("%s", weft_last_error());
    return status_from_native(status);
}

const char *cci_strerror(cci_endpoint_t *endpoint, enum cci_status status)
{
#define NAME(constant) [constant] = #constant
    static const char *const names[] = {
        NAME(CCI_SUCCESS),
        NAME(CCI_ERROR),
        NAME(CCI_ERR_DISCONNECTED),
        NAME(CCI_ERR_RNR),
        NAME(CCI_ERR_DEVICE_DEAD),
        NAME(CCI_ERR_RMA_HANDLE),
        NAME(CCI_ERR_RMA_OP),
        NAME(CCI_ERR_NOT_IMPLEMENTED),
        NAME(CCI_ERR_NOT_FOUND),
        NAME(CCI_EINVAL),
        NAME(CCI_ETIMEDOUT),
        NAME(CCI_ENOMEM),
        NAME(CCI_ENODEV),
        NAME(CCI_ENETDOWN),
        NAME(CCI_EBUSY),
        NAME(CCI_ERANGE),
        NAME(CCI_EAGAIN),
        NAME(CCI_ENOBUFS),
        NAME(CCI_EMSGSIZE),
        NAME(CCI_ENOMSG),
        NAME(CCI_EADDRNOTAVAIL),
        NAME(CCI_ECONNREFUSED),
        NAME(EHOSTUNREACH),
    };
#undef NAME

    (void)endpoint;
    if ((size_t)status < sizeof names / sizeof *names && names[status])
        return names[status];
    return "unknown error";
}
