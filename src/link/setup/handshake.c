/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The handshake, over the link's TCP connection. Both sides send a hello. The dialler then goes
 * through its pipes in order: it sends TRY, the listener answers with OFFER, and if the pipe opens,
 * the dialler sends USE. It records why each earlier pipe was passed over.
 */
#include "link/setup/handshake.h"

#include "base/fd.h"
#include "pipe/tcp/tcp.h"

_Static_assert(WIRE_NAME_SIZE + PIPE_MAX_OFFER <= WIRE_MAX_CONTROL, "a blob fits in a frame");

/* Each step returns an error, or one of these. */
enum { WAITING = 0, ADVANCED = 1 };

static bool is_shortage(int status)
{
    return status == WEFT_E_NO_FILES || status == WEFT_E_NO_MEMORY;
}

static void drop_candidate(struct link *link)
{
    struct handshake *handshake = link->handshake;
    if (link->dialler && handshake->kind && handshake->kind->clean_up)
        handshake->kind->clean_up(&link->context->settings, &handshake->question);
    if (handshake->candidate)
        handshake->candidate->ops->close(handshake->candidate);
    handshake->candidate = NULL;
    handshake->kind = NULL;
}

void handshake_end(struct link *link)
{
    if (!link->handshake)
        return;
    race_end(&link->handshake->race);
    timer_stop(&link->handshake->overdue);
    link->route->stalled = NULL;
    drop_candidate(link);
    free(link->handshake);
    link->handshake = NULL;
}

static void send_handshake_frame(struct link *link, uint8_t type, int status, const void *head,
                                 size_t head_length, const struct pipe_blob *blob)
{
    link_send_control(link, (struct frame){ .type = type, .argument = (uint32_t)status }, head,
                      head_length, blob ? blob->bytes : NULL, blob ? blob->length : 0);
    link_output(link);
}

static struct pipe_blob blob_of(const uint8_t *bytes, size_t length)
{
    struct pipe_blob blob = { .length = min_size(length, PIPE_MAX_OFFER) };
    memcpy(blob.bytes, bytes, blob.length);
    return blob;
}

static int become_ready(struct link *link)
{
    struct handshake *handshake = link->handshake;
    link->route->transport = handshake->candidate || !handshake->wrapper ? handshake->kind->name
                                                                         : handshake->wrapper->name;
    if (handshake->candidate) {
        if (handshake->candidate->ops->keep_initial)
            handshake->candidate->ops->keep_initial(handshake->candidate, link->pipe);
        else
            link->pipe->ops->close(link->pipe);
        link->pipe = handshake->candidate;
        link->departed = link->pipe->departed;
        handshake->candidate = NULL;
    }
    if (link->pipe->remark)
        text_append(link->route->why, sizeof link->route->why, "; %s", link->pipe->remark);
    handshake_end(link);
    link->ready = true;
    link->version = link->agreed_version;
    link_defer(link);
    log_line(&link->context->settings.log, LOG_INFO, "link %s %s over %s: %s",
             link->dialler ? "to" : "from", link->route->peer, link->route->transport,
             link->route->why);
    link->role->on_ready(link);
    return ADVANCED;
}

/* With a key, nothing but TLS crosses the TCP connection. */
static int wrap_in_tls(struct link *link)
{
    if (!settings_have_key(&link->context->settings))
        return 0;
    link->handshake->wrapper = pipe_for_keys();
    return link->handshake->wrapper ? link->handshake->wrapper->wrap(&link->pipe, link->dialler)
                                    : WEFT_E_UNSUPPORTED;
}

/* ---- Hello ---- */

static void send_hello(struct link *link)
{
    struct hello hello = { .oldest_version = WIRE_OLDEST_VERSION,
                           .newest_version = WIRE_VERSION,
                           .window = WIRE_WINDOW };
    struct pipe *pipe = link->pipe;
    memcpy(hello.magic, WIRE_MAGIC, sizeof hello.magic);
    if (pipe->ops->reserve(pipe, sizeof hello))
        pipe->ops->commit(pipe, 0, &hello, sizeof hello);
    link->pending = true;
}

