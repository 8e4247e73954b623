/* SPDX-License-Identifier: BSD-3-Clause */
/* Configuring UCX, and the life of a worker. */
#include "pipe/ucx/worker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    SPARE_DESCRIPTORS = 24,
    /* UCX parses an address without a length. Zero padding of this size stops any overrun. */
    ADDRESS_PADDING = 16 * KIB,
    ADDRESS_VERSION_MASK = 0x0f, /* of the first byte */
    NEWEST_ADDRESS_VERSION = 1,
};

/* ---- UCX's process-wide state ---- */

/*
 * Held while a UCP context or worker is created or destroyed, so that fork() and exit() wait for
 * it.
 */
static pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t live_workers;
/*
 * Set in a child that was forked while workers existed. UCX is unusable there: it relies on a
 * thread of the parent, and shares the parent's epoll set.
 */
static bool inherited;
static bool exiting;

static void lock_ucx_globals(void)
{
    pthread_mutex_lock(&process_mutex);
}

static void unlock_ucx_globals(void)
{
    pthread_mutex_unlock(&process_mutex);
}

static void ucx_after_fork_in_child(void)
{
    inherited = live_workers > 0;
    unlock_ucx_globals();
}

__attribute__((constructor)) static void install_ucx_fork_hooks(void)
{
    pthread_atfork(lock_ucx_globals, unlock_ucx_globals, ucx_after_fork_in_child);
}

/* Runs before the destructors of UCX's libraries, since this module depends on them. */
__attribute__((destructor)) static void ucx_note_exit(void)
{
    lock_ucx_globals();
    exiting = true;
    unlock_ucx_globals();
}

/* ---- Contexts ---- */

/* Weft's defaults for UCX. The user's UCX_ variable of the same name overrides each. */
static const struct {
    const char *transport, *name, *value;
} defaults[] = {
    /* No shared memory: Weft's shm pipe covers one host, and needs neither files nor ptrace. */
    { "", "TLS", "^sm" },
    /* Needed if the user enables UCX's shared memory anyway. */
    { "MM_", "ERROR_HANDLING", "yes" },
    { "TCP_", "CONN_NB", "yes" },
    { "TCP_", "TX_SEG_SIZE", "64K" },
    /* No keepalive: the pipe's TCP lifeline detects a dead peer, with no wake-ups. */
    { "", "KEEPALIVE_INTERVAL", "inf" },
    { "TCP_", "KEEPIDLE", "inf" },
    /* Messages on one rail stay in order. */
    { "", "MAX_EAGER_RAILS", "1" },
    /* The registration cache needs the memory hooks, which are disabled. */
    { "", "RCACHE_ENABLE", "no" },
    { "", "WARN_INVALID_CONFIG", "no" },
};

static void apply_ucx_defaults(ucp_config_t *config)
{
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        char variable[64];
        text_format(variable, sizeof variable, "UCX_%s%s", defaults[i].transport, defaults[i].name);
        if (getenv(variable))
            continue;
        /* UCX releases differ in whether a transport's setting takes its prefix, so try both. */
        ucp_config_modify(config, defaults[i].name, defaults[i].value);
        if (defaults[i].transport[0])
            ucp_config_modify(config, variable + strlen("UCX_"), defaults[i].value);
    }
}

static int fail_ucx_call(const char *action, ucs_status_t status)
{
    return FAIL(status == UCS_ERR_NO_MEMORY ? WEFT_E_NO_MEMORY : WEFT_E_UNSUPPORTED,
                "UCX cannot %s: %s; check the UCX_ variables, or set UCX_LOG_LEVEL=warn to see why",
                action, ucs_status_string(status));
}

/* UCX aborts if it cannot open a descriptor for its thread, so check that some are free. */
static int check_spare_fds(void)
{
    int spares[SPARE_DESCRIPTORS];
    size_t count = 0;
    while (count < COUNT_OF(spares) && (spares[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    int status = count < COUNT_OF(spares) ? fail_errno("spare descriptors for UCX") : 0;
    while (count)
        close(spares[--count]);
    return status;
}

static int open_ucp_context(ucp_context_h *context)
{
    if (exiting)
        return FAIL(WEFT_E_STATE, "the process is exiting");
    if (inherited)
        return FAIL(WEFT_E_UNSUPPORTED, "UCX cannot work in the child of a fork() made while it "
                                        "had links; fork earlier, or allow tcp as well");
    if (check_spare_fds() < 0)
        return WEFT_E_NO_FILES;
    ucp_config_t *config = NULL;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK)
        return fail_ucx_call("read its settings", status);
    apply_ucx_defaults(config);
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
        .estimated_num_eps = 1,
    };
    status = ucp_init(&params, config, context);
    ucp_config_release(config);
    return status == UCS_OK ? 0 : fail_ucx_call("start", status);
}

int worker_check(void)
{
    ucp_context_h context = NULL;
    lock_ucx_globals();
    int status = open_ucp_context(&context);
    if (status == 0)
        ucp_cleanup(context);
    unlock_ucx_globals();
    return status;
}

/* ---- Workers ---- */

static int read_worker_address(struct worker *worker)
{
    ucp_worker_attr_t attributes = { .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS };
    ucs_status_t status = ucp_worker_query(worker->handle, &attributes);
    if (status != UCS_OK)
        return fail_ucx_call("tell its address", status);
    worker->address_length = attributes.address_length;
    bool fits = worker->address_length <= sizeof worker->address;
    if (fits)
        memcpy(worker->address, attributes.address, worker->address_length);
    ucp_worker_release_address(worker->handle, attributes.address);
    return fits ? 0 : FAIL(WEFT_E_LIMIT, "UCX has too many devices; name some in UCX_NET_DEVICES");
}

static int create_ucp_worker(struct worker *worker)
{
    /* Any thread may use the worker, under the context's lock. */
    ucp_worker_params_t params = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED };
    ucp_worker_h handle = NULL;
    ucs_status_t status = ucp_worker_create(worker->context, &params, &handle);
    if (status != UCS_OK)
        return fail_ucx_call("make a worker", status);
    worker->handle = handle;
    live_workers++;
    status = ucp_worker_get_efd(handle, &worker->event_fd);
    return status == UCS_OK ? read_worker_address(worker) : fail_ucx_call("sleep", status);
}

