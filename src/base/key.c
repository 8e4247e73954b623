/* SPDX-License-Identifier: BSD-3-Clause */
/* Writing and reading key files. No error text quotes their contents. */
#include "base/key.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "text_file.h"

#define LABEL "weft-key-"
#define FORMAT_VERSION "1"
#define HEADING "# A Weft key. Whoever can read it can connect, so keep it secret.\n"

enum { MAX_FILE_SIZE = 16 * KIB - 1, CRC_SIZE = 4, STORED_SIZE = KEY_SIZE + CRC_SIZE };

/* gzip's CRC-32, high byte first. It detects a damaged file, and gives no security. */
static void compute_key_crc(const uint8_t key[KEY_SIZE], uint8_t crc_bytes[CRC_SIZE])
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < KEY_SIZE; i++) {
        crc ^= key[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
    }
    for (size_t i = 0; i < CRC_SIZE; i++)
        crc_bytes[i] = (uint8_t)(~crc >> 8 * (CRC_SIZE - 1 - i));
}

static const char *errno_text(char *text, size_t size)
{
    return strerror_r(errno, text, size);
}

/* ---- Writing ---- */

static int compose_key_text(char *text, size_t size)
{
    uint8_t stored[STORED_SIZE];
    int status = random_bytes(stored, KEY_SIZE);
    if (status < 0)
        return status;
    compute_key_crc(stored, stored + KEY_SIZE);
    text_copy(text, size, HEADING LABEL FORMAT_VERSION " ");
    for (size_t i = 0; i < STORED_SIZE; i++)
        text_append(text, size, "%02x", stored[i]);
    text_append(text, size, "\n");
    explicit_bzero(stored, sizeof stored);
    return 0;
}

static bool write_and_sync(int fd, const char *text)
{
    struct rlimit limit;
    size_t length = strlen(text);
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && length > limit.rlim_cur) {
        errno = EFBIG; /* the write would raise SIGXFSZ */
        return false;
    }
    errno = ENOSPC; /* for a short write */
    return write(fd, text, length) == (ssize_t)length && fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
           fsync(fd) == 0;
}

static int write_new_file(const char *path, const char *text)
{
    char cause[WEFT_ADDRESS_SIZE];
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 && errno == EEXIST)
        return FAIL(WEFT_E_KEY_FILE,
                    "%s exists already, and a key is never overwritten; choose another name", path);
    int status = 0;
    if (fd < 0 || !write_and_sync(fd, text))
        status = FAIL(WEFT_E_KEY_FILE, "cannot write %s: %s; choose another place", path,
                      errno_text(cause, sizeof cause));
    if (fd >= 0 && status < 0)
        unlink(path);
    if (fd >= 0)
        close(fd);
    return status;
}

int weft_keygen(const char *path)
{
    char text[WEFT_TEXT_SIZE];
    if (!path)
        return FAIL_NULL("path");
    int status = compose_key_text(text, sizeof text);
    if (status == 0)
        status = write_new_file(path, text);
    explicit_bzero(text, sizeof text);
    return status;
}

/* ---- Reading ---- */

/* The error texts below are the ends of a sentence, which key_load() completes. */

/* A file of another owner may be group-readable, because containers mount secrets that way. */
static int check_key_access(int fd)
{
    struct stat file;
    if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
        return FAIL(WEFT_E_KEY_FILE, "is not a file; name one that 'weft keygen' made");
    mode_t tolerated = file.st_uid == geteuid() ? 0 : S_IRGRP;
    if (file.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH) & ~tolerated)
        return FAIL(WEFT_E_KEY_FILE,
                    "is readable or writable by other users (its permissions are %03o); run "
                    "'chmod 600' on it",
                    file.st_mode & ACCESSPERMS);
    return 0;
}

static int fail_to_read(void)
{
    char cause[WEFT_ADDRESS_SIZE];
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return fail_with(errno == ENOMEM ? WEFT_E_NO_MEMORY : WEFT_E_NO_FILES);
    if (errno == EFBIG)
        return FAIL(WEFT_E_KEY_FILE, "is too large to be a key; name one that 'weft keygen' made");
    return FAIL(WEFT_E_KEY_FILE, "cannot be read: %s; %s", errno_text(cause, sizeof cause),
                errno == EACCES ? "run as its owner" : "check the path, or run 'weft keygen'");
}

/* Skips white space and comments. Both may also interrupt the digits, since lines get wrapped. */
static const char *skip_blanks(const char *text)
{
    while (*(text += strspn(text, " \t\n")) == '#')
        text = strchrnul(text, '\n');
    return text;
}

static bool parse_hex(const char *text, uint8_t bytes[STORED_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    size_t count = 0;
    for (; *(text = skip_blanks(text)); text++, count++) {
        const char *digit = strchr(digits, tolower((unsigned char)*text));
        if (!digit || count / 2 == STORED_SIZE)
            return false;
        bytes[count / 2] = (uint8_t)(bytes[count / 2] << 4 | (digit - digits));
    }
    return count / 2 == STORED_SIZE;
}

static int parse_key(const char *text, uint8_t key[KEY_SIZE])
{
    uint8_t stored[STORED_SIZE] = { 0 };
    uint8_t crc_bytes[CRC_SIZE];
    text = skip_blanks(text);
    if (strncasecmp(text, LABEL, strlen(LABEL)) != 0)
        return FAIL(WEFT_E_KEY_FILE, "holds no Weft key; name a file that 'weft keygen' made");
    text += strlen(LABEL);
    size_t digits = strspn(text, "0123456789");
    bool has_version = digits && skip_blanks(text + digits) != text + digits;
    if (has_version && strncmp(text, FORMAT_VERSION, digits) != 0)
        return FAIL(WEFT_E_KEY_FILE, "is of a later format version than this release reads; "
                                     "upgrade Weft, or make a key with this release");
    bool whole = has_version && parse_hex(text + digits, stored);
    compute_key_crc(stored, crc_bytes);
    whole = whole && memcmp(crc_bytes, stored + KEY_SIZE, CRC_SIZE) == 0;
    memcpy(key, stored, KEY_SIZE);
    explicit_bzero(stored, sizeof stored);
    return whole ? 0 : FAIL(WEFT_E_KEY_FILE, "is damaged; copy it again from a host that has it");
}

static int read_key(int fd, uint8_t key[KEY_SIZE])
{
    size_t length;
    char *text = text_file_read(fd, MAX_FILE_SIZE, TEXT_ASCII, &length);
    if (!text)
        return fail_to_read();
    int status = parse_key(text, key);
    explicit_bzero(text, length);
    free(text);
    return status;
}

int key_load(uint8_t key[KEY_SIZE], const char *origin, const char *path)
{
    /* A FIFO is refused, since each context rereads the key; but opening one must not block. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int status = fd < 0 ? fail_to_read() : check_key_access(fd);
    if (status == 0)
        status = read_key(fd, key);
    if (fd >= 0)
        close(fd);
    if (status == WEFT_E_KEY_FILE)
        error_record("%s names the key file %.200s, which %s", origin, path, weft_last_error());
    return status;
}
