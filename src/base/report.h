/* SPDX-License-Identifier: BSD-3-Clause */
/* The facts that weft_describe() reports: settings, limits, and what works on this host. */
#pragma once

#include "weft.h"

/* The callback that was given to weft_describe(). */
struct reporter {
    void (*report)(const weft_fact *fact, void *user);
    void *user;
};

void report_fact(const struct reporter *reporter, int kind, const char *name, const char *value,
                 const char *text);
void report_limit(const struct reporter *reporter, const char *name, uint64_t value,
                  const char *text);
