/* SPDX-License-Identifier: BSD-3-Clause */
/* Passing facts to the callback of weft_describe(). */
#include "base/report.h"

#include <inttypes.h>

#include "base/text.h"

void report_fact(const struct reporter *reporter, int kind, const char *name, const char *value,
                 const char *text)
{
    weft_fact fact = {
        .size = sizeof fact, .kind = (uint32_t)kind, .name = name, .value = value, .text = text
    };
    reporter->report(&fact, reporter->user);
}

void report_limit(const struct reporter *reporter, const char *name, uint64_t value,
                  const char *text)
{
    char digits[sizeof "18446744073709551615"];
    text_format(digits, sizeof digits, "%" PRIu64, value);
    report_fact(reporter, WEFT_FACT_LIMIT, name, digits, text);
}
