/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the records in either copy of a log. Usage: log_print FILE */
#include "log.h"

#include <err.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: log_print FILE\n", stderr);
        return 2;
    }
    const struct log *log = log_open_to_read(argv[1]);
    size_t length = log->header.length;
    if (fwrite(log->records, 1, length, stdout) != length || fflush(stdout) != 0)
        err(1, "cannot print");
    return 0;
}
