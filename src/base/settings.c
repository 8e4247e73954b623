/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading and showing the WEFT_* settings. Letter case and spaces do not matter. */
#include "base/settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

#define DEFAULT_TRANSPORTS "shm,verbs,tcp"
#define DEFAULT_PEER_TIMEOUT (10 * SECOND)
#define MIN_PEER_TIMEOUT SECOND
#define MAX_PEER_TIMEOUT (86400 * SECOND)
#define SPACES " \t\r\n"

enum { WORD_SIZE = 64 };

/* A blank value counts as none. */
static const char *unless_blank(const char *value)
{
    return value && value[strspn(value, SPACES)] ? value : NULL;
}

static const char *from_environment(const char *name)
{
    return unless_blank(secure_getenv(name));
}

bool transport_list_has(const struct transport_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return true;
    return false;
}

bool transport_list_equal(const struct transport_list *a, const struct transport_list *b)
{
    return a->count == b->count && memcmp(a->names, b->names, a->count * sizeof *a->names) == 0;
}

void transport_list_format(const struct transport_list *list, char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; i < list->count; i++)
        text_append(text, size, "%s%s", i ? "," : "", list->names[i]);
}

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && strncasecmp(name, word, length) == 0;
}

static const char *find_transport(const struct transport_list *known, const char *word,
                                  size_t length)
{
    if (word_is(word, length, "tls"))
        word = "tcp"; /* "tls" is tcp with a key */
    for (size_t i = 0; i < known->count; i++)
        if (word_is(word, length, known->names[i]))
            return known->names[i];
    return NULL;
}

static int parse_transports(struct transport_list *list, const char *origin, const char *value,
                            const struct settings *settings)
{
    char choices[WORD_SIZE];
    transport_list_format(settings->known, choices, sizeof choices);
    list->count = 0;
    for (const char *at = value; *(at += strspn(at, "," SPACES));) {
        size_t length = strcspn(at, "," SPACES);
        const char *name = find_transport(settings->known, at, length);
        if (word_is(at, length, "tls") && !settings_have_key(settings))
            return FAIL(WEFT_E_SETTING, "%s names tls, which needs a key; set WEFT_KEY_FILE",
                        origin);
        if (!name)
            return FAIL(WEFT_E_SETTING, "%s names the unknown transport '%.*s'; choose from %s",
                        origin, (int)min_size(length, WORD_SIZE), at, choices);
        if (!transport_list_has(list, name))
            list->names[list->count++] = name;
        at += length;
    }
    if (!list->count)
        return FAIL(WEFT_E_SETTING, "%s names no transport; choose from %s", origin, choices);
    return 0;
}

int transport_list_narrow(struct transport_list *list, const char *option,
                          const struct settings *settings)
{
    struct transport_list allowed = *list;
    struct transport_list wanted;
    char names[WORD_SIZE];
    int status = parse_transports(&wanted, "the option 'transports'", option, settings);
    if (status < 0)
        return status;
    list->count = 0;
    for (size_t i = 0; i < wanted.count; i++)
        if (transport_list_has(&allowed, wanted.names[i]))
            list->names[list->count++] = wanted.names[i];
    if (list->count)
        return 0;
    transport_list_format(&allowed, names, sizeof names);
    return FAIL(
        WEFT_E_NO_TRANSPORT,
        "the program asks for '%s', but only '%s' is allowed; change or unset WEFT_TRANSPORT%s",
        option, names, settings_have_key(settings) ? " or WEFT_KEY_FILE" : "");
}

static int load_transports(struct settings *settings, const char *option)
{
    struct transport_list *list = &settings->transports;
    const char *setting = from_environment("WEFT_TRANSPORT");
    int status =
        parse_transports(list, "WEFT_TRANSPORT", setting ? setting : DEFAULT_TRANSPORTS, settings);
    if (status < 0 || !option)
        return status;
    if (!setting)
        *list = *settings->known;
    return transport_list_narrow(list, option, settings);
}

static int load_log_level(enum log_level *level)
{
    const char *value = from_environment("WEFT_LOG");
    char word[WORD_SIZE];
    *level = LOG_OFF;
    if (!value)
        return 0;
    text_copy_trimmed(word, sizeof word, value, strlen(value));
    for (size_t i = 0; i < COUNT_OF(log_level_names); i++) {
        if (strcasecmp(word, log_level_names[i]) == 0) {
            *level = (enum log_level)i;
            return 0;
        }
    }
    return FAIL(WEFT_E_SETTING, "WEFT_LOG is '%s'; choose off, warn, info or debug", word);
}

/* Parses "10", "2.5 s" or "1500ms"; negative on error. strtod() would depend on the locale. */
static int64_t parse_duration(const char *text)
{
    int64_t millionths = 0;
    for (; isdigit((unsigned char)*text) && millionths < NEVER / 100; text++)
        millionths = millionths * 10 + (*text - '0') * SECOND;
    if (*text == '.')
        for (int64_t place = SECOND / 10; isdigit((unsigned char)*++text); place /= 10)
            millionths += (*text - '0') * place;
    text += strspn(text, SPACES);
    if (!*text || strcasecmp(text, "s") == 0)
        return millionths;
    return strcasecmp(text, "ms") == 0 ? millionths / 1000 : -1;
}

