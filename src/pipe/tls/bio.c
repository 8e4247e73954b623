/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The wire's BIO. Only OpenSSL's own socket BIO can give keys to the kernel, so one may be chained
 * behind this one, and then gets every control command. Bytes still go to the wire until the kernel
 * has a key. From then on OpenSSL writes only alerts and changes of keys, to the socket.
 */
#include "pipe/tls/bio.h"

#include <errno.h>
#include <linux/tls.h>
#include <sys/socket.h>

#include "pipe/tls/record.h"

enum { ALERT_SIZE = 2 }; /* any message of the handshake is longer */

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
 * Not through OpenSSL's socket BIO, which omits MSG_NOSIGNAL. Blocking SIGPIPE meanwhile would not
 * do, since the kernel can raise it later, when it tries the record again.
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
 * A broken socket swallows the record, since after a failed write OpenSSL would not decrypt what
 * the peer had sent. The wire reports the break after that input. A full socket swallows an alert,
 * whose retry would hide the failure that it tells of.
 */
static int write_control_record(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    const struct session_wire *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (send_control_record(wire->socket, bytes, length) < 0 && errno == EAGAIN &&
        length != ALERT_SIZE) {
        BIO_set_retry_write(bio);
        return 0;
    }
    *written = length;
    return 1;
}

static int write_bytes(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    struct session_wire *wire = BIO_get_data(bio);
    if (is_offloaded(bio))
        return write_control_record(bio, bytes, length, written);
    *written = wire->put(wire, bytes, length);
    return *written > 0;
}

static int read_bytes(BIO *bio, char *bytes, size_t size, size_t *length)
{
    struct session_wire *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *length = wire->get(wire, bytes, size);
    if (!*length)
        BIO_set_retry_read(bio);
    return *length > 0;
}

/* OpenSSL flushes just before it gives a key. Bytes still in the wire would be encrypted twice. */
static long control(BIO *bio, int command, long number, void *pointer)
{
    struct session_wire *wire = BIO_get_data(bio);
    if (!BIO_next(bio))
        return command == BIO_CTRL_FLUSH;
    if (command != BIO_CTRL_FLUSH)
        return BIO_ctrl(BIO_next(bio), command, number, pointer);
    if (!is_offloaded(bio) && !wire->flush(wire))
        withdraw_socket(bio);
    return 1;
}

BIO_METHOD *bio_make_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "weft");
    if (method) {
        BIO_meth_set_write_ex(method, write_bytes);
        BIO_meth_set_read_ex(method, read_bytes);
        BIO_meth_set_ctrl(method, control);
    }
    return method;
}

BIO *bio_open(const BIO_METHOD *method, struct session_wire *wire)
{
    BIO *bio = BIO_new(method);
    if (bio) {
        BIO_set_data(bio, wire);
        BIO_set_init(bio, 1);
    }
    return bio;
}

bool bio_offer_socket(BIO *bio)
{
    const struct session_wire *wire = BIO_get_data(bio);
    BIO_set_next(bio, BIO_new_socket(wire->socket, BIO_NOCLOSE));
    return BIO_next(bio) != NULL;
}

bool bio_settle_offload(BIO *bio)
{
    if (!is_offloaded(bio))
        withdraw_socket(bio);
    return is_offloaded(bio);
}
