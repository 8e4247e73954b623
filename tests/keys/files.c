/* SPDX-License-Identifier: BSD-3-Clause */
/* Key files: how they are written, and which ones open. */
#include "keys.h"

#include <sys/resource.h>
#include <sys/stat.h>

/* Format version 1, which every release must read. The check is zlib's CRC-32 of the bytes. */
#define HALF_1 "000102030405060708090a0b0c0d0e0f"
#define HALF_2 "101112131415161718191a1b1c1d1e1f91267e8a"
#define LINE "weft-key-1 " HALF_1 HALF_2

static void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

static void assert_refused(const char *path, const char *cause)
{
    weft_context *context;
    assert_error(weft_open(WITH_KEY(path), &context, NULL), WEFT_E_KEY_FILE, cause);
    assert_contains(weft_last_error(), path);
    assert_null(strstr(weft_last_error(), "0a0b0c"));
}

static void listen_with(const char *key_file)
{
    side_open(WITH_KEY(key_file));
    side_listen(any_port());
}

static void a_new_key_is_private_random_and_never_overwritten(void)
{
    struct stat file;
    enter_scratch_directory();
    mode_t mask = umask(0);
    assert_ok(weft_keygen("a"));
    umask(ACCESSPERMS);
    assert_ok(weft_keygen("b"));
    umask(mask);
    for (const char *const *name = (const char *[]){ "a", "b", NULL }; *name; name++) {
        assert_int_equal(stat(*name, &file), 0);
        assert_int_equal(file.st_mode & ALLPERMS, S_IRUSR | S_IWUSR);
    }
    listen_with("a");
    assert_error(weft_keygen("a"), WEFT_E_KEY_FILE, "never overwritten");
    assert_ok(probe_with("a", NULL));
    assert_status(probe_with("b", NULL), WEFT_E_DENIED);
    side_finish();
}

static void a_key_that_cannot_be_written_leaves_no_file(void)
{
    struct rlimit limit;
    enter_scratch_directory();
    assert_status(weft_keygen(NULL), WEFT_E_NULL);
    assert_error(weft_keygen("missing/key"), WEFT_E_KEY_FILE, "No such file");
    assert_int_equal(symlink("target", "link"), 0);
    assert_error(weft_keygen("link"), WEFT_E_KEY_FILE, "exists");
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 10, limit.rlim_max });
    int status = weft_keygen("key");
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_error(status, WEFT_E_KEY_FILE, "too large");
    assert_int_equal(count_entries("."), 1);
}

static void a_key_that_passed_through_an_editor_is_the_same_key(void)
{
    static const char *const forms[] = {
        LINE,
        "# note\r\n" LINE "\r\n",
        "# note\r" LINE "\r",
        "\xef\xbb\xbf" LINE "\n",
        "\xef\xbb\xbf# note\n\n\n \t" LINE " \t\n\n",
        LINE " # of the test cluster\n",
        "weft-key-1\n" HALF_1 "\n" HALF_2 "\n",
        "WEFT-KEY-1 000102030405060708090A0B0C0D0E0F" HALF_2 "\n",
    };
    enter_scratch_directory();
    write_text("key", LINE "\n");
    listen_with("key");
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        write_text("edited", forms[i]);
        assert_ok(probe_with("edited", NULL));
    }
    uint8_t utf16[2 * sizeof(LINE)] = { 0xff, 0xfe };
    for (size_t i = 0; LINE[i]; i++)
        utf16[2 + 2 * i] = (uint8_t)LINE[i];
    write_file("edited", utf16, sizeof(utf16));
    assert_ok(probe_with("edited", NULL));
    write_file("edited", utf16 + 2, sizeof(utf16) - 2); /* without the byte-order mark */
    assert_ok(probe_with("edited", NULL));
    side_finish();
}

static void each_changed_or_missing_digit_is_noticed(void)
{
    enter_scratch_directory();
    for (size_t at = strlen("weft-key-1 "); at < strlen(LINE); at++) {
        char text[] = LINE;
        text[at] = text[at] == '7' ? '8' : '7';
        write_text("key", text);
        assert_refused("key", "damaged");
        write_file("key", LINE, at);
        assert_refused("key", "damaged");
    }
}

static void what_is_no_key_is_refused_with_its_cause(void)
{
    static const char *const cases[][2] = {
        { "", "holds no Weft key" },
        { "# " LINE "\n", "holds no Weft key" },
        { "a pass phrase\n", "holds no Weft key" },
        { "weft-key-2 " HALF_1 HALF_2, "later format" },
        { "weft-key-10 " HALF_1 HALF_2, "later format" },
        { "weft-key-", "damaged" },
        { "weft-key-1" HALF_1 HALF_2, "damaged" },
        { LINE "0", "damaged" },
        { LINE "\n" LINE "\n", "damaged" },
    };
    enter_scratch_directory();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_text("key", cases[i][0]);
        assert_refused("key", cases[i][1]);
    }
    assert_int_equal(truncate("key", (off_t)MIB), 0);
    assert_refused("key", "too large");
    assert_refused("absent", "No such file");
    assert_refused("/tmp", "not a file");
    assert_int_equal(mkfifo("pipe", S_IRUSR), 0);
    assert_refused("pipe", "not a file");
}

static void a_key_that_others_can_read_or_change_is_refused(void)
{
    static const mode_t modes[] = { 0604, 0602, 0640, 0620 };
    enter_scratch_directory();
    write_text("key", LINE);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        assert_int_equal(chmod("key", modes[i]), 0);
        assert_refused("key", "chmod 600");
    }
}

static void a_key_of_another_owner_may_be_read_through_its_group(void)
{
    enter_scratch_directory();
    write_text("key", LINE);
    if (chown("key", getuid() + 1, getgid()) < 0)
        skip_because("giving a file away needs root");
    assert_int_equal(chmod("key", 0440), 0);
    listen_with("key");
    side_finish();
}

static void the_option_takes_the_place_of_the_setting(void)
{
    enter_scratch_directory();
    assert_ok(weft_keygen("a"));
    assert_ok(weft_keygen("b"));
    setenv("WEFT_KEY_FILE", "a", 1);
    listen_with("b");
    assert_string_equal(fact_about(WEFT_FACT_SETTING, "WEFT_KEY_FILE").value, "b");
    assert_ok(probe_with("b", NULL));
    assert_status(probe_with(NULL, NULL), WEFT_E_DENIED);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_new_key_is_private_random_and_never_overwritten),
        ISOLATED_TEST(a_key_that_cannot_be_written_leaves_no_file),
        ISOLATED_TEST(a_key_that_passed_through_an_editor_is_the_same_key),
        ISOLATED_TEST(each_changed_or_missing_digit_is_noticed),
        ISOLATED_TEST(what_is_no_key_is_refused_with_its_cause),
        ISOLATED_TEST(a_key_that_others_can_read_or_change_is_refused),
        ISOLATED_TEST(a_key_of_another_owner_may_be_read_through_its_group),
        ISOLATED_TEST(the_option_takes_the_place_of_the_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
