/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns measurements into figures, and prints them as a table or as JSON. */
#include "bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static const char *const units[] = {
    [HALF_ROUND_TRIP] = "us", [LATENCY] = "us",     [MILLIONS_PER_SECOND] = "M/s",
    [BANDWIDTH] = "GB/s",     [PER_SECOND] = "1/s",
};

static int progress_width;

/* The figure, in the test's unit, for operations that take `ns` each. */
static double in_test_unit(const struct trial *trial, double ns)
{
    switch (trial->test->measure) {
    case HALF_ROUND_TRIP:
        return ns / 2e3;
    case LATENCY:
        return ns / 1e3;
    case MILLIONS_PER_SECOND:
        return 1e3 / ns;
    case BANDWIDTH:
        return (double)trial->size / ns;
    default:
        return 1e9 / ns;
    }
}

static double mean_figure(const struct trial *trial, const struct result *result)
{
    return in_test_unit(trial, result->ns / (double)result->operations);
}

void report_clear_progress(void)
{
    if (progress_width > 0)
        fprintf(stderr, "\r%*s\r", progress_width, "");
    progress_width = 0;
}

void report_progress(size_t step, size_t steps, const struct trial *trial)
{
    report_clear_progress();
    if (isatty(STDERR_FILENO))
        progress_width = fprintf(stderr, "[%zu/%zu] %s ... ", step, steps, trial->test->name);
}

void report_heading(void)
{
    report_clear_progress();
    printf("%-9s  %-12s  %9s  %10s %-4s  %10s     %10s\n", "transport", "test", "size", "mean", "",
           "median", "99th pct");
}

static void print_size(size_t size)
{
    static const char *const names[] = { "B", "KiB", "MiB", "GiB" };
    size_t unit = 0;
    for (; size > 0 && size % 1024 == 0 && unit + 1 < ARRAY_LENGTH(names); unit++)
        size /= 1024;
    char text[32];
    snprintf(text, sizeof text, "%zu %s", size, names[unit]);
    printf("%9s", text);
}

/* Three significant digits, and no exponent. */
static void print_figure(double value)
{
    int decimals = 0;
    double scaled = value;
    for (; scaled < 99.95 && decimals < 8; decimals++)
        scaled *= 10;
    printf("  %10.*f", decimals, value);
}

static void print_result_columns(const struct trial *trial, const struct result *result)
{
    const char *unit = units[trial->test->measure];
    printf("%-9s  %-12s  ", result->transport, trial->test->name);
    print_size(trial->size);
    print_figure(mean_figure(trial, result));
    if (is_latency(trial->test)) {
        printf(" %-4s", unit);
        print_figure(in_test_unit(trial, result->median_ns));
        printf(" %s", unit);
        print_figure(in_test_unit(trial, result->p99_ns));
    }
    printf(" %s", unit);
}

static double ratio_to_socket(const struct trial *trial, const struct result *result,
                              const struct result *plain)
{
    return mean_figure(trial, result) / mean_figure(trial, plain);
}

void report_row(const struct trial *trial, const struct result *result, const struct result *plain)
{
    report_clear_progress();
    print_result_columns(trial, result);
    if (plain) {
        printf("\n");
        print_result_columns(trial, plain);
        printf("  (Weft: %.2f x)", ratio_to_socket(trial, result, plain));
    }
    printf("\n");
    fflush(stdout);
}

void report_json(const struct trial *trial, const struct result *result, const struct result *plain)
{
    report_clear_progress();
    printf("{\"transport\": \"%s\", \"test\": \"%s\", \"size\": %zu, \"value\": %.6g, "
           "\"unit\": \"%s\"",
           result->transport, trial->test->name, trial->size, mean_figure(trial, result),
           units[trial->test->measure]);
    if (is_latency(trial->test))
        printf(", \"median\": %.6g, \"p99\": %.6g, \"p999\": %.6g",
               in_test_unit(trial, result->median_ns), in_test_unit(trial, result->p99_ns),
               in_test_unit(trial, result->p999_ns));
    else
        printf(", \"window\": %" PRIu32, result->window);
    if (plain)
        printf(", \"socket\": %.6g, \"ratio\": %.6g", mean_figure(trial, plain),
               ratio_to_socket(trial, result, plain));
    printf(", \"operations\": %" PRIu64 ", \"touched\": %s, \"verified\": %s}\n",
           result->operations, trial->touch ? "true" : "false", trial->verify ? "true" : "false");
    fflush(stdout);
}
