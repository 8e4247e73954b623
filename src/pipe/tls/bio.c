/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A BIO on top of a struct session_io. Only OpenSSL's own socket BIO can install keys in the
 * kernel. So for kTLS a socket BIO is chained behind this BIO, which forwards control commands to
 * it. Output goes to the session_io until the kernel has a key. After that OpenSSL writes only
 * alerts and key updates, and they go to the socket.
 */
#include "pipe/tls/bio.h"

#include <errno.h>
#include <linux/tls.h>
#include <sys/socket.h>

#include "pipe/tls/record.h"

enum { ALERT_SIZE = 2 }; /* every handshake message is longer */

static bool is_offloaded(BIO *bio)
{
    return BIO_next(bio) && BIO_get_ktls_send(BIO_next(bio));
}

static void withdraw_socket(BIO *bio)
{
    BIO_free(BIO_next(bio));
    BIO_set_next(bio, NULL);
}

/*
 * Bypasses OpenSSL's socket BIO, which omits MSG_NOSIGNAL. Blocking SIGPIPE during the call would
 * not be enough, because the kernel can raise the signal later, when it retries the record.
 */
static ssize_t send_control_record(int fd, const char *bytes, size_t length)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(1)] = "";
    struct iovec part = { (void *)bytes, length };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space
    };
    struct cmsghdr *type = CMSG_FIRSTHDR(&message);
    *type = (struct cmsghdr){ .cmsg_len = CMSG_LEN(1),
                              .cmsg_level = SOL_TLS,
                              .cmsg_type = TLS_SET_RECORD_TYPE };
    *CMSG_DATA(type) = length == ALERT_SIZE ? TLS_ALERT : TLS_HANDSHAKE;
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

/*
 * Reports success for a dropped record in two cases:
 * - The socket is broken. After a failed write, OpenSSL would refuse to decrypt the input that has
 *   already arrived. The tcp pipe reports the failure after that input.
 * - The socket is full, and the record is an alert. Asking for a retry would hide the error that
 *   caused the alert.
 */
static int write_control_record(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    const struct session_io *io = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (send_control_record(io->socket, bytes, length) < 0 && errno == EAGAIN &&
        length != ALERT_SIZE) {
        BIO_set_retry_write(bio);
        return 0;
    }
    *written = length;
    return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    struct session_io *io = BIO_get_data(bio);
    if (is_offloaded(bio))
        return write_control_record(bio, bytes, length, written);
    *written = io->put(io, bytes, length);
    return *written > 0;
}

static int bio_read(BIO *bio, char *bytes, size_t size, size_t *length)
{
    struct session_io *io = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *length = io->get(io, bytes, size);
    if (!*length)
        BIO_set_retry_read(bio);
    return *length > 0;
}

/*
 * OpenSSL flushes just before it installs a key in the kernel. The kernel would encrypt any bytes
 * still queued in the session_io a second time, so an incomplete flush withdraws the socket.
 */
static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    struct session_io *io = BIO_get_data(bio);
    if (!BIO_next(bio))
        return command == BIO_CTRL_FLUSH;
    if (command != BIO_CTRL_FLUSH)
        return BIO_ctrl(BIO_next(bio), command, number, pointer);
    if (!is_offloaded(bio) && !io->flush(io))
        withdraw_socket(bio);
    return 1;
}

BIO_METHOD *bio_make_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "weft");
    if (method) {
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_ctrl(method, bio_control);
    }
    return method;
}

BIO *bio_open(const BIO_METHOD *method, struct session_io *io)
{
    BIO *bio = BIO_new(method);
    if (bio) {
        BIO_set_data(bio, io);
        BIO_set_init(bio, 1);
    }
    return bio;
}

bool bio_offer_socket(BIO *bio)
{
    const struct session_io *io = BIO_get_data(bio);
    BIO_set_next(bio, BIO_new_socket(io->socket, BIO_NOCLOSE));
    return BIO_next(bio) != NULL;
}

bool bio_settle_offload(BIO *bio)
{
    if (!is_offloaded(bio))
        withdraw_socket(bio);
    return is_offloaded(bio);
}
