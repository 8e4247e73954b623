/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns Weft's statuses into DAT's, and DAT's into text. */
#include "status.h"

#include <weft.h>

DAT_RETURN status_of(int result)
{
    if (result >= 0)
        return DAT_SUCCESS;
    switch (result) {
    case WEFT_E_NO_MEMORY:
        return NO_MEMORY;
    case WEFT_E_AGAIN:
    case WEFT_E_LIMIT:
        return FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP);
    case WEFT_E_NO_FILES:
    case WEFT_E_SETTING:
    case WEFT_E_KEY_FILE:
    case WEFT_E_NO_TRANSPORT:
    case WEFT_E_UNSUPPORTED:
        return FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
    case WEFT_E_IN_USE:
        return FAILURE(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
    case WEFT_E_ADDRESS:
        return FAILURE(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
    case WEFT_E_NULL:
    case WEFT_E_INVALID:
    case WEFT_E_RANGE:
    case WEFT_E_ALIGNMENT:
        return FAILURE(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
    default:
        return FAILURE(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE);
    }
}

static const char *type_name(DAT_UINT32 type)
{
    switch (type) {
#define CASE(name, value)                                                                          \
    case name:                                                                                     \
        return #name;
        WEFT_DAT_TYPES(CASE)
#undef CASE
    default:
        return NULL;
    }
}

static const char *subtype_name(DAT_UINT32 subtype)
{
#define TEXT(name) #name,
    static const char *const names[] = { WEFT_DAT_SUBTYPES(TEXT) };
#undef TEXT

    if (subtype == DAT_NO_SUBTYPE)
        return "";
    return subtype < sizeof(names) / sizeof(names[0]) ? names[subtype] : NULL;
}

DAT_RETURN dat_strerror(DAT_RETURN status, const char **type, const char **subtype)
{
    const char *major = type_name(DAT_GET_TYPE(status));
    const char *minor = subtype_name(DAT_GET_SUBTYPE(status));

    if (!type)
        return BAD_ARGUMENT(2);
    /* Set both texts even on failure: programs print them without checking the result. */
    *type = major ? major : "unknown status";
    if (subtype)
        *subtype = minor ? minor : "unknown subtype";
    return major && minor ? DAT_SUCCESS : BAD_ARGUMENT(1);
}
