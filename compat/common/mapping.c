/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads this process's mappings from /proc. */
#include "mapping.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

bool mapping_allows(const void *data, size_t length, bool writing)
{
    uintptr_t unchecked = (uintptr_t)data;
    if (length > UINTPTR_MAX - unchecked)
        return false;
    const uintptr_t end = unchecked + length;
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return true;

    /* Each line begins with "from-to rw", and the lines are sorted by address. */
    char *line = NULL;
    size_t capacity = 0;
    while (unchecked < end && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t from = strtoull(line, &rest, 16);
        uintptr_t to = strtoull(rest + 1, &rest, 16);

        if (to <= unchecked)
            continue;
        if (from > unchecked || rest[1] != 'r' || (writing && rest[2] != 'w'))
            break;
        unchecked = to;
    }
    free(line);
    fclose(maps);
    return unchecked >= end;
}
