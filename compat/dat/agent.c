/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that calls proxy agents. */
#include "agent.h"

#include <stdlib.h>

#include "background.h"
#include "ring.h"

struct call {
    DAT_OS_WAIT_PROXY_AGENT agent;
    DAT_EVD_HANDLE evd;
};

/* Created for an adapter's first agent, and freed by the thread as it exits. `lock` guards it. */
struct agents {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct ring calls;
    bool stopping;
};

static bool await_agent_call(struct agents *agents, struct call *call)
{
    pthread_mutex_lock(&agents->lock);
    while (!agents->stopping && agents->calls.count == 0)
        pthread_cond_wait(&agents->changed, &agents->lock);
    bool found = !agents->stopping;
    if (found)
        *call = *(const struct call *)ring_pop(&agents->calls);
    pthread_mutex_unlock(&agents->lock);
    return found;
}

static void *agents_main(void *argument)
{
    struct agents *agents = argument;
    struct call call;

    while (await_agent_call(agents, &call))
        call.agent.proxy_agent_func(call.agent.instance_data, call.evd);
    pthread_cond_destroy(&agents->changed);
    pthread_mutex_destroy(&agents->lock);
    ring_free(&agents->calls);
    free(agents);
    return NULL;
}

struct agents *agents_start(void)
{
    struct agents *agents = malloc(sizeof(*agents));

    if (!agents)
        return NULL;
    *agents = (struct agents){ .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER,
                               .calls = RING_OF(struct call) };
    if (background_start(&agents->thread, agents_main, agents)) {
        free(agents);
        return NULL;
    }
    return agents;
}

void agents_call(struct agents *agents, DAT_OS_WAIT_PROXY_AGENT agent, DAT_EVD_HANDLE evd)
{
    pthread_mutex_lock(&agents->lock);
    struct call *call = ring_push(&agents->calls);
    if (call)
        *call = (struct call){ agent, evd };
    pthread_cond_signal(&agents->changed);
    pthread_mutex_unlock(&agents->lock);
}

void agents_stop(struct agents *agents)
{
    if (!agents)
        return;
    pthread_t thread = agents->thread;

    pthread_mutex_lock(&agents->lock);
    agents->stopping = true;
    pthread_cond_signal(&agents->changed);
    pthread_mutex_unlock(&agents->lock);
    if (pthread_equal(thread, pthread_self()))
        pthread_detach(thread);
    else
        pthread_join(thread, NULL);
}
