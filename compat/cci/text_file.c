/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a text file, and evens out its encoding and line ends. */
#include "text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FILE = 1 << 20 };

/* Frees the text and keeps errno. */
static char *give_up(char *text, int error)
{
    free(text);
    errno = error;
    return NULL;
}

static char *read_bytes(const char *path, size_t *length)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;

    char *bytes = malloc(LONGEST_FILE + 1);
    *length = bytes ? fread(bytes, 1, LONGEST_FILE + 1, file) : 0;
    int error = !bytes || ferror(file) ? errno : EFBIG;
    bool whole = bytes && feof(file);
    fclose(file);
    if (!whole)
        return give_up(bytes, error);
    bytes[*length] = '\0';
    return bytes;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Replaces `wide`, which starts with a byte-order mark. */
static char *from_utf16(char *wide, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return give_up(wide, errno);

    size_t room = 2 * *length;
    char *text = calloc(room + 1, 1);
    char *from = wide;
    char *to = text;
    bool converted = text && iconv(converter, &from, length, &to, &room) != (size_t)-1;
    int error = text ? EILSEQ : ENOMEM;
    iconv_close(converter);
    free(wide);
    if (!converted)
        return give_up(text, error);
    *length = (size_t)(to - text);
    return text;
}

static size_t even_out(char *text, size_t length)
{
    static const struct {
        const char *found;
        char replacement; /* 0 for none */
    } rules[] = {
        { "\r\n", '\n' }, { "\r", '\n' }, { u8"\u00a0", ' ' }, { u8"\ufeff", 0 }, { u8"\u200b", 0 },
    };
    const size_t count = sizeof rules / sizeof *rules;
    size_t kept = 0;

    for (size_t next = 0; next < length;) {
        size_t rule = 0;
        while (rule < count && !starts_with(text + next, rules[rule].found))
            rule++;
        if (rule == count) {
            text[kept++] = text[next++];
            continue;
        }
        if (rules[rule].replacement)
            text[kept++] = rules[rule].replacement;
        next += strlen(rules[rule].found);
    }
    text[kept] = '\0';
    return kept;
}

char *text_file_read(const char *path, size_t *length)
{
    char *text = read_bytes(path, length);

    if (text && (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff")))
        text = from_utf16(text, length);
    if (text)
        *length = even_out(text, *length);
    return text;
}