static int hello_missing(const struct link *link)
{
    const struct pipe *pipe = link->pipe;
    if (pipe->status == WEFT_E_PEER_DIED && link->dialler)
        return FAIL(WEFT_E_REFUSED,
                    "%s hung up without a greeting; is a Weft listener there, and not full?",
                    link->route->peer);
    if (pipe->status == WEFT_E_PEER_DIED)
        return FAIL(WEFT_E_PROTOCOL, "the caller hung up without a greeting");
    return pipe->status ? FAIL(pipe->status, "%s", pipe->failure) : WAITING;
}

static int hello_foreign(struct link *link)
{
    if (!pipe_peer_has_key(link->pipe->in[0]) || link->handshake->wrapper)
        return FAIL(WEFT_E_PROTOCOL, "%s does not speak Weft's protocol; check the address",
                    link->route->peer);
    if (link->dialler)
        return FAIL(WEFT_E_DENIED, "%s admits only peers with its key; set WEFT_KEY_FILE to a copy",
                    link->route->peer);
    send_hello(link); /* a plain hello tells the dialler that this side has no key */
    return FAIL(WEFT_E_DENIED, "the caller has a key, but this side has none; set WEFT_KEY_FILE");
}

static int take_hello(struct link *link)
{
    struct pipe *pipe = link->pipe;
    struct hello hello;
    bool whole = pipe_has(pipe, sizeof hello);
    if (pipe->in_length &&
        memcmp(pipe->in, WIRE_MAGIC, min_size(pipe->in_length, sizeof hello.magic)) != 0)
        return hello_foreign(link);
    if (!whole)
        return hello_missing(link);
    memcpy(&hello, pipe->in, sizeof hello);
    pipe_consume(pipe, sizeof hello);
    if (!link->dialler)
        send_hello(link); /* even on a version mismatch, so that the peer can report it */
    if (hello.oldest_version > WIRE_VERSION || hello.newest_version < WIRE_OLDEST_VERSION)
        return FAIL(WEFT_E_PROTOCOL,
                    "the peer speaks versions %u to %u of the protocol, and this side %d to %d; "
                    "upgrade the older one",
                    hello.oldest_version, hello.newest_version, WIRE_OLDEST_VERSION, WIRE_VERSION);
    if (hello.window < WIRE_MIN_WINDOW || hello.window > WIRE_MAX_WINDOW)
        return link_violation("its window is out of bounds");
    link->peer_window = hello.window;
    link->agreed_version = (uint8_t)min_size(hello.newest_version, WIRE_VERSION);
    link->handshake->step = STEP_TALK;
    return ADVANCED;
}

/* ---- The dialler ---- */

static void pass_over(struct handshake *handshake, const char *name, const char *why)
{
    text_append(handshake->passed_over, sizeof handshake->passed_over, "%s%s was passed over (%s)",
                handshake->passed_over[0] ? "; " : "", name, why);
}

static int send_try(struct link *link, const char *name)
{
    struct handshake *handshake = link->handshake;
    char field[WIRE_NAME_SIZE] = { 0 };
    text_copy(field, sizeof field, name);
    handshake->question.length = 0;
    if (handshake->kind && handshake->kind->ask)
        handshake->kind->ask(&link->context->settings, &handshake->question);
    send_handshake_frame(link, FRAME_TRY, 0, field, sizeof field, &handshake->question);
    return ADVANCED;
}

static int try_next(struct link *link)
{
    struct handshake *handshake = link->handshake;
    while (handshake->choices_tried < link->allowed.count) {
        const char *name = link->allowed.names[handshake->choices_tried++];
        handshake->kind = pipe_named(name);
        if (handshake->kind)
            return send_try(link, name);
        pass_over(handshake, name,
                  transport_is_pipe(name) ? weft_last_error() : handshake->others_failed);
    }
    /*
     * A join also fails if the listener dies. A TRY with no name finds out whether it still
     * answers.
     */
    if (handshake->was_offered)
        return send_try(link, "");
    if (handshake->shortage[0])
        return FAIL(WEFT_E_NO_TRANSPORT, "no transport could be set up: %s", handshake->shortage);
    return FAIL(WEFT_E_NO_TRANSPORT, "no transport works for both sides: %s; check WEFT_TRANSPORT",
                handshake->passed_over);
}

