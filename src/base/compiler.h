/* SPDX-License-Identifier: BSD-3-Clause */
/* What C11 lacks: branch hints, CPU hints, and CONTAINER_OF. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define FLATTEN __attribute__((flatten)) /* inlines every call but those to NOINLINE functions */
#define PACKED __attribute__((packed, may_alias))
#define COLD __attribute__((cold, noinline))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer) - (ptrdiff_t)offsetof(type, member)))

#define LOAD_RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define LOAD_ACQUIRE(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define STORE_RELAXED(variable, value)                                                             \
    atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define STORE_RELEASE(variable, value)                                                             \
    atomic_store_explicit(&(variable), value, memory_order_release)

enum { KIB = 1 << 10, MIB = 1 << 20, CACHE_LINE = 64 };

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

/* Keeps the compiler from moving or repeating memory accesses across this point. */
static inline void compiler_barrier(void)
{
    __asm__ volatile("" ::: "memory");
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#else
#error "Weft supports x86-64 and aarch64"
#endif
}

/* Prefetches a cache line in exclusive state. CPUs without the instruction ignore it. */
static inline void prefetch_for_writing(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* An id that is unique among live threads, and never 0. It takes one instruction. */
static inline uintptr_t thread_self(void)
{
    uintptr_t self = 0;
#if defined(__x86_64__)
    __asm__("mov %%fs:0, %0" : "=r"(self));
#else
    __asm__("mrs %0, tpidr_el0" : "=r"(self));
#endif
    return self;
}
