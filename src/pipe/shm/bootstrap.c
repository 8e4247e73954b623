/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Setting up a shm pipe. The listener offers a Unix socket with a random name, and two secrets. Any
 * local process can find the name, so each side proves over the socket that it is the one at the
 * other end of the link, and only then is the memfd passed or used.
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
    uint32_t has_directory;
    uint64_t id; /* of the socket; the dialler picks it, so that either side can remove it */
};

struct offer {
    uint64_t id; /* the question's */
    uint8_t dialler_secret[SECRET_SIZE], listener_secret[SECRET_SIZE];
    uint64_t in_directory;
};

struct proof {
    uint8_t secret[SECRET_SIZE];
    uint8_t fenceless;
};

struct meeting {
    struct shm *shm;
    struct offer offer;
    struct sockaddr_un name;
    socklen_t name_size;
    struct watch door; /* the listener's */
    bool made_file;    /* for the door */
    int memfd;         /* the listener's */
};

static void read_boot_id(char id[BOOT_ID_SIZE])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, id, BOOT_ID_SIZE) != BOOT_ID_SIZE)
        memset(id, 0, BOOT_ID_SIZE);
    if (fd >= 0)
        close(fd);
}

/* Built from a number, so that a peer cannot point this process at some other socket. */
static void build_path(struct sockaddr_un *name, const char *directory, uint64_t id)
{
    text_format(name->sun_path, sizeof name->sun_path, "%s/weft-%016" PRIx64, directory, id);
}

static void build_name(struct meeting *meeting)
{
    struct sockaddr_un *name = &meeting->name;
    bool abstract = !meeting->offer.in_directory;
    name->sun_family = AF_UNIX;
    build_path(name, abstract ? "" : meeting->shm->pipe.host.settings->shm_dir, meeting->offer.id);
    meeting->name_size =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name->sun_path));
    if (abstract)
        name->sun_path[0] = '\0';
}

static int open_socket(void)
{
    return FD_OPEN(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static struct meeting *begin_meeting(const struct pipe_host *host, const struct offer *offer)
{
    struct meeting *meeting = malloc(sizeof *meeting);
    struct shm *shm = meeting ? shm_create(host) : NULL;
    if (!shm) {
        free(meeting);
        return NULL;
    }
    *meeting = (struct meeting){ .shm = shm, .offer = *offer, .door = { .fd = -1 }, .memfd = -1 };
    shm->meeting = meeting;
    loop_count_sockets(host->loop, 1); /* so that polls see each step at once */
    build_name(meeting);
    return meeting;
}

void shm_end_meeting(struct shm *shm)
{
    struct meeting *meeting = shm->meeting;
    if (!meeting)
        return;
    if (meeting->made_file)
        unlink(meeting->name.sun_path);
    loop_close_watch(shm->pipe.host.loop, &meeting->door);
    fd_close(&meeting->memfd);
    loop_count_sockets(shm->pipe.host.loop, -1);
    shm->meeting = NULL;
    free(meeting);
}

static int give_pipe(struct meeting *meeting, int status, struct pipe **pipe)
{
    struct pipe *made = &meeting->shm->pipe;
    if (status < 0)
        made->ops->close(made);
    else
        *pipe = made;
    return status;
}

static void conclude(struct shm *shm, int status)
{
    if (status < 0) {
        pipe_fail(&shm->pipe, status);
        loop_close_watch(shm->pipe.host.loop, &shm->socket);
    }
    shm_end_meeting(shm);
}

/* ---- Proofs ---- */

static int hung_up(void)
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
    return errno == EPIPE || errno == ECONNRESET ? hung_up()
                                                 : fail_errno("write to the Unix socket");
}

/* WEFT_E_AGAIN if it has not come yet. `*fd` is as for shm_receive(). */
static int receive_proof(struct shm *shm, const uint8_t *secret, bool *fenceless, int *fd)
{
    struct proof proof = { 0 };
    ssize_t length = shm_receive(shm, &proof, sizeof proof, fd);
    if (length < 0)
        return WEFT_E_AGAIN;
    if (length == 0)
        return hung_up();
    unsigned difference = length != sizeof proof;
    for (size_t i = 0; i < SECRET_SIZE; i++)
        difference |= proof.secret[i] ^ secret[i];
    if (difference)
        return FAIL(WEFT_E_PROTOCOL, "the peer gave no proof on the Unix socket");
    *fenceless = proof.fenceless && barrier_enable_processes();
    return 0;
}

/* ---- The listener ---- */

/* A caller without the secret is turned away, and the door stays open. */
static void on_dialler_proof(struct watch *watch, uint32_t events)
{
    struct shm *shm = CONTAINER_OF(watch, struct shm, socket);
    struct meeting *meeting = shm->meeting;
    bool fenceless = false;
    int stray = -1;
    (void)events;
    int status = receive_proof(shm, meeting->offer.dialler_secret, &fenceless, &stray);
    if (stray >= 0)
        close(stray);
    if (status < 0) {
        if (status != WEFT_E_AGAIN)
            loop_close_watch(shm->pipe.host.loop, watch);
        return;
    }
    status = shm_open_rings(shm, meeting->memfd, false, fenceless);
    if (status == 0)
        status = send_proof(shm, meeting->offer.listener_secret, meeting->memfd);
    conclude(shm, status);
}

/* A newcomer displaces a caller that is still silent. */
static void on_knock(struct watch *door, uint32_t events)
{
    struct shm *shm = CONTAINER_OF(door, struct meeting, door)->shm;
    int fd = socket_accept(door->fd);
    if (fd == WEFT_E_AGAIN)
        return;
    loop_close_watch(shm->pipe.host.loop, &shm->socket);
    shm->socket = (struct watch){ .fd = fd, .ready = on_dialler_proof };
    int status = fd < 0 ? fd : loop_watch(shm->pipe.host.loop, &shm->socket, EPOLLIN);
    if (status < 0)
        conclude(shm, status);
    else
        on_dialler_proof(&shm->socket, events);
}

static int open_door(struct meeting *meeting)
{
    meeting->memfd = memory_create("weft-rings", SHM_SIZE);
    if (meeting->memfd < 0)
        return meeting->memfd;
    struct watch *door = &meeting->door;
    *door = (struct watch){ .fd = open_socket(), .ready = on_knock };
    bool bound =
        door->fd >= 0 && bind(door->fd, (struct sockaddr *)&meeting->name, meeting->name_size) == 0;
    meeting->made_file = bound && meeting->offer.in_directory;
    if (!bound || listen(door->fd, BACKLOG) < 0)
        return fail_errno(meeting->offer.in_directory ? "make a socket in WEFT_SHM_DIR"
                                                      : "make a Unix socket");
    if (meeting->made_file)
        chmod(meeting->name.sun_path, DEFFILEMODE); /* the secrets guard it, for any user */
    return loop_watch(meeting->shm->pipe.host.loop, door, EPOLLIN);
}

static int offer(const struct pipe_host *host, const struct pipe_blob *asked, struct pipe_blob *out,
                 struct pipe **pipe)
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
    struct meeting *meeting = begin_meeting(host, &offered);
    return meeting ? give_pipe(meeting, open_door(meeting), pipe) : fail_with(WEFT_E_NO_MEMORY);
}

