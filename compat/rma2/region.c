/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers memory, and translates NLAs to addresses. */
#include "mapping.h"
#include "port.h"

#include <search.h>
#include <stdlib.h>

/*
 * NLAs are never reused, so a stale one is refused. This many are skipped before each registration,
 * so that an overrun does not land in the next one.
 */
#define NLA_GAP (UINT64_C(64) << 20)

/*
 * A registration is in its port's tree until the program unregisters it, and is freed once no
 * transfer references it. The program can write to its RMA2_Region, so translation never reads one.
 */
struct registration {
    RMA2_NLA nla;
    size_t size;
    char *start;
    size_t references;
    RMA2_Region region; /* the program's, unless the program brought its own */
};

/* Ranges that overlap compare equal, so a one-byte key finds the registration that holds it. */
static int compare_ranges(const void *left, const void *right)
{
    const struct registration *a = left, *b = right;

    return a->nla < b->nla ? -(b->nla - a->nla >= a->size) : a->nla - b->nla >= b->size;
}

static struct registration *find_registration(RMA2_Port port, RMA2_NLA nla)
{
    const struct registration key = { .nla = nla, .size = 1 };
    struct registration **found = tfind(&key, &port->registrations, compare_ranges);

    return found ? *found : NULL;
}

void *region_acquire(RMA2_Port port, RMA2_NLA nla, struct transfer *transfer)
{
    struct registration *registration = find_registration(port, nla);

    if (!registration || transfer->command.size > registration->size - (nla - registration->nla))
        return NULL;
    registration->references++;
    transfer->registration = registration;
    return registration->start + (nla - registration->nla);
}

void region_release(struct transfer *transfer)
{
    if (transfer->registration)
        transfer->registration->references--;
}

static RMA2_ERROR add_registration(RMA2_Port port, char *address, size_t size, RMA2_Region **region)
{
    if (!address || !region)
        return RMA2_ERR_WRONG_ARG;
    if (size == 0)
        return RMA2_ERR_INV_VALUE;

    uint32_t offset = (uintptr_t)address % PAGE_BYTES;
    size_t pages = (offset + size - 1) / PAGE_BYTES + 1;
    if (size / PAGE_BYTES >= UINT32_MAX - 1 || !mapping_allows(address, size, true))
        return RMA2_ERR_NO_MEM;
    struct registration *added = malloc(sizeof *added);
    if (!added)
        return RMA2_ERR_NO_MEM;
    *added =
        (struct registration){ port->last_nla + NLA_GAP, pages * PAGE_BYTES, address - offset };
    added->region = (RMA2_Region){ .start = added->start,
                                   .nla = added->nla,
                                   .count = (uint32_t)pages,
                                   .offset = offset,
                                   .end = added->start + added->size,
                                   .size = added->size,
                                   .endpoint = port };
    if (!tsearch(added, &port->registrations, compare_ranges)) {
        free(added);
        return RMA2_ERR_NO_MEM;
    }
    port->last_nla = added->nla + added->size;
    *region = &added->region;
    return RMA2_SUCCESS;
}

RMA2_ERROR rma2_register(RMA2_Port port, void *address, size_t size, RMA2_Region **region)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    return port_leave(port, add_registration(port, address, size, region));
}

RMA2_ERROR rma2_register_cached(RMA2_Port port, void *address, size_t size, RMA2_Region **region)
{
    return rma2_register(port, address, size, region);
}

RMA2_ERROR rma2_register_nomalloc(RMA2_Port port, void *address, size_t size, RMA2_Region *region)
{
    RMA2_Region *allocated;
    RMA2_ERROR error = region ? rma2_register(port, address, size, &allocated) : RMA2_ERR_WRONG_ARG;

    if (!error)
        *region = *allocated;
    return error;
}

RMA2_ERROR rma2_unregister(RMA2_Port port, RMA2_Region *region)
{
    if (!port_enter(port))
        return RMA2_ERR_INV_PORT;
    if (!region)
        return port_leave(port, RMA2_ERR_WRONG_ARG);

    struct registration *registration = find_registration(port, region->nla);
    if (!registration || region->endpoint != port)
        return port_leave(port, RMA2_ERR_INV_VALUE);
    tdelete(registration, &port->registrations, compare_ranges);
    while (registration->references > 0)
        port_await_transfer(port);
    free(registration);
    return port_leave(port, RMA2_SUCCESS);
}

RMA2_ERROR rma2_unregister_cached(RMA2_Port port, RMA2_Region *region)
{
    return rma2_unregister(port, region);
}

RMA2_ERROR rma2_unregister_nofree(RMA2_Port port, RMA2_Region *region)
{
    return rma2_unregister(port, region);
}

RMA2_ERROR rma2_get_nla(RMA2_Region *region, size_t offset, RMA2_NLA *nla)
{
    if (!region || !nla)
        return RMA2_ERR_WRONG_ARG;
    *nla = region->nla + region->offset + offset;
    return RMA2_SUCCESS;
}

RMA2_ERROR rma2_get_va(RMA2_Region *region, size_t offset, void **address)
{
    if (!region || !address)
        return RMA2_ERR_WRONG_ARG;
    *address = (char *)region->start + region->offset + offset;
    return RMA2_SUCCESS;
}

RMA2_ERROR rma2_get_size(RMA2_Region *region, size_t *size)
{
    if (!region || !size)
        return RMA2_ERR_WRONG_ARG;
    *size = region->size;
    return RMA2_SUCCESS;
}

RMA2_ERROR rma2_get_page_count(RMA2_Region *region, size_t *count)
{
    if (!region || !count)
        return RMA2_ERR_WRONG_ARG;
    *count = region->count;
    return RMA2_SUCCESS;
}

int rma2_get_region_contained(RMA2_Region *region, void *start, size_t size)
{
    return region && size <= region->size &&
           (uintptr_t)start - (uintptr_t)region->start <= region->size - size;
}

int rma2_get_region_overlap(RMA2_Region *region, void *start, size_t size)
{
    return region && (uintptr_t)start <= (uintptr_t)region->end &&
           (uintptr_t)start + size >= (uintptr_t)region->start;
}

int rma2_get_region_equal(RMA2_Region *region, void *start, size_t size)
{
    return region && start == region->start && size == region->size;
}
