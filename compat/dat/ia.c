/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes interface adapters, and dispatches Weft's events to their objects. */
#include "ia.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent.h"
#include "datagram.h"
#include "ep.h"
#include "evd.h"
#include "interface.h"
#include "sp.h"

static void dispatch_native_event(const weft_event *event, void *user)
{
    const struct ia *ia = user;
    const struct object *object = event->user;

    if (ia->closing)
        return;
    if (event->type == WEFT_REQUEST)
        cr_on_request(event->user, event);
    else if (object->kind == KIND_ROUTE)
        datagram_on_event(event->user, event);
    else
        connection_on_event(event->user, event);
}

static DAT_RETURN check_async_evd(DAT_EVD_HANDLE handle, DAT_COUNT qlen)
{
    if (handle == DAT_HANDLE_NULL)
        return qlen < 0 || qlen > MAX_QLEN ? BAD_ARGUMENT(2) : DAT_SUCCESS;
    if (handle == DAT_EVD_ASYNC_EXISTS)
        return DAT_SUCCESS;

    SCOPED_LOCK locked = lock_adapter_of(handle);
    const struct evd *evd = object_find(locked, handle, KIND_EVD);
    return evd && evd->flags & DAT_EVD_ASYNC_FLAG ? DAT_SUCCESS : BAD_HANDLE(EVD_ASYNC);
}

static DAT_RETURN choose_address(struct ia *ia)
{
    const char *name = ia->adapter->interface;
    const char *setting = getenv("WEFT_DAT_INTERFACE");

    if (!*name)
        name = setting && *setting ? setting : interface_setting();
    ia->address_is_explicit = *name;
    ia->address.sin_family = AF_INET;
    if (!interface_address(name, &ia->address.sin_addr))
        return FAILURE(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
    return DAT_SUCCESS;
}

/* Creates a new adapter's queue, handle and asynchronous dispatcher. */
static DAT_RETURN ia_init(struct ia *ia, DAT_COUNT async_qlen, DAT_EVD_HANDLE async_evd)
{
    weft_queue_options options = { sizeof(options), .handler = dispatch_native_event, .user = ia };
    DAT_RETURN status = status_of(weft_queue_open(ia->context, &options, &ia->queue));

    if (status)
        return status;
    if (!object_register(&ia->base, ia, KIND_IA))
        return NO_MEMORY;
    if (async_evd) {
        ia->async_evd = async_evd == DAT_EVD_ASYNC_EXISTS ? DAT_EVD_OUT_OF_SCOPE : async_evd;
        return DAT_SUCCESS;
    }
    ia->async_evd = handle_of(evd_new(ia, async_qlen ? async_qlen : 1, DAT_EVD_ASYNC_FLAG));
    return ia->async_evd ? DAT_SUCCESS : NO_MEMORY;
}

/* Call it with the lock. Afterwards no API call and no handler can reach the adapter's objects. */
static void ia_revoke_handles(struct ia *ia)
{
    ia->closing = true;
    for (struct object *object = LIST_FIRST(&ia->objects); object;
         object = LIST_NEXT(object, member))
        object_revoke(object);
}

/* Call it without the lock. Closing the context closes every Weft object in it. */
static void ia_destroy(struct ia *ia)
{
    struct object *next;

    weft_close(ia->context);
    agents_stop(ia->agents);
    for (struct object *object = LIST_FIRST(&ia->objects); object; object = next) {
        next = LIST_NEXT(object, member);
        if (object != &ia->base)
            object_release(object);
    }
    free(ia);
}

/* Prints a key file's error, because no DAT status can give its cause or remedy. */
static DAT_RETURN open_context(struct ia *ia)
{
    int result = weft_open(NULL, &ia->context, NULL);
    if (result == WEFT_E_KEY_FILE)
        (void)fprintf(stderr, "dat: %s\n", weft_last_error());
    return status_of(result);
}

DAT_RETURN ia_open(const struct adapter *adapter, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
                   DAT_IA_HANDLE *ia_handle)
{
    if (!adapter)
        return BAD_ARGUMENT(1);
    if (!async_evd || !ia_handle)
        return BAD_ARGUMENT(async_evd ? 4 : 3);
    DAT_RETURN status = check_async_evd(*async_evd, async_qlen);
    if (status)
        return status;

    struct ia *ia = calloc(1, sizeof(*ia));
    if (!ia)
        return NO_MEMORY;
    ia->adapter = adapter;
    if ((status = choose_address(ia)) || (status = open_context(ia))) {
        free(ia);
        return status;
    }

    weft_lock(ia->context);
    status = ia_init(ia, async_qlen, *async_evd);
    if (status)
        ia_revoke_handles(ia);
    weft_unlock(ia->context);
    if (status) {
        ia_destroy(ia);
        return status;
    }
    *async_evd = ia->async_evd;
    *ia_handle = ia->base.handle;
    return DAT_SUCCESS;
}

static bool is_made_by_program(const struct object *object)
{
    if (object->kind == KIND_EP)
        return ((const struct ep *)object)->state != DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
    return object->kind != KIND_IA && object->kind != KIND_CR &&
           object->handle != object->ia->async_evd;
}

static bool ia_is_in_use(const struct ia *ia)
{
    for (struct object *object = LIST_FIRST(&ia->objects); object;
         object = LIST_NEXT(object, member)) {
        if (is_made_by_program(object))
            return true;
    }
    return false;
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia_handle, DAT_CLOSE_FLAGS flags)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);

    if (!ia)
        return BAD_HANDLE(IA);
    if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
        return BAD_ARGUMENT(2);
    if (flags == DAT_CLOSE_GRACEFUL_FLAG && ia_is_in_use(ia))
        return BAD_STATE(IA_IN_USE);
    ia_revoke_handles(ia);
    unlock_adapter(&locked);
    ia_destroy(ia);
    return DAT_SUCCESS;
}