/* ---- The dialler ---- */

static void ask(const struct settings *settings, struct pipe_blob *out)
{
    struct question question = { .has_directory = settings->shm_dir[0] != '\0' };
    read_boot_id(question.boot_id);
    random_bytes(&question.id, sizeof question.id); /* without them, the offer fails too */
    memcpy(out->bytes, &question, sizeof question);
    out->length = sizeof question;
}

static void tidy(const struct settings *settings, const struct pipe_blob *asked)
{
    struct question question;
    struct sockaddr_un name;
    memcpy(&question, asked->bytes, sizeof question);
    build_path(&name, settings->shm_dir, question.id);
    if (question.has_directory)
        unlink(name.sun_path);
}

static void on_listener_proof(struct watch *watch, uint32_t events)
{
    struct shm *shm = CONTAINER_OF(watch, struct shm, socket);
    bool fenceless = false;
    int memfd = -1;
    (void)events;
    int status = receive_proof(shm, shm->meeting->offer.listener_secret, &fenceless, &memfd);
    if (status == WEFT_E_AGAIN)
        return;
    if (status == 0)
        status =
            memfd < 0 ? fail_with(WEFT_E_NO_FILES) : shm_open_rings(shm, memfd, true, fenceless);
    if (memfd >= 0)
        close(memfd);
    conclude(shm, status);
}

static int knock(struct meeting *meeting)
{
    struct shm *shm = meeting->shm;
    shm->socket = (struct watch){ .fd = open_socket(), .ready = on_listener_proof };
    if (shm->socket.fd < 0)
        return fail_errno("make a Unix socket");
    if (connect(shm->socket.fd, (struct sockaddr *)&meeting->name, meeting->name_size) < 0) {
        if (errno != ECONNREFUSED && errno != ENOENT)
            return fail_errno("connect to the peer's Unix socket");
        return FAIL(WEFT_E_UNREACHABLE, "the peer's Unix socket is out of reach; set WEFT_SHM_DIR "
                                        "on both sides to a directory that they share");
    }
    int status = send_proof(shm, meeting->offer.dialler_secret, -1);
    return status < 0 ? status : loop_watch(shm->pipe.host.loop, &shm->socket, EPOLLIN);
}

static int join(const struct pipe_host *host, const struct pipe_blob *given, struct pipe **pipe)
{
    struct offer offered;
    if (given->length < sizeof offered)
        return FAIL(WEFT_E_PROTOCOL, "the offer is too short");
    memcpy(&offered, given->bytes, sizeof offered);
    offered.in_directory = offered.in_directory && host->settings->shm_dir[0];
    struct meeting *meeting = begin_meeting(host, &offered);
    return meeting ? give_pipe(meeting, knock(meeting), pipe) : fail_with(WEFT_E_NO_MEMORY);
}

static int check(const struct settings *settings)
{
    if (settings->shm_dir[0] && access(settings->shm_dir, W_OK | X_OK) < 0)
        return fail_errno("write in WEFT_SHM_DIR");
    int fd = memory_create("weft-check", SHM_SIZE);
    if (fd < 0)
        return FAIL(fd, "%s; shm needs it, so let the sandbox allow it", weft_last_error());
    fd_close(&fd);
    return 0;
}

const struct pipe_kind shm_kind = { .name = "shm",
                                    .summary =
                                        "rings in shared memory, between processes of one host",
                                    .check = check,
                                    .ask = ask,
                                    .tidy = tidy,
                                    .offer = offer,
                                    .join = join };
