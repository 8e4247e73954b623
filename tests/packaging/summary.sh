#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# scripts/run-tests counts every case, and fails when it should.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

# program NAME SHELL-COMMAND: registers a test with CTest.
program() {
    echo "add_test($1 sh -c [[$2]])
        set_tests_properties($1 PROPERTIES SKIP_RETURN_CODE 77)" >>CTestTestfile.cmake
}

# summary STATUS TOTALS
summary() {
    touch CMakeCache.txt CTestTestfile.cmake
    expect "$1" "$source_dir/scripts/run-tests" .
    [[ $(tail -n 1 out) == "$2" ]] || fail "the totals are not '$2':" "$(<out)"
}

test_cases_are_counted_and_skips_have_reasons() {
    program tap 'echo ok - first; seq 100000; echo ok - second; echo "ok - third # SKIP no disk"'
    program silent true
    program absent 'echo skipped: no adapter; exit 77'
    summary 0 '3 passed, 0 failed, 2 skipped'
    has out '^skipped: tap: third .*no disk$'
    has out '^skipped: absent: no adapter$'
}

test_the_cases_of_cmocka_are_counted() {
    cat >cases.c <<'END'
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <cmocka.h>
static void passes(void **state) { assert_true(1); }
static void skips(void **state) { puts("skipped: no adapter"); skip(); }
static void fails(void **state) { assert_string_equal("left", "right"); }
int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(passes), cmocka_unit_test(skips),
                                        cmocka_unit_test(fails) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
END
    expect 0 cc cases.c -o cases -lcmocka
    program cmocka ./cases
    summary 1 '1 passed, 1 failed, 1 skipped'
    has out '^skipped: cmocka: skips \(no adapter\)$'
    has out '^failed: cmocka: fails$'
    has out '"left" != "right"'
}

test_a_failed_case_fails_even_if_its_program_succeeds() {
    program tap 'echo not ok - first; echo the cause'
    summary 1 '0 passed, 1 failed, 0 skipped'
    has out '^the cause$'
}

test_a_program_that_dies_between_cases_fails() {
    program tap 'echo ok - first; echo the cause; kill -KILL $$'
    summary 1 '1 passed, 1 failed, 0 skipped'
    has out '^the cause$'
}

test_no_test_is_a_failure() {
    summary 1 '0 passed, 0 failed, 0 skipped'
}

run_cases
