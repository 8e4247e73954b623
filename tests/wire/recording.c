/* SPDX-License-Identifier: BSD-3-Clause */
/* Parsing a recording, and filling in its placeholders. */
#include "recording.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    struct recording *recording;
    struct recorded *frame;
    int line;
    char *next;
};

static void require(const struct reader *reader, bool condition, const char *what)
{
    if (!condition)
        fail_at(reader->recording->path, reader->line, "expected %s", what);
}

static bool take(struct reader *reader, const char *text)
{
    bool found = strncmp(reader->next, text, strlen(text)) == 0;
    reader->next += found ? strlen(text) : 0;
    return found;
}

static void add_byte(struct reader *reader, unsigned long byte)
{
    require(reader, reader->frame->size < LONGEST_FRAME, "a shorter frame");
    reader->frame->bytes[reader->frame->size++] = (uint8_t)byte;
}

static void read_text(struct reader *reader)
{
    while (!take(reader, "\"")) {
        require(reader, *reader->next, "a closing quote");
        add_byte(reader, (unsigned char)*reader->next++);
    }
}

static void read_hex(struct reader *reader)
{
    unsigned long byte = 0;
    do {
        require(reader, isxdigit(reader->next[0]) && isxdigit(reader->next[1]), "two hex digits");
        byte = strtoul((char[]){ reader->next[0], reader->next[1], 0 }, NULL, 16);
        add_byte(reader, byte);
        reader->next += 2;
    } while (isxdigit(*reader->next));
    if (take(reader, "*")) {
        for (unsigned long count = strtoul(reader->next, &reader->next, 10); count > 1; count--)
            add_byte(reader, byte);
    }
}

static struct value *read_name(struct reader *reader)
{
    struct recording *recording = reader->recording;
    struct value named = { .known = false };
    size_t length = strcspn(reader->next, "=");
    require(reader, length < sizeof(named.name) && reader->next[length], "NAME=");
    memcpy(named.name, reader->next, length);
    reader->next += length + 1;
    for (size_t i = 0; i < recording->value_count; i++) {
        if (strcmp(recording->values[i].name, named.name) == 0)
            return &recording->values[i];
    }
    require(reader, recording->value_count < COUNT_OF(recording->values), "fewer names");
    recording->values[recording->value_count] = named;
    return &recording->values[recording->value_count++];
}

static void read_placeholder(struct reader *reader)
{
    struct recorded *frame = reader->frame;
    struct placeholder placeholder = { frame->size, read_name(reader) };
    read_hex(reader);
    placeholder.value->size = frame->size - placeholder.offset;
    require(reader, placeholder.value->size <= sizeof(placeholder.value->bytes), "a shorter value");
    require(reader, frame->placeholder_count < COUNT_OF(frame->placeholders), "fewer placeholders");
    frame->placeholders[frame->placeholder_count++] = placeholder;
}

static void begin_frame(struct reader *reader, bool by_dialler)
{
    struct recording *recording = reader->recording;
    require(reader, recording->count < COUNT_OF(recording->frames), "fewer frames");
    reader->frame = &recording->frames[recording->count++];
    reader->frame->line = reader->line;
    reader->frame->by_dialler = by_dialler;
    reader->frame->fixed = SIZE_MAX;
}

static void read_word(struct reader *reader)
{
    bool by_dialler = take(reader, "D:");
    if (by_dialler || take(reader, "L:"))
        begin_frame(reader, by_dialler);
    else if (!reader->frame)
        require(reader, false, "D: or L:");
    else if (take(reader, "~"))
        reader->frame->fixed = reader->frame->size;
    else if (take(reader, "\""))
        read_text(reader);
    else if (take(reader, "$"))
        read_placeholder(reader);
    else
        read_hex(reader);
}

void recording_load(struct recording *recording, const char *path)
{
    struct reader reader = { .recording = recording };
    char line[256];
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    recording->path = path;
    while ((reader.next = fgets(line, sizeof(line), file))) {
        reader.line++;
        while (reader.next += strspn(reader.next, " \n"), *reader.next && *reader.next != '#')
            read_word(&reader);
    }
    fclose(file);
}

void recorded_fill_in(struct recorded *frame, const uint8_t *source)
{
    for (size_t i = 0; i < frame->placeholder_count; i++) {
        size_t offset = frame->placeholders[i].offset;
        struct value *value = frame->placeholders[i].value;
        if (!value->known)
            memcpy(value->bytes, source + offset, value->size);
        value->known = true;
        memcpy(frame->bytes + offset, value->bytes, value->size);
    }
}
