/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a text file, and normalizes its encoding and line ends. */
#include "text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* `text` has room for one byte more than `limit`. Returns an errno value. */
static int read_to_end(int fd, char *text, size_t limit, size_t *length)
{
    for (ssize_t got = 1; got && *length <= limit; *length += got < 0 ? 0 : (size_t)got) {
        got = read(fd, text + *length, limit + 1 - *length);
        if (got < 0 && errno != EINTR)
            return errno;
    }
    return *length > limit ? EFBIG : 0;
}

/* Replaces `*text`, which starts with a byte-order mark, with UTF-8. Returns an errno value. */
static int convert_utf16(char **text, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return errno;

    size_t room = 2 * *length;
    char *wide = *text, *from = wide, *to = *text = calloc(room + 1, 1);
    int error = to ? 0 : ENOMEM;
    if (to && iconv(converter, &from, length, &to, &room) == (size_t)-1)
        error = EILSEQ;
    *length = error ? 0 : (size_t)(to - *text);
    iconv_close(converter);
    free(wide);
    return error;
}

/* Works in place, and zeroes the bytes that the text no longer needs. Returns the new length. */
static size_t normalize_text(char *text, size_t length, enum text_charset charset)
{
    /* A replacement of 0 deletes. The last entry matches any other character. */
    static const struct rule {
        const char *found;
        char replacement;
    } rules[] = { { "\r\n", '\n' }, { "\r", '\n' }, { u8"\u00a0", ' ' },
                  { u8"\ufeff" },   { u8"\u200b" }, { "" } };
    size_t kept = 0;

    for (size_t next = 0; next < length;) {
        const struct rule *rule = rules;
        while (!starts_with(text + next, rule->found))
            rule++;
        if (rule->replacement)
            text[kept++] = rule->replacement;
        else if (!*rule->found && (text[next] || charset == TEXT_UTF8))
            text[kept++] = text[next];
        next += *rule->found ? strlen(rule->found) : 1;
    }
    explicit_bzero(text + kept, length - kept);
    return kept;
}

char *text_file_read(int fd, size_t limit, enum text_charset charset, size_t *length)
{
    char *text = calloc(limit + 1, 1);
    if (!text)
        return NULL;

    *length = 0;
    int error = read_to_end(fd, text, limit, length);
    if (!error && (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))) {
        if (charset == TEXT_UTF8)
            error = convert_utf16(&text, length);
        else
            text[0] = text[1] = 0;
    }
    if (!error) {
        *length = normalize_text(text, *length, charset);
        return text;
    }
    if (text)
        explicit_bzero(text, *length);
    free(text);
    errno = error;
    return NULL;
}
