/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads environment variables: the library's settings, and the API's pscom_env_* helpers. */
#include "settings.h"

#include <limits.h>
#include <stdlib.h>

#include "library.h"
#include "log.h"

enum { DEFAULT_ATTEMPTS = 10, DEFAULT_ATTEMPT_MS = 2000, MAX_ATTEMPTS = 1000000 };

struct settings settings;

char *(*pscom_env_get)(const char *name) = getenv;
int (*pscom_env_set)(const char *name, const char *value, int overwrite) = setenv;

int settings_number(const char *name, int fallback)
{
    const char *text = pscom_env_get(name);
    char *end = NULL;

    if (!text || !*text)
        return fallback;
    long value = strtol(text, &end, 10);
    if (end != text && !end[strspn(end, " \t\r\n")] && value >= 0 && value <= INT_MAX)
        return (int)value;
    log_line(LOG_ERROR, "%s is '%s', but must be a number from 0 up; using %d", name, text,
             fallback);
    return fallback;
}

static void load_logging(void)
{
    const char *path = pscom_env_get("PSP_DEBUG_OUT");
    if (path && *path)
        log_redirect(path);
    int level = settings_number("PSP_DEBUG", -1);
    if (level >= 0)
        pscom_set_debug(level);
    settings.log_connections = settings_number("PSP_DEBUG_CONTYPE", 0);
}

static void load_times(void)
{
    int64_t attempts = settings_number("PSP_RETRY", DEFAULT_ATTEMPTS);
    int64_t spacing = settings_number("PSP_PRECON_TCP_RECONNECT_TIMEOUT", DEFAULT_ATTEMPT_MS);
    int64_t shutdown = settings_number("PSP_SHUTDOWN_TIMEOUT", 0);

    attempts = pscom_min(pscom_max(attempts, 1), MAX_ATTEMPTS);
    spacing *= MILLISECOND;
    settings.redial_time = (attempts - 1) * pscom_min(spacing, SECOND);
    settings.accept_timeout = attempts * spacing;
    settings.shutdown_limit = shutdown ? shutdown * SECOND : WEFT_FOREVER;
}

void settings_load(void)
{
    load_logging();
    load_times();
    settings.unexpected_receives = settings_number("PSP_UNEXPECTED_RECEIVES", 0);
    settings.sched_yield = settings_number("PSP_SCHED_YIELD", 0);
    settings.raw_rma = settings_number("PSP_RAW_RMA", 0);
    if (settings_number("PSP_SIGSUSPEND", 0))
        log_line(LOG_ERROR, "PSP_SIGSUSPEND has no effect: connections cannot be suspended, and "
                            "the signal gets no handler; unset it");
}

void pscom_env_get_int(int *val, const char *name)
{
    const char *text = pscom_env_get(name);
    if (text)
        *val = (int)strtol(text, NULL, 10);
}

void pscom_env_get_size_t(size_t *val, const char *name)
{
    const char *text = pscom_env_get(name);
    if (text)
        *val = strtoull(text, NULL, 10);
}

void pscom_env_get_uint(unsigned int *val, const char *name)
{
    size_t wide = *val;
    pscom_env_get_size_t(&wide, name);
    *val = (unsigned)wide;
}

static void get_copy(char **val, const char *name, bool as_directory)
{
    const char *text = pscom_env_get(name);
    char *copy = NULL;

    if (!text)
        return;
    bool needs_slash = as_directory && *text && text[strlen(text) - 1] != '/';
    if (asprintf(&copy, "%s%s", text, needs_slash ? "/" : "") >= 0)
        *val = copy;
}

void pscom_env_get_str(char **val, const char *name)
{
    get_copy(val, name, false);
}

void pscom_env_get_dir(char **val, const char *name)
{
    get_copy(val, name, true);
}
