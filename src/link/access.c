/* SPDX-License-Identifier: BSD-3-Clause */
/* Explaining a refused access in the log: only the target knows the region's bounds. */
#include "link/access.h"

#include <inttypes.h>

#include "base/text.h"

static void describe_range(const struct extent *extent, uint64_t address, uint64_t length,
                           char *text, size_t size)
{
    bool is_below = address < extent->address;
    text_format(text, size,
                "it %s %" PRIu64 " bytes %s the region of %" PRIu64 " bytes at 0x%" PRIx64,
                is_below ? "starts" : "ends",
                is_below ? extent->address - address
                         : address + length - (extent->address + extent->length),
                is_below ? "before" : "past", extent->length, extent->address);
}

COLD void access_log_refusal(const struct conn *conn, const struct region *region,
                             const struct frame *frame, int status)
{
    const struct log *log = &conn->context->settings.log;
    bool is_sized = frame->type == WEFT_WRITE || frame->type == WEFT_READ;
    uint64_t length = is_sized ? frame->value : frame->type == WEFT_FLUSH ? 1 : sizeof(uint64_t);
    enum log_level level = access_may_fail(frame) ? LOG_DEBUG : LOG_WARN;
    char why[WEFT_TEXT_SIZE];
    if (level > log->level)
        return;
    text_copy(why, sizeof why, weft_strerror(status));
    if (region && status == WEFT_E_RANGE)
        describe_range(&region->extent, frame->address, length, why, sizeof why);
    else if (region && status == WEFT_E_RIGHTS && region->extent.rights & right_for(frame->type))
        text_copy(why, sizeof why, "the region allows it, but the connection withholds the right");
    log_line(log, level,
             "refused an access by %s to %" PRIu64 " bytes at 0x%" PRIx64 " with key 0x%x: %s",
             conn->route->peer, length, frame->address, frame->key, why);
}
