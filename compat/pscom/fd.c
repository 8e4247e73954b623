/* SPDX-License-Identifier: BSD-3-Clause */
/* pscom_readall() and pscom_writeall(), which repeat a read or write until it is complete. */
#include <errno.h>
#include <poll.h>
#include <pscom.h>
#include <unistd.h>

static ssize_t transfer_all(int fd, char *data, size_t count, short direction)
{
    size_t done = 0;

    while (done < count) {
        ssize_t moved = direction == POLLIN ? read(fd, data + done, count - done)
                                            : write(fd, data + done, count - done);
        if (moved == 0)
            break;
        if (moved > 0)
            done += (size_t)moved;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = direction }, 1, -1);
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

ssize_t pscom_readall(int fd, void *buf, size_t count)
{
    return transfer_all(fd, buf, count, POLLIN);
}

ssize_t pscom_writeall(int fd, const void *buf, size_t count)
{
    return transfer_all(fd, (char *)buf, count, POLLOUT);
}