static int load_peer_timeout(int64_t *timeout, int64_t option)
{
    const char *value = from_environment("WEFT_PEER_TIMEOUT");
    char word[WORD_SIZE] = "";
    *timeout = option ? option : DEFAULT_PEER_TIMEOUT;
    if (!option && value)
        *timeout =
            text_copy_trimmed(word, sizeof word, value, strlen(value)) ? parse_duration(word) : -1;
    if (*timeout >= MIN_PEER_TIMEOUT && *timeout <= MAX_PEER_TIMEOUT)
        return 0;
    if (option)
        return FAIL(WEFT_E_SETTING, "the option 'peer_timeout_us' must be from 1 s to a day");
    return FAIL(WEFT_E_SETTING,
                "WEFT_PEER_TIMEOUT is '%s'; give from 1 to 86400 seconds, such as 10 or 2500ms",
                word);
}

static int load_shm_dir(char *directory, const char *option)
{
    const char *origin = option ? "the option 'shm_dir'" : "WEFT_SHM_DIR";
    const char *value = option ? option : from_environment("WEFT_SHM_DIR");
    struct stat found;
    directory[0] = '\0';
    if (!value)
        return 0;
    if (!text_copy_trimmed(directory, SHM_DIR_SIZE, value, strlen(value)))
        return FAIL(WEFT_E_SETTING, "%s is too long for a socket's path; use at most %d bytes",
                    origin, SHM_DIR_SIZE - 1);
    if (stat(directory, &found) < 0 || !S_ISDIR(found.st_mode))
        return FAIL(WEFT_E_SETTING, "%s is '%s', which is not a directory; create it", origin,
                    directory);
    return 0;
}

static int load_device(char *device, const char *option)
{
    const char *value = option ? option : from_environment("WEFT_DEVICE");
    device[0] = '\0';
    if (value && !text_copy_trimmed(device, DEVICE_NAME_SIZE, value, strlen(value)))
        return FAIL(WEFT_E_SETTING, "%s is too long for a device's name; weft info lists them",
                    option ? "the option 'device'" : "WEFT_DEVICE");
    return 0;
}

static int load_traffic_class(int *traffic_class)
{
    const char *value = from_environment("WEFT_RDMA_TRAFFIC_CLASS");
    char word[WORD_SIZE];
    char *end = NULL;
    *traffic_class = -1;
    if (!value)
        return 0;
    text_copy_trimmed(word, sizeof word, value, strlen(value));
    unsigned long number = strtoul(word, &end, 10);
    if (*end || !isdigit((unsigned char)*word) || number > UINT8_MAX)
        return FAIL(WEFT_E_SETTING,
                    "WEFT_RDMA_TRAFFIC_CLASS is '%s'; give from 0 to 255, such as 106 for DSCP 26 "
                    "with ECN",
                    word);
    *traffic_class = (int)number;
    return 0;
}

/* If a key is named but cannot be used, this fails. It never falls back to plain text. */
static int load_key(struct settings *settings, const char *option)
{
    const char *value = unless_blank(option) ? option : from_environment("WEFT_KEY_FILE");
    char path[PATH_MAX];
    if (!value && unless_blank(getenv("WEFT_KEY_FILE")))
        return FAIL(WEFT_E_KEY_FILE, "WEFT_KEY_FILE is set, but a privileged program must not "
                                     "trust its environment; use the option 'key_file'");
    if (!value)
        return 0;
    text_copy_trimmed(path, sizeof path, value, strlen(value));
    text_copy(settings->key_file, sizeof settings->key_file, path);
    return key_load(settings->key, value == option ? "the option 'key_file'" : "WEFT_KEY_FILE",
                    path);
}

int settings_load(struct settings *settings, const weft_options *options,
                  const struct transport_list *known)
{
    *settings = (struct settings){ .known = known, .waiting_bytes = options->waiting_bytes };
    if (!settings->waiting_bytes)
        settings->waiting_bytes = DEFAULT_WAITING_BYTES;
    int status = load_log_level(&settings->log.level);
    if (status == 0)
        status = load_key(settings, options->key_file);
    if (status == 0)
        status = load_transports(settings, unless_blank(options->transports));
    if (status == 0)
        status = load_peer_timeout(&settings->peer_timeout, options->peer_timeout_us);
    if (status == 0)
        status = load_shm_dir(settings->shm_dir, unless_blank(options->shm_dir));
    if (status == 0)
        status = load_device(settings->device, unless_blank(options->device));
    if (status == 0)
        status = load_traffic_class(&settings->traffic_class);
    return status;
}

void settings_describe(const struct settings *settings, const struct reporter *reporter)
{
    char value[WORD_SIZE];
    transport_list_format(&settings->transports, value, sizeof value);
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_TRANSPORT", value,
                "the transports allowed, in order of preference");
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_LOG", log_level_names[settings->log.level],
                "off, warn (failures), info (each link's transport, and why) or debug");
    text_format(value, sizeof value, "%g s", (double)settings->peer_timeout / SECOND);
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_PEER_TIMEOUT", value,
                "how long a peer's host may stay silent");
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_SHM_DIR", settings->shm_dir,
                "a directory that containers share, so that they can use shm");
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_DEVICE", settings->device,
                "the RDMA device to use; by default the first with an active port");
    text_format(value, sizeof value, "%d", settings->traffic_class);
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_RDMA_TRAFFIC_CLASS",
                settings->traffic_class < 0 ? "" : value,
                "the traffic class of the RDMA connections that this side dials");
    report_fact(reporter, WEFT_FACT_SETTING, "WEFT_KEY_FILE", settings->key_file,
                "a file from 'weft keygen'; only peers with its key are admitted");
}
