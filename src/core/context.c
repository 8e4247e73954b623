/* SPDX-License-Identifier: BSD-3-Clause */
/* Small services of a context that all of its objects use. */
#include "core/context.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

struct transport *context_transport(const struct context *context, const char *name)
{
    for (size_t i = 0; i < context->settings.transports.count; i++)
        if (context->settings.transports.names[i] == name)
            return context->by_name[i];
    return NULL;
}

int context_check_running(const struct context *context)
{
    if (context->shutdown.has_begun)
        return FAIL(WEFT_E_STATE, "weft_shutdown() has been called; open a new context");
    return 0;
}

void context_count_error(struct context *context, struct route *route, const char *reason)
{
    const char *peer = route && !strstr(reason, route->peer) ? route->peer : "";
    context->errors++;
    if (route)
        route->errors++;
    text_format(context->latest_error, sizeof context->latest_error, "%s%s%s", peer,
                *peer ? ": " : "", reason);
}
