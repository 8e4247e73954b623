/* SPDX-License-Identifier: BSD-3-Clause */
/* Bounded strings. */
#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_format(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
}

void text_append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

void text_copy(char *text, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(text, from, length);
    text[length] = '\0';
}

void text_copy_foreign(char *text, size_t size, const void *from, size_t length)
{
    const char *bytes = from;
    length = min_size(length, size - 1);
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
    text[length] = '\0';
}

bool text_copy_trimmed(char *text, size_t size, const char *from, size_t length)
{
    for (; length && isspace((unsigned char)from[0]); length--)
        from++;
    while (length && isspace((unsigned char)from[length - 1]))
        length--;
    text_format(text, size, "%.*s", (int)min_size(length, size), from);
    return length < size;
}
