/* SPDX-License-Identifier: BSD-3-Clause */
/* Translates Weft's statuses to libfabric's errors, and logs their causes. */
#include "provider.h"

#include <rdma/providers/fi_log.h>
#include <stdarg.h>
#include <stdio.h>

/* fi_prov_ini() fills in the functions. */
struct fi_provider provider = {
    .name = PROVIDER_NAME,
    .version = FI_VERSION(1, 0),
    /* libfabric skips a provider that is older than the API that the program asks for. */
    .fi_version = FI_VERSION(2, 99),
};

int error_from_status(int status)
{
    switch (status) {
    case WEFT_OK:
        return 0;
    case WEFT_E_AGAIN:
        return -FI_EAGAIN;
    case WEFT_E_NO_MEMORY:
        return -FI_ENOMEM;
    case WEFT_E_NO_FILES:
        return -FI_EMFILE;
    case WEFT_E_NULL:
    case WEFT_E_INVALID:
    case WEFT_E_SETTING:
        return -FI_EINVAL;
    case WEFT_E_ADDRESS:
        return -FI_EADDRNOTAVAIL;
    case WEFT_E_IN_USE:
        return -FI_EADDRINUSE;
    case WEFT_E_REFUSED:
    case WEFT_E_REJECTED:
        return -FI_ECONNREFUSED;
    case WEFT_E_UNREACHABLE:
    case WEFT_E_NO_TRANSPORT:
        return -FI_EHOSTUNREACH;
    case WEFT_E_TIMEOUT:
    case WEFT_E_PEER_SILENT:
        return -FI_ETIMEDOUT;
    /* Not FI_ECANCELED, which programs take for the result of their own fi_cancel(). */
    case WEFT_E_CANCELLED:
    case WEFT_E_CLOSED:
    case WEFT_E_ABORTED:
    case WEFT_E_PEER_DIED:
        return -FI_ECONNRESET;
    case WEFT_E_NO_REGION:
    case WEFT_E_RANGE:
    case WEFT_E_RIGHTS:
    case WEFT_E_DOMAIN:
    case WEFT_E_KEY_FILE:
    case WEFT_E_DENIED:
        return -FI_EACCES;
    default:
        return -FI_EIO;
    }
}

NOINLINE int fail(int error, const char *format, ...)
{
    char text[2 * WEFT_TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    FI_WARN(&provider, FI_LOG_CORE, "%s\n", text);
    return error;
}

int error_from_call(int status)
{
    return fail(error_from_status(status), "%s", weft_last_error());
}

const char *describe_error(int error, char *buffer, size_t room)
{
    const char *text = fi_strerror(error);

    if (buffer && room)
        snprintf(buffer, room, "%s", text);
    return text;
}

ssize_t return_enosys(void)
{
    return -FI_ENOSYS;
}
