/* SPDX-License-Identifier: BSD-3-Clause */
/* weft_describe(): what works here, and the settings and limits in force. */
#include <string.h>

#include "api/api.h"
#include "base/barrier.h"
#include "base/error.h"
#include "core/conn.h"
#include "core/listener.h"
#include "storage/storage.h"

static void describe_transport(const char *name, const struct settings *settings,
                               const struct reporter *reporter)
{
    if (settings_have_key(settings) && !transport_keeps_secrets(name)) {
        report_fact(reporter, WEFT_FACT_TRANSPORT, name, "not allowed",
                    "it cannot encrypt, and WEFT_KEY_FILE is set");
        return;
    }
    const struct transport_ops *ops = transport_named(name);
    char summary[WEFT_TEXT_SIZE];
    if (!ops || ops->check(name, settings, summary) < 0)
        report_fact(reporter, WEFT_FACT_TRANSPORT, name, "unavailable", weft_last_error());
    else if (!transport_list_has(&settings->transports, name))
        report_fact(reporter, WEFT_FACT_TRANSPORT, name, "not allowed", "add it to WEFT_TRANSPORT");
    else
        report_fact(reporter, WEFT_FACT_TRANSPORT, name, "works", summary);
}

static void describe_kernel_encryption(const struct reporter *reporter)
{
    if (transport_check_kernel_encryption() == 0)
        report_fact(reporter, WEFT_FACT_FEATURE, "ktls", "works",
                    "with a key, the kernel encrypts what this host sends");
    else
        report_fact(reporter, WEFT_FACT_FEATURE, "ktls", "unavailable", weft_last_error());
}

static void describe_encryption(const struct settings *settings, const struct reporter *reporter)
{
    const char *summary = NULL;
    if (transport_check_encryption(settings, &summary) < 0) {
        report_fact(reporter, WEFT_FACT_FEATURE, "tls", "unavailable", weft_last_error());
        return;
    }
    if (!settings_have_key(settings))
        report_fact(reporter, WEFT_FACT_FEATURE, "tls", "not allowed",
                    "anyone may connect, in plain text; run 'weft keygen' and set WEFT_KEY_FILE");
    else
        report_fact(reporter, WEFT_FACT_FEATURE, "tls", "works", summary);
    describe_kernel_encryption(reporter);
}

static void describe_features(const struct reporter *reporter)
{
    if (barrier_enable_threads() && barrier_enable_processes())
        report_fact(reporter, WEFT_FACT_FEATURE, "membarrier", "works",
                    "small messages need no lock or fence");
    else
        report_fact(
            reporter, WEFT_FACT_FEATURE, "membarrier", "unavailable",
            "each message pays for a lock and a fence; let the sandbox allow membarrier(2)");
    if (storage_check_pmem() == 0)
        report_fact(reporter, WEFT_FACT_FEATURE, "libpmem2", "works",
                    "durable flushes to persistent memory need no system call");
    else
        report_fact(reporter, WEFT_FACT_FEATURE, "libpmem2", "unavailable", weft_last_error());
}

static void describe_limits(const struct reporter *reporter)
{
    report_limit(reporter, "private data", WEFT_MAX_PRIVATE_DATA,
                 "bytes on connect, accept and reject");
    report_limit(reporter, "buffers", WEFT_MAX_BUFFERS, "in one operation");
    report_limit(reporter, "depth", DEFAULT_DEPTH,
                 "unfinished operations of a connection, by default");
    report_limit(reporter, "objects", MAX_HANDLES, "of all kinds, in one process");
    report_limit(reporter, "request memory", MAX_REQUEST_BYTES,
                 "bytes of unanswered requests in a context; more are refused");
    report_limit(reporter, "connect timeout", DEFAULT_CONNECT_TIMEOUT / SECOND,
                 "seconds, by default");
    report_limit(reporter, "answer timeout", DEFAULT_ANSWER_TIMEOUT / SECOND,
                 "seconds that a request waits for accept or reject, by default");
    report_limit(reporter, "close timeout", DEFAULT_CLOSE_TIMEOUT / SECOND,
                 "seconds without progress before a disconnect aborts, by default");
}

int weft_describe(weft_context *context, void (*report)(const weft_fact *fact, void *user),
                  void *user)
{
    struct context *self = handle_lock(context, HANDLE_CONTEXT);
    if (!self)
        return handle_error(context, HANDLE_CONTEXT);
    if (!report)
        return context_leave(self, FAIL_NULL("report"));
    /* Take copies, so that `report` runs without the lock. */
    struct settings settings = self->settings;
    const struct transport_ops *in_use[MAX_TRANSPORTS];
    size_t count = self->transport_count;
    for (size_t i = 0; i < count; i++)
        in_use[i] = self->transports[i]->ops;
    context_leave(self, 0);
    explicit_bzero(settings.key, sizeof settings.key);

    struct reporter reporter = { report, user };
    for (size_t i = 0; i < transport_names.count; i++)
        describe_transport(transport_names.names[i], &settings, &reporter);
    describe_encryption(&settings, &reporter);
    describe_features(&reporter);
    settings_describe(&settings, &reporter);
    describe_limits(&reporter);
    for (size_t i = 0; i < count; i++)
        in_use[i]->report_limits(&reporter);
    return 0;
}
