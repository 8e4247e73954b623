/* SPDX-License-Identifier: BSD-3-Clause */
/* Packs and unpacks private data. */
#include "wire.h"

#include <endian.h>
#include <string.h>

#include "location.h"
#include "status.h"

/* Numbers are big-endian. */
struct preamble {
    char magic[8];
    uint64_t qualifier;
    uint32_t datagram_number;
    uint32_t zero[3];
};
_Static_assert(sizeof(struct preamble) == PREAMBLE_SIZE, "the preamble has no padding");

static const char magic[8] = { 'W', 'e', 'f', 't', 'D', 'A', 'T', 1 };

/* The versions of DAT and of the provider. */
static const unsigned char rejection_mark[] = { DAT_VERSION_MAJOR, DAT_VERSION_MINOR, 2, 0 };

DAT_RETURN private_data_set(struct bytes *private_data, DAT_COUNT size, void *data, int position)
{
    if (size < 0 || size > MAX_PRIVATE_DATA)
        return BAD_ARGUMENT(position);
    if (size > 0 && !data)
        return BAD_ARGUMENT(position + 1);
    *private_data = (struct bytes){ size ? data : NULL, (size_t)size };
    return DAT_SUCCESS;
}

static struct bytes prepend_header(const void *prefix, size_t length, struct bytes rest,
                                   struct wire_buffer *scratch)
{
    memcpy(scratch->bytes, prefix, length);
    if (rest.length)
        memcpy(scratch->bytes + length, rest.data, rest.length);
    return (struct bytes){ scratch->bytes, length + rest.length };
}

static struct bytes private_data_after(const weft_event *event, size_t skipped)
{
    if (event->length == skipped)
        return (struct bytes){ NULL, 0 };
    return (struct bytes){ (char *)event->data + skipped, event->length - skipped };
}

static bool has_preamble(const void *data, size_t length)
{
    return length >= PREAMBLE_SIZE && memcmp(data, magic, sizeof(magic)) == 0;
}

struct bytes setup_data_pack(const struct setup_data *setup, struct wire_buffer *scratch)
{
    struct bytes data = setup->private_data;
    struct preamble preamble = { .qualifier = htobe64(setup->qualifier),
                                 .datagram_number = htobe32(setup->datagram_number) };

    /* Data that happens to look like a preamble gets a real one before it. */
    if (qualifier_port(setup->qualifier) == setup->qualifier && !setup->datagram_number &&
        !has_preamble(data.data, data.length))
        return data;
    memcpy(preamble.magic, magic, sizeof(magic));
    return prepend_header(&preamble, sizeof(preamble), data, scratch);
}

struct setup_data setup_data_unpack(const weft_event *event, uint16_t port)
{
    struct preamble preamble;

    if (!has_preamble(event->data, event->length))
        return (struct setup_data){ .qualifier = port,
                                    .private_data = private_data_after(event, 0) };
    memcpy(&preamble, event->data, sizeof(preamble));
    return (struct setup_data){ be64toh(preamble.qualifier), be32toh(preamble.datagram_number),
                                private_data_after(event, sizeof(preamble)) };
}

struct bytes rejection_pack(struct bytes private_data, struct wire_buffer *scratch)
{
    return prepend_header(rejection_mark, sizeof(rejection_mark), private_data, scratch);
}

bool rejection_unpack(const weft_event *event, struct bytes *private_data)
{
    if (event->status != WEFT_E_REJECTED || event->length < sizeof(rejection_mark))
        return false;
    if (*(const unsigned char *)event->data != rejection_mark[0])
        return false; /* an RDMA adapter pads an empty rejection with zeroes */
    *private_data = private_data_after(event, sizeof(rejection_mark));
    return true;
}