static struct worker *worker_of(struct job *job)
{
    return CONTAINER_OF(job, struct worker, job);
}

static void worker_run_open(struct job *job)
{
    struct worker *worker = worker_of(job);
    lock_ucx_globals();
    /* Skip abandoned workers, or diallers that hang up at once could build an unbounded backlog. */
    if (LOAD_RELAXED(worker->abandoned))
        worker->status = fail_with(WEFT_E_CANCELLED);
    else
        worker->status = open_ucp_context(&worker->context);
    if (worker->status == 0)
        worker->status = create_ucp_worker(worker);
    unlock_ucx_globals();
    if (worker->status < 0)
        text_copy(worker->failure, sizeof worker->failure, weft_last_error());
}

static void worker_run_close(struct job *job)
{
    struct worker *worker = worker_of(job);
    lock_ucx_globals();
    if (worker->handle && !exiting) {
        ucp_worker_destroy(worker->handle);
        live_workers--;
    }
    if (worker->context && !exiting)
        ucp_cleanup(worker->context);
    unlock_ucx_globals();
}

static void worker_finish_close(struct job *job, int status)
{
    if (status < 0)
        worker_run_close(job); /* no job could be started, so block here */
    free(worker_of(job)->memory);
    free(worker_of(job));
    fd_release_stdio();
}

static void worker_start_close(struct worker *worker)
{
    worker->job = (struct job){ .run = worker_run_close, .finish = worker_finish_close };
    int status = worker->context ? job_start(worker->jobs, &worker->job) : 0;
    if (status < 0 || !worker->context)
        worker_finish_close(&worker->job, status);
}

static void worker_finish_open(struct job *job, int status)
{
    struct worker *worker = worker_of(job);
    worker->opening = false;
    if (status == 0 && worker->status < 0)
        status = FAIL(worker->status, "%s", worker->failure);
    if (LOAD_RELAXED(worker->abandoned))
        worker_start_close(worker);
    else
        worker->on_open(worker->owner, status);
}

int worker_open(struct jobs *jobs, void (*on_open)(void *owner, int status), void *owner,
                struct worker **worker)
{
    struct worker *made = malloc(sizeof *made);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    *made = (struct worker){ .job = { .run = worker_run_open, .finish = worker_finish_open },
                             .jobs = jobs,
                             .on_open = on_open,
                             .owner = owner,
                             .opening = true };
    /* Until the worker is destroyed, because UCX's own thread can accept a socket at any time. */
    fd_reserve_stdio();
    int status = job_start(jobs, &made->job);
    if (status < 0)
        worker_finish_close(&made->job, 0);
    else
        *worker = made;
    return status;
}

void worker_close(struct worker *worker, void *memory)
{
    worker->memory = memory;
    STORE_RELAXED(worker->abandoned, true);
    if (!worker->opening)
        worker_start_close(worker);
}

int worker_connect(struct worker *worker, const void *address, size_t length,
                   ucp_err_handler_t on_error, ucp_ep_h *endpoint)
{
    /* UCX aborts on an address version that it does not know. */
    if (!length || length > WORKER_MAX_ADDRESS ||
        (*(const uint8_t *)address & ADDRESS_VERSION_MASK) > NEWEST_ADDRESS_VERSION)
        return FAIL(WEFT_E_PROTOCOL, "the peer's UCX address is of an unknown form");
    void *padded = calloc(1, length + ADDRESS_PADDING);
    if (!padded)
        return fail_with(WEFT_E_NO_MEMORY);
    memcpy(padded, address, length);
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = padded,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER, /* otherwise a failure aborts the process */
        .err_handler = on_error,
    };
    ucs_status_t status = ucp_ep_create(worker->handle, &params, endpoint);
    free(padded);
    if (status != UCS_OK)
        return FAIL(
            WEFT_E_UNREACHABLE,
            "UCX cannot reach the peer: %s; check UCX_TLS and UCX_NET_DEVICES on both sides",
            ucs_status_string(status));
    return 0;
}
