/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing a listener's ports, and the placeholders that outlive a listener. */
#include "core/listener.h"

#include "base/error.h"
#include "core/queue.h"

static bool is_still_needed(const struct listener *listener)
{
    const struct context *context = listener->context;
    for (size_t i = 0; i < context->transport_count; i++) {
        struct transport *transport = context->transports[i];
        if (transport->ops->awaits_requests &&
            transport->ops->awaits_requests(transport, endpoint_port(&listener->bound)))
            return true;
    }
    return false;
}

/*
 * The first transport picks the port, and must succeed. The others bind the same address if they
 * can. A shared port gets only the first: a dialler that verbs redirects to a link could reach any
 * listener of the port.
 */
static int open_ports(struct listener *listener, const struct endpoints *endpoints)
{
    struct context *context = listener->context;
    struct transport *first = context->transports[0];
    int status = first->ops->listen(first, listener, endpoints, &listener->ports[0]);
    const struct endpoints chosen = { { listener->bound }, 1 };
    for (size_t i = 1; status == 0 && !listener->shared && i < context->transport_count; i++) {
        struct transport *other = context->transports[i];
        if (other->ops->listen(other, listener, &chosen, &listener->ports[i]) < 0)
            log_line(&context->settings.log, LOG_INFO, "a listener takes links only: %s",
                     weft_last_error());
        listener->bound = chosen.at[0];
    }
    return status;
}

/* Debian and Ubuntu map the host's own name to 127.0.1.1. */
static void warn_of_loopback(const struct listener *listener, const struct address *asked)
{
    char bound[WEFT_ADDRESS_SIZE];
    if (!endpoint_is_loopback(&listener->bound) || address_means_loopback(asked))
        return;
    endpoint_format(&listener->bound, bound);
    log_line(&listener->context->settings.log, LOG_WARN,
             "the listener for '%s' is at %s, a loopback address that other hosts cannot reach; "
             "listen at :%u, or correct the name in /etc/hosts",
             asked->host, bound, endpoint_port(&listener->bound));
}

static void close_placeholders_at(struct context *context, unsigned port);

int listener_create(struct queue *queue, const struct address *address,
                    const struct endpoints *endpoints, const weft_listen_options *options,
                    weft_listener **handle)
{
    struct context *context = queue->context;
    if (context_check_running(context) < 0)
        return WEFT_E_STATE;
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return fail_with(WEFT_E_NO_MEMORY);
    *listener = (struct listener){
        .context = context,
        .queue = queue,
        .user = options->user,
        .answer_timeout =
            options->answer_timeout_us ? options->answer_timeout_us : DEFAULT_ANSWER_TIMEOUT,
        .shared = options->shared != 0,
        .handle = handle_open(HANDLE_LISTENER, listener, context->lock),
    };
    int status = listener->handle ? open_ports(listener, endpoints) : WEFT_E_NO_MEMORY;
    if (status == WEFT_E_IN_USE) {
        close_placeholders_at(context, endpoint_port(&endpoints->at[0]));
        status = open_ports(listener, endpoints);
    }
    if (status < 0) {
        handle_close(listener->handle);
        free(listener);
        return status;
    }
    warn_of_loopback(listener, address);
    queue->users++;
    list_append(&context->listeners, &listener->member);
    *handle = listener->handle;
    return 0;
}

/* Closes all of a listener except the port of the link transport, which is the first. */
static void become_placeholder(struct listener *listener)
{
    /* WEFT_E_REFUSED makes the peer dial again, and so find another listener of a shared port. */
    int reason = listener->shared ? WEFT_E_REFUSED : WEFT_E_REJECTED;
    LIST_FOR_EACH (node, &listener->context->requests) {
        struct request *request = CONTAINER_OF(node, struct request, member);
        if (request->listener == listener)
            request_reject(request, reason, NULL, 0);
    }
    for (size_t i = 1; i < listener->context->transport_count; i++)
        if (listener->ports[i])
            listener->context->transports[i]->ops->unlisten(listener->ports[i]);
    listener->queue->users--;
    listener->queue = NULL;
    handle_close(listener->handle);
}

static void destroy_listener(struct listener *listener)
{
    if (listener->queue)
        become_placeholder(listener);
    listener->context->transports[0]->ops->unlisten(listener->ports[0]);
    list_remove(&listener->member);
    free(listener);
}

void listener_open_placeholder(struct context *context, const char *address)
{
    struct transport *links = context->transports[0];
    struct address parsed;
    struct endpoints endpoints;
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return;
    *listener = (struct listener){ .context = context, .answer_timeout = DEFAULT_ANSWER_TIMEOUT };
    if (address_parse(&parsed, address) == 0 && address_resolve_numeric(&parsed, &endpoints) &&
        links->ops->listen(links, listener, &endpoints, &listener->ports[0]) == 0)
        list_append(&context->listeners, &listener->member);
    else
        free(listener); /* most likely the program's listener still has the port */
}

static void close_placeholders_at(struct context *context, unsigned port)
{
    LIST_FOR_EACH (node, &context->listeners) {
        struct listener *listener = CONTAINER_OF(node, struct listener, member);
        if (!listener->queue && endpoint_port(&listener->bound) == port)
            destroy_listener(listener);
    }
}

void listener_close(struct listener *listener)
{
    if (!is_still_needed(listener))
        destroy_listener(listener);
    else if (listener->queue)
        become_placeholder(listener);
}

void listener_prune_placeholders(struct context *context)
{
    LIST_FOR_EACH (node, &context->listeners) {
        struct listener *listener = CONTAINER_OF(node, struct listener, member);
        if (!listener->queue)
            listener_close(listener);
    }
}

void listener_close_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->listeners)
        listener_close(CONTAINER_OF(node, struct listener, member));
    LIST_FOR_EACH (node, &context->requests) {
        struct request *request = CONTAINER_OF(node, struct request, member);
        if (!request->is_accepted)
            request_refuse(request, WEFT_E_REJECTED, NULL, 0);
    }
}

void listener_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->listeners)
        destroy_listener(CONTAINER_OF(node, struct listener, member));
    LIST_FOR_EACH (node, &context->requests) {
        struct request *request = CONTAINER_OF(node, struct request, member);
        request_refuse(request, WEFT_E_REJECTED, NULL, 0);
        request_free(request);
    }
}