static int give_up_on_kind(struct link *link, const char *why)
{
    struct handshake *handshake = link->handshake;
    pass_over(handshake, handshake->kind->name, why);
    drop_candidate(link);
    handshake->step = STEP_TALK;
    return try_next(link);
}

static int use_kind(struct link *link)
{
    struct route *route = link->route;
    char allowed[WEFT_ADDRESS_SIZE];
    transport_list_format(&link->allowed, allowed, sizeof allowed);
    if (link->handshake->passed_over[0])
        text_copy(route->why, sizeof route->why, link->handshake->passed_over);
    else
        text_format(route->why, sizeof route->why, "it is the first choice of those allowed (%s)",
                    allowed);
    send_handshake_frame(link, FRAME_USE, 0, route->why, strlen(route->why), NULL);
    return become_ready(link);
}

static int take_refusal(struct link *link, const struct control_frame *control)
{
    struct handshake *handshake = link->handshake;
    char why[WEFT_TEXT_SIZE];
    text_copy_foreign(why, sizeof why, control->payload, control->frame.length);
    if (is_shortage((int)control->frame.argument))
        text_copy(handshake->shortage, sizeof handshake->shortage, why);
    return handshake->kind ? give_up_on_kind(link, why) : try_next(link);
}

static int take_offer(struct link *link, const struct control_frame *control)
{
    struct handshake *handshake = link->handshake;
    handshake->was_offered = handshake->kind && !control->frame.argument;
    if (!handshake->was_offered)
        return take_refusal(link, control);
    if (!handshake->kind->join)
        return use_kind(link);
    struct pipe_host host = link_host(link);
    struct pipe_blob offer = blob_of(control->payload, control->frame.length);
    if (handshake->kind->join(&host, &offer, &handshake->candidate) < 0)
        return give_up_on_kind(link, weft_last_error());
    handshake->step = STEP_JOIN;
    return ADVANCED;
}

static int await_connection(struct link *link)
{
    int status = race_serve(link);
    if (!link->pipe)
        return status < 0 ? status : WAITING;
    tcp_addresses(link->pipe, link->route->local, link->route->peer);
    /* Repeatedly dialling a free local port can connect the socket to itself. */
    if (strcmp(link->route->local, link->route->peer) == 0)
        return FAIL(WEFT_E_REFUSED, "nothing listens at %s", link->route->peer);
    status = wrap_in_tls(link);
    if (status < 0)
        return status;
    send_hello(link);
    link->handshake->step = STEP_HELLO;
    return try_next(link);
}

/* ---- The listener ---- */

static int make_offer(struct link *link, const char *name, const struct pipe_blob *question,
                      struct pipe_blob *offer)
{
    struct handshake *handshake = link->handshake;
    struct pipe_host host = link_host(link);
    if (!transport_list_has(&host.settings->transports, name))
        return FAIL(WEFT_E_NO_TRANSPORT, "the listener's WEFT_TRANSPORT does not allow it");
    const struct pipe_kind *kind = pipe_named(name);
    if (!kind)
        return FAIL(WEFT_E_UNSUPPORTED, "at the listener, %s", weft_last_error());
    int status = kind->offer ? kind->offer(&host, question, offer, &handshake->candidate) : 0;
    if (status == 0)
        handshake->kind = kind;
    return is_shortage(status) ? FAIL(status, "at the listener, %s", weft_last_error()) : status;
}

static int send_offer(struct link *link, int status, const struct pipe_blob *offer)
{
    if (status < 0)
        send_handshake_frame(link, FRAME_OFFER, status, weft_last_error(),
                             strlen(weft_last_error()), NULL);
    else
        send_handshake_frame(link, FRAME_OFFER, 0, NULL, 0, offer);
    link->handshake->step = STEP_TALK;
    return ADVANCED;
}

/* After a failed join, reports a lack of resources here, which the dialler cannot know of. */
static int candidate_shortage(const struct pipe *candidate)
{
    if (!candidate || !is_shortage(candidate->status))
        return 0;
    return FAIL(candidate->status, "at the listener, %s", candidate->failure);
}

