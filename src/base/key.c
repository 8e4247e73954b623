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

#define LABEL "weft-key-"
#define FORMAT_VERSION "1"
#define HEADING "# A Weft key. Whoever can read it can connect, so keep it secret.\n"
#define SPACES " \t\r\n"

enum { MAX_FILE_SIZE = 16 * KIB, CHECK_SIZE = 4, STORED_SIZE = KEY_SIZE + CHECK_SIZE };

/* gzip's CRC-32, high byte first. It tells a damaged file from another key; it guards nothing. */
static void compute_check(const uint8_t key[KEY_SIZE], uint8_t check[CHECK_SIZE])
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < KEY_SIZE; i++) {
        crc ^= key[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
    }
    for (size_t i = 0; i < CHECK_SIZE; i++)
        check[i] = (uint8_t)(~crc >> 8 * (CHECK_SIZE - 1 - i));
}

static const char *errno_text(char *text, size_t size)
{
    return strerror_r(errno, text, size);
}

/* ---- Writing ---- */

static int compose(char *text, size_t size)
{
    uint8_t stored[STORED_SIZE];
    int status = random_bytes(stored, KEY_SIZE);
    if (status < 0)
        return status;
    compute_check(stored, stored + KEY_SIZE);
    text_copy(text, size, HEADING LABEL FORMAT_VERSION " ");
    for (size_t i = 0; i < STORED_SIZE; i++)
        text_append(text, size, "%02x", stored[i]);
    text_append(text, size, "\n");
    explicit_bzero(stored, sizeof stored);
    return 0;
}

static bool store(int fd, const char *text)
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
    if (fd < 0 || !store(fd, text))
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
    int status = compose(text, sizeof text);
    if (status == 0)
        status = write_new_file(path, text);
    explicit_bzero(text, sizeof text);
    return status;
}

/* ---- Reading ---- */

/* Each of these records the end of a sentence that key_load() begins. */

/* A file of another owner may be readable through its group: that is how secrets get mounted. */
static int check_access(int fd)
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
    return FAIL(WEFT_E_KEY_FILE, "cannot be read: %s; %s", errno_text(cause, sizeof cause),
                errno == EACCES ? "run as its owner" : "check the path, or run 'weft keygen'");
}

static int read_all(int fd, char *text, size_t *length)
{
    for (ssize_t got = 1; got;) {
        got = read(fd, text + *length, MAX_FILE_SIZE - *length);
        if (got < 0 && errno != EINTR)
            return fail_to_read();
        *length += got < 0 ? 0 : (size_t)got;
    }
    if (*length == MAX_FILE_SIZE)
        return FAIL(WEFT_E_KEY_FILE, "is too large to be a key; name one that 'weft keygen' made");
    return 0;
}

static int read_file(const char *path, char *text, size_t *length)
{
    /* A pipe is refused, since each context reads the key anew; but opening one must not hang. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE ? fail_with(WEFT_E_NO_FILES) : fail_to_read();
    int status = check_access(fd);
    if (status == 0)
        status = read_all(fd, text, length);
    close(fd);
    return status;
}

/* Leaves a string without what editors add: a byte-order mark, UTF-16's zeroes, and comments. */
static void tidy(char *text, size_t length)
{
    size_t at = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        at = 2;
    size_t kept = 0;
    for (bool in_comment = false; at < length; at++) {
        in_comment = text[at] == '#' || (in_comment && text[at] != '\n' && text[at] != '\r');
        if (text[at] && !in_comment)
            text[kept++] = text[at];
    }
    text[kept] = '\0';
}

/* White space may lie anywhere, since lines get wrapped. */
static bool parse_hex(const char *text, uint8_t bytes[STORED_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    size_t count = 0;
    for (; *(text += strspn(text, SPACES)); text++, count++) {
        const char *digit = strchr(digits, tolower((unsigned char)*text));
        if (!digit || count / 2 == STORED_SIZE)
            return false;
        bytes[count / 2] = (uint8_t)(bytes[count / 2] << 4 | (digit - digits));
    }
    return count / 2 == STORED_SIZE;
}

static int parse(const char *text, uint8_t key[KEY_SIZE])
{
    uint8_t stored[STORED_SIZE] = { 0 };
    uint8_t check[CHECK_SIZE];
    text += strspn(text, SPACES);
    if (strncasecmp(text, LABEL, strlen(LABEL)) != 0)
        return FAIL(WEFT_E_KEY_FILE, "holds no Weft key; name a file that 'weft keygen' made");
    text += strlen(LABEL);
    size_t digits = strspn(text, "0123456789");
    bool has_version = digits && text[digits] && strchr(SPACES, text[digits]);
    if (has_version && strncmp(text, FORMAT_VERSION, digits) != 0)
        return FAIL(WEFT_E_KEY_FILE, "is of a later format version than this release reads; "
                                     "upgrade Weft, or make a key with this release");
    bool whole = has_version && parse_hex(text + digits, stored);
    compute_check(stored, check);
    whole = whole && memcmp(check, stored + KEY_SIZE, CHECK_SIZE) == 0;
    memcpy(key, stored, KEY_SIZE);
    explicit_bzero(stored, sizeof stored);
    return whole ? 0 : FAIL(WEFT_E_KEY_FILE, "is damaged; copy it again from a host that has it");
}

int key_load(uint8_t key[KEY_SIZE], const char *origin, const char *path)
{
    char *text = calloc(1, MAX_FILE_SIZE);
    size_t length = 0;
    if (!text)
        return fail_with(WEFT_E_NO_MEMORY);
    int status = read_file(path, text, &length);
    if (status == 0) {
        tidy(text, length);
        status = parse(text, key);
    }
    explicit_bzero(text, length);
    free(text);
    if (status == WEFT_E_KEY_FILE)
        error_record("%s names the key file %.200s, which %s", origin, path, weft_last_error());
    return status;
}
