/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checking for kTLS. A socket cannot leave kTLS again, and a link outlives many traffic keys, so
 * both OpenSSL and the kernel must support key updates. OpenSSL 3.0 would announce a new key and
 * leave the old one in the kernel, and Linux before 6.14 refuses a second key.
 */
#include "pipe/tls/kernel.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

#define OLDEST_OPENSSL 0x30500000UL /* the first LTS release that updates kTLS keys */

/* The file exists once the tls module is loaded, and has this counter if key updates work. */
#define COUNTERS "/proc/net/tls_stat"
#define KEY_CHANGE_COUNTER "TlsTxRekeyOk"

#ifdef OPENSSL_NO_KTLS
enum { OPENSSL_HAS_KTLS = false };
#else
enum { OPENSSL_HAS_KTLS = true };
#endif

static const char *why_kernel_lacks_ktls(void)
{
    char counters[2 * KIB] = "";
    int fd = FD_OPEN(open(COUNTERS, O_RDONLY | O_CLOEXEC));
    ssize_t length = fd < 0 ? -1 : read(fd, counters, sizeof counters - 1);
    fd_close(&fd);
    if (length < 0)
        return "the kernel's tls module is not loaded; run 'modprobe tls'";
    if (!strstr(counters, KEY_CHANGE_COUNTER))
        return "this kernel cannot change traffic keys; that needs Linux 6.14";
    return NULL;
}

static const char *why_no_ktls(void)
{
    if (!OPENSSL_HAS_KTLS)
        return "it was built without kernel TLS; build Weft with one that has 'enable-ktls'";
    if (OpenSSL_version_num() < OLDEST_OPENSSL)
        return "leaving that to the kernel needs OpenSSL 3.5 and Linux 6.14";
    return why_kernel_lacks_ktls();
}

bool kernel_can_encrypt(void)
{
    return !why_no_ktls();
}

int kernel_check(void)
{
    const char *cause = why_no_ktls();
    return cause ? FAIL(WEFT_E_UNSUPPORTED, "OpenSSL encrypts, since %s", cause) : 0;
}
