#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The inline code of <dat/udat.h> adds no warning to an old program.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

# Like DAT 1.2's dtest, the program reads an event after any status but one.
test_a_c89_program_compiles_cleanly() {
    local flags
    cat >old.c <<'PROGRAM'
#include <dat/udat.h>

DAT_VLEN poll_length(DAT_EVD_HANDLE evd)
{
    struct dat_event event;
    DAT_VLEN *length = &event.event_data.dto_completion_event_data.transfered_length;

    while (dat_evd_dequeue(evd, &event) == DAT_QUEUE_EMPTY)
        continue;
    return *length;
}
PROGRAM
    expect 0 env PKG_CONFIG_PATH="$build/lib/weft/compat/pkgconfig" pkg-config --cflags dat
    read -ra flags <out
    expect 0 gcc -std=c89 -O2 -Wall -Wextra -Wconversion -Wshadow -Werror "${flags[@]}" -c old.c
}

run_cases
