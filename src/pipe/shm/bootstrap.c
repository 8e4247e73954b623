/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bootstrap of a shm pipe.
 *
 * 1. The dialler's question has its boot id, and a random id that names a Unix socket.
 * 2. The listener creates the memfd, listens on that socket, and offers two random secrets.
 * 3. The dialler connects and sends its secret.
 * 4. The listener checks that secret, opens its pipe, and sends its own secret with the memfd.
 * 5. The dialler checks the listener's secret, and opens its pipe.
 *
 * Any local process can find the socket's name. The secrets prove that the process on the socket is
 * the one at the other end of the link.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/barrier.h"
#include "base/fd.h"
#include "base/memory.h"
#include "pipe/shm/shm.h"
#include "pipe/tcp/socket.h"

enum { BOOT_ID_SIZE = 36, SECRET_SIZE = 16, BACKLOG = 8 };

struct question {
    char boot_id[BOOT_ID_SIZE]; /* zeroes if unknown */
    uint32_t has_directory;     /* the dialler has set WEFT_SHM_DIR */
    /* Names the socket. The dialler picks the id, so that either side can remove the file. */
    uint64_t id;
};

struct offer {
    uint64_t id; /* copied from the question */
    uint8_t dialler_secret[SECRET_SIZE], listener_secret[SECRET_SIZE];
    uint64_t in_directory; /* the socket is a file in WEFT_SHM_DIR, not an abstract name */
};

/* The first message each way on the Unix socket. */
struct proof {
    uint8_t secret[SECRET_SIZE];
    uint8_t fenceless; /* the sender can use barrier_processes() */
};

/* Exists from offer() or join() until the pipe opens, fails or is closed. */
struct bootstrap {
    struct shm *shm;
    struct offer offer;
    struct sockaddr_un name;
    socklen_t name_size;

    /* Only on the listener. */
    struct watch listening;
    bool made_file; /* binding `listening` has created a file */
    int memfd;
};

static void read_boot_id(char id[BOOT_ID_SIZE])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, id, BOOT_ID_SIZE) != BOOT_ID_SIZE)
        memset(id, 0, BOOT_ID_SIZE);
    if (fd >= 0)
        close(fd);
}

/* The name is built from a number, so that a peer cannot point this process at another socket. */
static void build_socket_path(struct sockaddr_un *name, const char *directory, uint64_t id)
{
    text_format(name->sun_path, sizeof name->sun_path, "%s/weft-%016" PRIx64, directory, id);
}

static void build_socket_name(struct bootstrap *bootstrap)
{
    struct sockaddr_un *name = &bootstrap->name;
    bool abstract = !bootstrap->offer.in_directory;
    name->sun_family = AF_UNIX;
    build_socket_path(name, abstract ? "" : bootstrap->shm->pipe.host.settings->shm_dir,
                      bootstrap->offer.id);
    bootstrap->name_size =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name->sun_path));
    if (abstract)
        name->sun_path[0] = '\0';
}

