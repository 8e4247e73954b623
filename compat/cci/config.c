/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Turns the sections of a configuration file into devices. inih parses the lines, after this file
 * has stripped indentation and comments: inih takes an indented line for a continuation, and its
 * options cannot be changed, since they are globals that the program may use too.
 */
#include "config.h"

#include "log.h"

#ifdef HAVE_INIH

#include "address.h"
#include "interface.h"
#include "netif.h"
#include "text_file.h"
#include "uri.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_NAME = 49,     /* inih truncates a longer section name */
    PACKET_HEADER = 8,     /* the original subtracts this from the MTU */
    SMALLEST_MESSAGE = 64, /* the original's minimum mss */
    HIGHEST_PRIORITY = 100,
    LONGEST_FILE = 1 << 20,
};

struct parser {
    const char *path;
    const struct ifaddrs *interfaces;
    struct device_list *list;
    int status;

    const char *rest, *end; /* the text not yet parsed */
    int line;
    bool awaits_setting; /* inih was given this line, but has not reported a setting from it */

    /* The current section. `device` is created for its first setting. */
    int section_line;
    struct device *device;
    size_t settings;
    const char *interface;
};

__attribute__((format(printf, 3, 4))) static void report_line(const struct parser *parser, int line,
                                                              const char *format, ...)
{
    char text[WEFT_TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_error("%s:%d: %s", parser->path, line, text);
}

/* Reports an error at the current line, and ends the parse. */
#define REFUSE(parser, ...)                                                                        \
    (report_line(parser, (parser)->line, __VA_ARGS__), (parser)->status = CCI_ERROR)

/* ---- Sections ---- */

static const struct ifaddrs *choose_interface(const struct parser *parser)
{
    const struct ifaddrs *entry = parser->interfaces;

    if (parser->device->address.ss_family)
        return interface_with_address(entry, &parser->device->address);
    if (parser->interface)
        return netif_named(entry, parser->interface);
    while (entry && !netif_is_offered(parser->interfaces, entry))
        entry = entry->ifa_next;
    return entry;
}

static bool bind_device(const struct parser *parser)
{
    struct device *device = parser->device;
    const struct ifaddrs *entry = choose_interface(parser);

    if (entry)
        device_use_interface(device, entry);
    return entry || (device->address.ss_family && address_is_local(&device->address));
}

/* One file often serves a whole cluster, so a section that does not fit this host is no error. */
static bool section_is_usable(const struct parser *parser)
{
    const char *transport = parser->device ? parser->device->api.transport : NULL;
    const char *why = NULL;

    if (!transport)
        why = "it has no line such as 'transport = tcp'";
    else if (!transport_is_wanted(transport))
        return false;
    else if (!transport_is_known(transport))
        why = "its transport is not tcp, sock, sm or verbs";
    else if (!device_is_sm(parser->device) && !bind_device(parser))
        why = "this host does not have its 'ip' or 'interface'";
    if (why)
        report_line(parser, parser->section_line, "this section is left out: %s", why);
    return !why;
}

static void end_section(struct parser *parser)
{
    if (!parser->status && parser->section_line && section_is_usable(parser))
        parser->status = device_list_add(parser->list, parser->device);
    else
        device_free(parser->device);
    parser->device = NULL;
    parser->settings = 0;
    parser->interface = NULL;
}

/* ---- Settings ---- */

static uint32_t parse_bounded_number(struct parser *parser, const char *key, const char *value,
                                     uint32_t least, uint32_t most)
{
    uint32_t number = 0;
    const char *end = read_number(value, &number);

    if (!end || *end || number < least || number > most)
        REFUSE(parser, "'%s' must be a number from %u to %u, not '%s'", key, least, most, value);
    return number;
}

static void set_transport(struct parser *parser, const char *value)
{
    struct cci_device *api = &parser->device->api;

    if (api->transport)
        REFUSE(parser, "[%s] has a transport already; give each its own section", api->name);
    else if (!(api->transport = strdup(value)))
        parser->status = CCI_ENOMEM;
}

static void set_priority(struct parser *parser, const char *value)
{
    uint32_t priority =
        parse_bounded_number(parser, "priority", value + (*value == '-'), 0, UINT32_MAX);

    if (*value != '-' && priority <= HIGHEST_PRIORITY)
        parser->device->priority = (int)priority;
    else if (!parser->status)
        report_line(parser, parser->line, "the priority is ignored: it must be from 0 to %d",
                    HIGHEST_PRIORITY);
}

static void set_ip(struct parser *parser, const char *value)
{
    struct in6_addr numeric;

    if (strcmp(value, "0.0.0.0") == 0) /* the original's "not set" */
        return;
    if ((inet_pton(AF_INET, value, &numeric) != 1 && inet_pton(AF_INET6, value, &numeric) != 1) ||
        address_resolve(value, NULL, &parser->device->address))
        REFUSE(parser, "'ip' must be an address such as 192.0.2.1, not '%s'", value);
}

static void set_send_size(struct parser *parser, const char *key, const char *value,
                          uint32_t overhead)
{
    uint32_t size =
        parse_bounded_number(parser, key, value, SMALLEST_MESSAGE + overhead, UINT32_MAX);

    size -= overhead;
    parser->device->api.max_send_size = size < MAX_SEND_SIZE ? size : MAX_SEND_SIZE;
}

/* `value` lives as long as the device. Unknown keys are left to the program. */
static void apply_setting(struct parser *parser, const char *key, const char *value)
{
    struct device *device = parser->device;

    if (strcasecmp(key, "transport") == 0)
        set_transport(parser, value);
    else if (strcasecmp(key, "priority") == 0)
        set_priority(parser, value);
    else if (strcasecmp(key, "default") == 0)
        device->is_default = true;
    else if (strcasecmp(key, "ip") == 0)
        set_ip(parser, value);
    else if (strcasecmp(key, "interface") == 0)
        parser->interface = value;
    else if (strcasecmp(key, "port") == 0)
        device->port = parse_bounded_number(parser, key, value, 0, UINT16_MAX);
    else if (strcasecmp(key, "mtu") == 0)
        set_send_size(parser, key, value, PACKET_HEADER);
    else if (strcasecmp(key, "mss") == 0)
        set_send_size(parser, key, value, 0);
    else if (strcasecmp(key, "path") == 0)
        device->directory = value;
    else if (strcasecmp(key, "pid") == 0)
        device->pid = parse_bounded_number(parser, key, value, 0, UINT32_MAX);
    else if (strcasecmp(key, "id") == 0)
        device->first_id = parse_bounded_number(parser, key, value, 0, UINT32_MAX);
}

/* A value is one word or a quoted string. Skips an opening quote, and returns the length. */
static int isolate_value(struct parser *parser, const char **value)
{
    const char *text = *value;
    bool quoted = *text == '"' || *text == '\'';
    const char *end = quoted ? strchr(text + 1, *text) : text + strcspn(text, " \t");

    *value += quoted;
    if (!end || end == *value) {
        REFUSE(parser, end ? "the value is missing" : "the closing quote is missing");
        return 0;
    }
    if (end[quoted])
        report_line(parser, parser->line,
                    "'%s' is ignored: a value is one word, or stands in quotes",
                    end + quoted + strspn(end + quoted, " \t"));
    return (int)(end - *value);
}

/* Appends "key=value" to `conf_argv`, and returns the value in it; null if memory is short. */
static const char *record_setting(struct parser *parser, const char *key, const char *value,
                                  int length)
{
    struct cci_device *api = &parser->device->api;
    char **argv = reallocarray((void *)api->conf_argv, parser->settings + 2, sizeof(char *));
    char *setting;

    if (argv)
        api->conf_argv = (const char *const *)argv;
    if (!argv || asprintf(&setting, "%s=%.*s", key, length, value) < 0)
        return NULL;
    argv[parser->settings++] = setting;
    argv[parser->settings] = NULL;

    size_t folded = strlen(strcasecmp(key, "transport") == 0 ? setting : key);
    for (size_t i = 0; i < folded; i++)
        setting[i] = (char)tolower((unsigned char)setting[i]);
    return setting + strlen(key) + 1;
}

static int on_ini_setting(void *user, const char *section, const char *key, const char *value)
{
    struct parser *parser = user;

    if (!*key || !value)
        return 0;
    parser->awaits_setting = false;
    if (!parser->section_line)
        REFUSE(parser, "'%s' belongs to no device; put a line such as '[name]' above it", key);
    int length = parser->status ? 0 : isolate_value(parser, &value);
    if (parser->status)
        return 0;

    if (!parser->device)
        parser->device = device_new(section);
    value = parser->device ? record_setting(parser, key, value, length) : NULL;
    if (value)
        apply_setting(parser, key, value);
    else
        parser->status = CCI_ENOMEM;
    return !parser->status;
}

/* ---- Lines ---- */

static void begin_section(struct parser *parser, char *line)
{
    char *name = line + 1 + strspn(line + 1, " \t");
    size_t length = strcspn(name, "]");
    bool closed = name[length] == ']' && !name[length + 1];

    end_section(parser);
    parser->section_line = parser->line;
    while (length && isblank((unsigned char)name[length - 1]))
        length--;
    if (!closed || !length || length > LONGEST_NAME) {
        REFUSE(parser, "expected '[name]' alone, with 1 to %d bytes in the name", LONGEST_NAME);
        return;
    }
    memmove(line + 1, name, length);
    memcpy(line + 1 + length, "]", sizeof "]");
}

/* The length of a line without its comment and trailing blanks. */
static size_t content_length(const char *line)
{
    size_t length = 0;

    while (line[length] && !strchr("#\n", line[length]) &&
           !(line[length] == ';' && (!length || isblank((unsigned char)line[length - 1]))))
        length++;
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    return length;
}

/* inih's reader callback, with the contract of fgets(). */
static char *next_ini_line(char *line, int size, void *user)
{
    struct parser *parser = user;

    if (!parser->status && parser->awaits_setting)
        REFUSE(parser, "expected '[name]' or 'key = value'; start a comment with '#'");
    if (parser->status || parser->rest >= parser->end)
        return NULL;

    const char *start = parser->rest + strspn(parser->rest, " \t");
    const char *end = strchrnul(start, '\n');
    size_t length = content_length(start);
    parser->rest = end + 1;
    parser->line++;
    if (!*end && end < parser->end)
        REFUSE(parser, "this is not text; save the file as UTF-8");
    else if (length >= (size_t)size - 1)
        REFUSE(parser, "the line is too long; without its comment it can have %d bytes", size - 2);
    if (parser->status)
        return NULL;

    memcpy(line, start, length);
    line[length] = '\0';
    if (line[0] == '[')
        begin_section(parser, line);
    else
        parser->awaits_setting = length > 0;
    return parser->status ? NULL : line;
}

int config_read(const char *path, const struct ifaddrs *interfaces, struct device_list *list)
{
    size_t length;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *text = fd < 0 ? NULL : text_file_read(fd, LONGEST_FILE, TEXT_UTF8, &length);

    if (!text)
        log_error("cannot read %s, which CCI_CONFIG names: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    if (!text)
        return CCI_ERROR;

    struct parser parser = {
        .path = path, .interfaces = interfaces, .list = list, .rest = text, .end = text + length
    };
    if (ini_parse_stream(next_ini_line, &parser, on_ini_setting, &parser) < 0)
        parser.status = CCI_ENOMEM;
    end_section(&parser);
    if (!parser.status && !list->count) {
        parser.line += !parser.line;
        REFUSE(&parser, "the file ends without a usable device; add one, or check CCI_CTP");
    }
    free(text);
    return parser.status;
}

#else

int config_read(const char *path, const struct ifaddrs *interfaces, struct device_list *list)
{
    (void)interfaces;
    (void)list;
    log_error(
        "cannot read %s: Weft was built without inih; install libinih-dev and build it again, "
        "or unset CCI_CONFIG",
        path);
    return CCI_ERROR;
}

#endif
