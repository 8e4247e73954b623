/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading options and writing info. */
#include "api/sized.h"

#include <string.h>

#include "base/error.h"

enum { MAX_SIZE = 4096 }; /* a larger `size` was never initialised */

static int size_of(const void *given, size_t *size)
{
    memcpy(size, given, sizeof *size);
    if (*size < sizeof *size || *size > MAX_SIZE)
        return FAIL(WEFT_E_INVALID, "the struct's 'size' is %zu; set it to sizeof the struct",
                    *size);
    return 0;
}

int sized_read(void *options, size_t size, const void *given)
{
    size_t given_size = 0;
    memset(options, 0, size);
    if (!given)
        return 0;
    if (size_of(given, &given_size) < 0)
        return WEFT_E_INVALID;
    for (size_t at = size; at < given_size; at++)
        if (((const uint8_t *)given)[at])
            return FAIL(WEFT_E_UNSUPPORTED,
                        "an option is set that Weft " WEFT_VERSION " does not know; upgrade it");
    memcpy(options, given, min_size(size, given_size));
    return 0;
}

int sized_write(void *given, const void *info, size_t size)
{
    size_t given_size = 0;
    if (!given)
        return FAIL_NULL("info");
    if (size_of(given, &given_size) < 0)
        return WEFT_E_INVALID;
    memset(given, 0, given_size);
    memcpy(given, info, min_size(size, given_size));
    memcpy(given, &given_size, sizeof given_size);
    return 0;
}