static int open_unix_socket(void)
{
    return FD_OPEN(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static struct bootstrap *shm_begin_bootstrap(const struct pipe_host *host,
                                             const struct offer *offer)
{
    struct bootstrap *bootstrap = malloc(sizeof *bootstrap);
    struct shm *shm = bootstrap ? shm_create(host) : NULL;
    if (!shm) {
        free(bootstrap);
        return NULL;
    }
    *bootstrap =
        (struct bootstrap){ .shm = shm, .offer = *offer, .listening = { .fd = -1 }, .memfd = -1 };
    shm->bootstrap = bootstrap;
    loop_count_sockets(host->loop, 1); /* makes polls check the epoll set at once */
    build_socket_name(bootstrap);
    return bootstrap;
}

void shm_end_bootstrap(struct shm *shm)
{
    struct bootstrap *bootstrap = shm->bootstrap;
    if (!bootstrap)
        return;
    if (bootstrap->made_file)
        unlink(bootstrap->name.sun_path);
    loop_close_watch(shm->pipe.host.loop, &bootstrap->listening);
    fd_close(&bootstrap->memfd);
    loop_count_sockets(shm->pipe.host.loop, -1);
    shm->bootstrap = NULL;
    free(bootstrap);
}

static int return_pipe_or_close(struct bootstrap *bootstrap, int status, struct pipe **pipe)
{
    struct pipe *made = &bootstrap->shm->pipe;
    if (status < 0)
        made->ops->close(made);
    else
        *pipe = made;
    return status;
}

static void shm_finish_bootstrap(struct shm *shm, int status)
{
    if (status < 0) {
        pipe_fail(&shm->pipe, status);
        loop_close_watch(shm->pipe.host.loop, &shm->socket);
    }
    shm_end_bootstrap(shm);
}

/* ---- Proofs ---- */

static int fail_hung_up(void)
{
    return FAIL(
        WEFT_E_PEER_DIED,
        "the peer closed the Unix socket, as it does when it is out of descriptors or memory");
}

static int send_proof(struct shm *shm, const uint8_t *secret, int memfd)
{
    struct proof proof = { .fenceless = barrier_enable_processes() };
    memcpy(proof.secret, secret, SECRET_SIZE);
    if (shm_send(shm, &proof, sizeof proof, memfd))
        return 0;
    return errno == EPIPE || errno == ECONNRESET ? fail_hung_up()
                                                 : fail_errno("write to the Unix socket");
}

/*
 * Returns WEFT_E_AGAIN if the proof has not arrived. `*fd` is -1, or a descriptor that the caller
 * must close.
 */
static int receive_proof(struct shm *shm, const uint8_t *secret, bool *fenceless, int *fd)
{
    struct proof proof = { 0 };
    ssize_t length = shm_receive(shm, &proof, sizeof proof, fd);
    if (length < 0)
        return WEFT_E_AGAIN;
    if (length == 0)
        return fail_hung_up();
    unsigned difference = length != sizeof proof;
    for (size_t i = 0; i < SECRET_SIZE; i++)
        difference |= proof.secret[i] ^ secret[i];
    if (difference)
        return FAIL(WEFT_E_PROTOCOL, "the peer gave no proof on the Unix socket");
    *fenceless = proof.fenceless && barrier_enable_processes();
    return 0;
}

/* ---- The listener ---- */

/* A process without the secret is disconnected, and the listener waits for the next one. */
static void on_dialler_proof(struct watch *watch, uint32_t events)
{
    struct shm *shm = CONTAINER_OF(watch, struct shm, socket);
    struct bootstrap *bootstrap = shm->bootstrap;
    bool fenceless = false;
    int stray = -1;
    (void)events;
    int status = receive_proof(shm, bootstrap->offer.dialler_secret, &fenceless, &stray);
    if (stray >= 0)
        close(stray);
    if (status < 0) {
        if (status != WEFT_E_AGAIN)
            loop_close_watch(shm->pipe.host.loop, watch);
        return;
    }
    status = shm_open_rings(shm, bootstrap->memfd, false, fenceless);
    if (status == 0)
        status = send_proof(shm, bootstrap->offer.listener_secret, bootstrap->memfd);
    shm_finish_bootstrap(shm, status);
}

/* A new connection replaces an earlier one that has not sent its proof yet. */
static void on_unix_connect(struct watch *listening, uint32_t events)
{
    struct shm *shm = CONTAINER_OF(listening, struct bootstrap, listening)->shm;
    int fd = socket_accept(listening->fd);
    if (fd == WEFT_E_AGAIN)
        return;
    loop_close_watch(shm->pipe.host.loop, &shm->socket);
    shm->socket = (struct watch){ .fd = fd, .ready = on_dialler_proof };
    int status = fd < 0 ? fd : loop_watch(shm->pipe.host.loop, &shm->socket, EPOLLIN);
    if (status < 0)
        shm_finish_bootstrap(shm, status);
    else
        on_dialler_proof(&shm->socket, events);
}

static int listen_for_dialler(struct bootstrap *bootstrap)
{
    bootstrap->memfd = memory_create("weft-rings", SHM_SIZE);
    if (bootstrap->memfd < 0)
        return bootstrap->memfd;
    struct watch *listening = &bootstrap->listening;
    *listening = (struct watch){ .fd = open_unix_socket(), .ready = on_unix_connect };
    bool bound = listening->fd >= 0 && bind(listening->fd, (struct sockaddr *)&bootstrap->name,
                                            bootstrap->name_size) == 0;
    bootstrap->made_file = bound && bootstrap->offer.in_directory;
    if (!bound || listen(listening->fd, BACKLOG) < 0)
        return fail_errno(bootstrap->offer.in_directory ? "make a socket in WEFT_SHM_DIR"
                                                        : "make a Unix socket");
    if (bootstrap->made_file)
        /* Any user may connect, since the secrets guard the socket. */
        chmod(bootstrap->name.sun_path, DEFFILEMODE);
    return loop_watch(bootstrap->shm->pipe.host.loop, listening, EPOLLIN);
}

static int shm_offer(const struct pipe_host *host, const struct pipe_blob *asked,
                     struct pipe_blob *out, struct pipe **pipe)
{
    struct question question;
    struct offer offered;
    char boot_id[BOOT_ID_SIZE];
    if (asked->length < sizeof question)
        return FAIL(WEFT_E_PROTOCOL, "the question is too short");
    memcpy(&question, asked->bytes, sizeof question);
    read_boot_id(boot_id);
    if (boot_id[0] && question.boot_id[0] && memcmp(boot_id, question.boot_id, BOOT_ID_SIZE) != 0)
        return FAIL(WEFT_E_UNREACHABLE, "the two sides are on different hosts");
    int status = random_bytes(&offered, sizeof offered);
    if (status < 0)
        return status;
    offered.id = question.id;
    offered.in_directory = question.has_directory && host->settings->shm_dir[0];
    memcpy(out->bytes, &offered, sizeof offered);
    out->length = sizeof offered;
    struct bootstrap *bootstrap = shm_begin_bootstrap(host, &offered);
    return bootstrap ? return_pipe_or_close(bootstrap, listen_for_dialler(bootstrap), pipe)
                     : fail_with(WEFT_E_NO_MEMORY);
}

/* ---- The dialler ---- */

static void shm_ask(const struct settings *settings, struct pipe_blob *out)
{
    struct question question = { .has_directory = settings->shm_dir[0] != '\0' };
    read_boot_id(question.boot_id);
    random_bytes(&question.id, sizeof question.id); /* if this fails, so does the offer */
    memcpy(out->bytes, &question, sizeof question);
    out->length = sizeof question;
}

static void shm_clean_up(const struct settings *settings, const struct pipe_blob *asked)
{
    struct question question;
    struct sockaddr_un name;
    memcpy(&question, asked->bytes, sizeof question);
    build_socket_path(&name, settings->shm_dir, question.id);
    if (question.has_directory)
        unlink(name.sun_path);
}

static void on_listener_proof(struct watch *watch, uint32_t events)
{
    struct shm *shm = CONTAINER_OF(watch, struct shm, socket);
    bool fenceless = false;
    int memfd = -1;
    (void)events;
    int status = receive_proof(shm, shm->bootstrap->offer.listener_secret, &fenceless, &memfd);
    if (status == WEFT_E_AGAIN)
        return;
    if (status == 0)
        status =
            memfd < 0 ? fail_with(WEFT_E_NO_FILES) : shm_open_rings(shm, memfd, true, fenceless);
    if (memfd >= 0)
        close(memfd);
    shm_finish_bootstrap(shm, status);
}

static int connect_to_listener(struct bootstrap *bootstrap)
{
    struct shm *shm = bootstrap->shm;
    shm->socket = (struct watch){ .fd = open_unix_socket(), .ready = on_listener_proof };
    if (shm->socket.fd < 0)
        return fail_errno("make a Unix socket");
    if (connect(shm->socket.fd, (struct sockaddr *)&bootstrap->name, bootstrap->name_size) < 0) {
        if (errno != ECONNREFUSED && errno != ENOENT)
            return fail_errno("connect to the peer's Unix socket");
        return FAIL(WEFT_E_UNREACHABLE, "the peer's Unix socket is out of reach; set WEFT_SHM_DIR "
                                        "on both sides to a directory that they share");
    }
    int status = send_proof(shm, bootstrap->offer.dialler_secret, -1);
    return status < 0 ? status : loop_watch(shm->pipe.host.loop, &shm->socket, EPOLLIN);
}

static int shm_join(const struct pipe_host *host, const struct pipe_blob *given, struct pipe **pipe)
{
    struct offer offered;
    if (given->length < sizeof offered)
        return FAIL(WEFT_E_PROTOCOL, "the offer is too short");
    memcpy(&offered, given->bytes, sizeof offered);
    offered.in_directory = offered.in_directory && host->settings->shm_dir[0];
    struct bootstrap *bootstrap = shm_begin_bootstrap(host, &offered);
    return bootstrap ? return_pipe_or_close(bootstrap, connect_to_listener(bootstrap), pipe)
                     : fail_with(WEFT_E_NO_MEMORY);
}

static int shm_check(const struct settings *settings)
{
    if (settings->shm_dir[0] && access(settings->shm_dir, W_OK | X_OK) < 0)
        return fail_errno("write in WEFT_SHM_DIR");
    int fd = memory_create("weft-check", SHM_SIZE);
    if (fd < 0)
        return FAIL(fd, "%s; shm needs it, so let the sandbox allow it", weft_last_error());
    fd_close(&fd);
    return 0;
}

const struct pipe_kind shm_kind = {
    .name = "shm",
    .summary = "rings in shared memory, between processes of one host",
    .check = shm_check,
    .ask = shm_ask,
    .clean_up = shm_clean_up,
    .offer = shm_offer,
    .join = shm_join,
};