static int take_try(struct link *link, const struct control_frame *control)
{
    char name[WIRE_NAME_SIZE + 1] = { 0 };
    struct pipe_blob offer = { .length = 0 };
    if (control->frame.length < WIRE_NAME_SIZE ||
        link->handshake->choices_tried++ == MAX_TRANSPORTS)
        return link_violation("its handshake is malformed");
    memcpy(name, control->payload, WIRE_NAME_SIZE);
    struct pipe_blob question =
        blob_of(control->payload + WIRE_NAME_SIZE, control->frame.length - WIRE_NAME_SIZE);
    int status = name[0] ? 0 : candidate_shortage(link->handshake->candidate);
    drop_candidate(link);
    if (status >= 0)
        status = make_offer(link, name, &question, &offer);
    if (status < 0 || !link->handshake->kind->finish_offer)
        return send_offer(link, status, &offer);
    link->handshake->step = STEP_OFFER;
    return ADVANCED;
}

static int take_use(struct link *link, const struct control_frame *control)
{
    const struct handshake *handshake = link->handshake;
    if (!handshake->kind || (handshake->candidate && !handshake->candidate->open))
        return link_violation("it chose a transport that is not set up");
    text_copy_foreign(link->route->why, sizeof link->route->why, control->payload,
                      control->frame.length);
    return become_ready(link);
}

static void on_handshake_timeout(struct timer *timer)
{
    link_fail(CONTAINER_OF(timer, struct link, timer),
              FAIL(WEFT_E_TIMEOUT, "the caller did not finish its handshake in time"));
}

int handshake_answer(struct link *link, int fd)
{
    struct pipe_host host = link_host(link);
    link->handshake = calloc(1, sizeof *link->handshake);
    if (!link->handshake) {
        fd_close(&fd);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    link->handshake->step = STEP_HELLO;
    int status = tcp_adopt(&host, fd, &link->pipe);
    if (status < 0)
        return status;
    tcp_addresses(link->pipe, link->route->local, link->route->peer);
    loop_start_timer(host.loop, &link->timer, HANDSHAKE_TIMEOUT, on_handshake_timeout);
    return wrap_in_tls(link);
}

/* ---- Both ---- */

static int take_handshake_frame(struct link *link)
{
    struct control_frame control;
    int taken = link_take_control(link, &control);
    if (taken <= 0)
        return taken;
    unsigned type = control.frame.type;
    if (link->dialler && link->handshake->step == STEP_TALK && type == FRAME_OFFER)
        return take_offer(link, &control);
    if (!link->dialler && type == FRAME_TRY)
        return take_try(link, &control);
    if (!link->dialler && type == FRAME_USE)
        return take_use(link, &control);
    return link_violation("a frame is out of place in the handshake");
}

static int await_offer(struct link *link)
{
    struct handshake *handshake = link->handshake;
    struct pipe *candidate = handshake->candidate;
    struct pipe_blob offer = { .length = 0 };
    if (!candidate->status)
        return handshake->kind->finish_offer(candidate, &offer) ? send_offer(link, 0, &offer)
                                                                : take_handshake_frame(link);
    int status = FAIL(candidate->status, "at the listener, %s", candidate->failure);
    drop_candidate(link);
    return send_offer(link, status, NULL);
}

static int take_handshake_step(struct link *link)
{
    const struct pipe *candidate = link->handshake->candidate;
    switch (link->handshake->step) {
    case STEP_CONNECT:
        return await_connection(link);
    case STEP_HELLO:
        return take_hello(link);
    case STEP_OFFER:
        return await_offer(link);
    case STEP_JOIN:
        if (candidate->status)
            return give_up_on_kind(link, candidate->failure);
        return candidate->open ? use_kind(link) : take_handshake_frame(link);
    default:
        return take_handshake_frame(link);
    }
}

bool handshake_serve(struct link *link)
{
    int result = take_handshake_step(link);
    if (link->pending && !link->ready)
        link_output(link);
    if (link->pending_error && !link->ready)
        result = FAIL(link->pending_error, "%s", link->route->failure);
    if (result < 0)
        link_fail(link, result);
    else if (result == ADVANCED)
        pipe_schedule(link->pipe); /* the link's own pipe, if the candidate was served */
    return result != WAITING;
}
