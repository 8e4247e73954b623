/* SPDX-License-Identifier: BSD-3-Clause */
/* Consumer notification objects (CNO). A CNO latches the first dispatcher that has an event. */
#include "evd.h"

#include "agent.h"
#include "event_fd.h"
#include "wait.h"

/*
 * Triggered by an event on an attached dispatcher, and reset by dat_cno_wait(). It cannot be freed
 * while it has users. The adapter's lock guards it.
 */
struct cno {
    struct object base;     /* `users` counts the attached dispatchers and the waiting threads */
    DAT_EVD_HANDLE trigger; /* the latched dispatcher; null while the CNO is not triggered */
    DAT_OS_WAIT_PROXY_AGENT agent;
    struct condition triggered;
    struct event_fd event_fd; /* signalled while the CNO is triggered */
};

void cno_trigger(struct cno *cno, DAT_EVD_HANDLE evd)
{
    if (cno->agent.proxy_agent_func) {
        agents_call(cno->base.ia->agents, cno->agent, evd);
        cno->agent = DAT_OS_WAIT_PROXY_AGENT_NULL;
    }
    if (cno->trigger)
        return;
    cno->trigger = evd;
    condition_signal(&cno->triggered);
    event_fd_signal(&cno->event_fd);
}

void cno_forget(struct cno *cno, DAT_EVD_HANDLE evd)
{
    if (!evd || cno->trigger != evd)
        return;
    cno->trigger = DAT_HANDLE_NULL;
    event_fd_clear(&cno->event_fd);
}

/* A program with an fd or an agent sleeps outside the library, so Weft's thread must poll. */
static void arm_for_external_wait(const struct cno *cno)
{
    if (cno->event_fd.has_fd || cno->agent.proxy_agent_func)
        weft_queue_arm(cno->base.ia->queue);
}

static void cno_dispose(void *object)
{
    event_fd_close(&((struct cno *)object)->event_fd);
}

static DAT_RETURN set_agent(struct cno *cno, DAT_OS_WAIT_PROXY_AGENT agent)
{
    struct ia *ia = cno->base.ia;

    if (agent.proxy_agent_func && !ia->agents && !(ia->agents = agents_start()))
        return NO_MEMORY;
    cno->agent = agent;
    arm_for_external_wait(cno);
    return DAT_SUCCESS;
}

/* If `fd` is not null, the CNO gets an event fd. */
static DAT_RETURN cno_new(DAT_IA_HANDLE ia_handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_FD *fd,
                          DAT_CNO_HANDLE *cno_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);

    if (!ia)
        return BAD_HANDLE(IA);
    if (!cno_handle)
        return BAD_ARGUMENT(3);
    struct cno *cno = object_new(ia, KIND_CNO, sizeof(*cno));
    if (!cno)
        return NO_MEMORY;

    cno->base.dispose = cno_dispose;
    DAT_RETURN status =
        fd && event_fd_get(&cno->event_fd) < 0 ? status_of(WEFT_E_NO_FILES) : set_agent(cno, agent);
    if (status) {
        object_free(&cno->base);
        return status;
    }
    if (fd)
        *fd = cno->event_fd.fd;
    *cno_handle = cno->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia_handle, DAT_OS_WAIT_PROXY_AGENT agent,
                          DAT_CNO_HANDLE *cno_handle)
{
    return cno_new(ia_handle, agent, NULL, cno_handle);
}

DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia_handle, DAT_FD *fd, DAT_CNO_HANDLE *cno_handle)
{
    return fd ? cno_new(ia_handle, DAT_OS_WAIT_PROXY_AGENT_NULL, fd, cno_handle) : BAD_ARGUMENT(2);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno_handle, DAT_OS_WAIT_PROXY_AGENT agent)
{
    SCOPED_LOCK locked = lock_adapter_of(cno_handle);
    struct cno *cno = object_find(locked, cno_handle, KIND_CNO);

    return cno ? set_agent(cno, agent) : BAD_HANDLE(CNO);
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno_handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
    /* Unlike the other _ALL masks, DAT_CNO_FIELD_ALL is a single bit, not a union. */
    const DAT_UINT64 all = DAT_CNO_FIELD_ALL | DAT_CNO_FIELD_PROXY;
    SCOPED_LOCK locked = lock_adapter_of(cno_handle);
    const struct cno *cno = object_find(locked, cno_handle, KIND_CNO);
    DAT_RETURN status = cno ? check_query(mask, all, param) : BAD_HANDLE(CNO);

    if (status)
        return status;
    *param = (DAT_CNO_PARAM){ .ia_handle = ia_public_handle(cno->base.ia) };
    if (cno->event_fd.has_fd) {
        param->proxy_type = DAT_PROXY_TYPE_FD;
        param->proxy.fd = cno->event_fd.fd;
    } else if (cno->agent.proxy_agent_func) {
        param->proxy_type = DAT_PROXY_TYPE_AGENT;
        param->proxy.agent = cno->agent;
    }
    return DAT_SUCCESS;
}

static bool cno_is_triggered(const void *object)
{
    return ((const struct cno *)object)->trigger != DAT_HANDLE_NULL;
}

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno_handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(cno_handle);
    struct cno *cno = object_find(locked, cno_handle, KIND_CNO);
    DAT_RETURN status = DAT_SUCCESS;

    if (!cno)
        return BAD_HANDLE(CNO);
    if (!evd_handle)
        return BAD_ARGUMENT(3);
    *evd_handle = DAT_HANDLE_NULL;
    if (!cno->trigger) {
        cno->base.users++;
        status = object_wait(
            &locked, &(struct wait){ &cno->base, &cno->triggered, cno_is_triggered, timeout });
        if (status == WAIT_ABORTED)
            return status;
        cno->base.users--;
    }
    arm_for_external_wait(cno);
    *evd_handle = cno->trigger;
    cno_forget(cno, cno->trigger);
    return DAT_GET_TYPE(status) == DAT_TIMEOUT_EXPIRED ? QUEUE_IS_EMPTY : status;
}

DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno_handle, DAT_EVD_HANDLE *evd_handle)
{
    return evd_handle ? dat_cno_wait(cno_handle, 0, evd_handle) : BAD_ARGUMENT(2);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(cno_handle);
    struct cno *cno = object_find(locked, cno_handle, KIND_CNO);

    if (!cno)
        return BAD_HANDLE(CNO);
    if (cno->base.users)
        return BAD_STATE(CNO_IN_USE);
    condition_close(&cno->triggered);
    object_free(&cno->base);
    return DAT_SUCCESS;
}
