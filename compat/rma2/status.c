/* SPDX-License-Identifier: BSD-3-Clause */
/* The texts of librma2's errors, and the error for each of Weft's statuses. */
#include "port.h"

static const struct {
    RMA2_ERROR error;
    const char *text;
} error_texts[] = {
    { RMA2_SUCCESS, "success" },
    { RMA2_ERR_ERROR, "internal error; WEFT_LOG=debug may show the cause" },
    { RMA2_ERR_INV_HANDLE, "the handle is not connected, or belongs to another port" },
    { RMA2_ERR_INV_PORT, "the port is null, or was opened before fork()" },
    { RMA2_ERR_INV_VALUE, "a value is out of range, or names nothing in this port" },
    { RMA2_ERR_NO_ROUTE, "no route to that node and VPID" },
    { RMA2_ERR_PORTS_USED, "no TCP port is free to serve as a VPID" },
    { RMA2_ERR_NO_MEM, "out of memory, or the memory to register is not mapped writable" },
    { RMA2_NO_NOTI, "no notification has come" },
    { RMA2_ERR_POLL_EXCEEDED, "too many polls" },
    { RMA2_ERR_WRONG_ARG, "a pointer is null, or a quadword size is not a multiple of 8" },
    { RMA2_ERR_NOT_YET, "the feature needs an EXTOLL card, which Weft does not drive" },
    { RMA2_ERR_NO_DESC_MEM, "no descriptor is left; free one first" },
    { RMA2_ERR_NO_MATCH, "the oldest notification does not match" },
    { RMA2_ERR_WRONG_CMD, "unknown command" },
    { RMA2_ERR_NO_DEVICE, "no usable network; check WEFT_INTERFACE, and run weft info" },
    { RMA2_ERR_NO_CONNECT, "the peer's port is closed or unreachable; connect again to retry" },
    { RMA2_ERR_INVALID_VERSION, "the driver has another version" },
    { RMA2_ERR_IOCTL, "a call to the driver failed" },
    { RMA2_ERR_MMAP, "the card's memory cannot be mapped" },
    { RMA2_ERR_FD, "out of file descriptors; raise ulimit -n" },
    { RMA2_ERR_MAP, "a table of regions cannot be allocated" },
    { RMA2_ERR_DOUBLE_MAP, "the table of regions exists already" },
    { RMA2_ERR_NO_TABLE, "the table of regions does not exist" },
    { RMA2_ERR_NOT_FREE, "the resource is still in use" },
    { RMA2_ERR_PART, "the region covers only part of the range" },
    { RMA2_ERR_ATU, "address translation failed" },
    { RMA2_ERR_MLOCKLIMIT, "too much memory is locked; raise ulimit -l" },
};

static const char *error_text(RMA2_ERROR error)
{
    for (size_t i = 0; i < sizeof error_texts / sizeof *error_texts; i++) {
        if (error_texts[i].error == error)
            return error_texts[i].text;
    }
    return "unknown error code";
}

void rma2_serror(RMA2_ERROR error, char *text, int length)
{
    if (text && length > 0)
        snprintf(text, (size_t)length, "%s", error_text(error));
}

void rma2_perror(RMA2_ERROR error, const char *prefix)
{
    fprintf(stderr, "%s%s%s\n", prefix ? prefix : "", prefix ? ": " : "", error_text(error));
}

RMA2_ERROR error_from_weft(int status)
{
    switch (status) {
    case WEFT_OK:
        return RMA2_SUCCESS;
    case WEFT_E_STALE:
        return RMA2_ERR_INV_PORT;
    case WEFT_E_NO_MEMORY:
        return RMA2_ERR_NO_MEM;
    case WEFT_E_NO_FILES:
        return RMA2_ERR_FD;
    case WEFT_E_IN_USE:
        return RMA2_ERR_PORTS_USED;
    case WEFT_E_ADDRESS:
        return RMA2_ERR_NO_ROUTE;
    case WEFT_E_CLOSED:
        return RMA2_ERR_NO_CONNECT;
    case WEFT_E_SETTING:
    case WEFT_E_KEY_FILE:
    case WEFT_E_NO_TRANSPORT:
    case WEFT_E_UNSUPPORTED:
        return RMA2_ERR_NO_DEVICE;
    default:
        return RMA2_ERR_ERROR;
    }
}
