/* SPDX-License-Identifier: BSD-3-Clause */
/* What each atomic operation computes, for each datatype. The caller's lock makes it atomic. */
#include "provider.h"

/*
 * The cases of a switch on the operation. Each returns the new value of the target `t`, given the
 * operand `b` and the compare value `c`. Sums and products are computed in `wide`, which for
 * integers is unsigned, so that they wrap.
 */
#define COMPLEX_CASES(type, wide)                                                                  \
    case FI_SUM:                                                                                   \
        return (type)((wide)t + (wide)b);                                                          \
    case FI_PROD:                                                                                  \
        return (type)((wide)t * (wide)b);                                                          \
    case FI_LOR:                                                                                   \
        return (type)(t != 0 || b != 0);                                                           \
    case FI_LAND:                                                                                  \
        return (type)(t != 0 && b != 0);                                                           \
    case FI_LXOR:                                                                                  \
        return (type)((t != 0) != (b != 0));                                                       \
    case FI_CSWAP:                                                                                 \
        return c == t ? b : t;                                                                     \
    case FI_CSWAP_NE:                                                                              \
        return c != t ? b : t;

#define REAL_CASES(type, wide)                                                                     \
    COMPLEX_CASES(type, wide)                                                                      \
    case FI_MIN:                                                                                   \
        return b < t ? b : t;                                                                      \
    case FI_MAX:                                                                                   \
        return b > t ? b : t;                                                                      \
    case FI_CSWAP_LE:                                                                              \
        return c <= t ? b : t;                                                                     \
    case FI_CSWAP_LT:                                                                              \
        return c < t ? b : t;                                                                      \
    case FI_CSWAP_GE:                                                                              \
        return c >= t ? b : t;                                                                     \
    case FI_CSWAP_GT:                                                                              \
        return c > t ? b : t;

#define INTEGER_CASES(type, wide)                                                                  \
    REAL_CASES(type, wide)                                                                         \
    case FI_BOR:                                                                                   \
        return (type)(t | b);                                                                      \
    case FI_BAND:                                                                                  \
        return (type)(t & b);                                                                      \
    case FI_BXOR:                                                                                  \
        return (type)(t ^ b);                                                                      \
    case FI_MSWAP:                                                                                 \
        return (type)((b & c) | (t & ~c));

/* The operations that each family defines, as masks of bits. */
enum {
    COMPLEX_OPS = 1 << FI_SUM | 1 << FI_PROD | 1 << FI_LOR | 1 << FI_LAND | 1 << FI_LXOR |
                  1 << FI_CSWAP | 1 << FI_CSWAP_NE | 1 << FI_ATOMIC_READ | 1 << FI_ATOMIC_WRITE,
    REAL_OPS = COMPLEX_OPS | 1 << FI_MIN | 1 << FI_MAX | 1 << FI_CSWAP_LE | 1 << FI_CSWAP_LT |
               1 << FI_CSWAP_GE | 1 << FI_CSWAP_GT,
    INTEGER_OPS = REAL_OPS | 1 << FI_BOR | 1 << FI_BAND | 1 << FI_BXOR | 1 << FI_MSWAP,
};

#define DATATYPES(X)                                                                               \
    X(FI_INT8, int8_t, uint64_t, INTEGER)                                                          \
    X(FI_UINT8, uint8_t, uint64_t, INTEGER)                                                        \
    X(FI_INT16, int16_t, uint64_t, INTEGER)                                                        \
    X(FI_UINT16, uint16_t, uint64_t, INTEGER)                                                      \
    X(FI_INT32, int32_t, uint64_t, INTEGER)                                                        \
    X(FI_UINT32, uint32_t, uint64_t, INTEGER)                                                      \
    X(FI_INT64, int64_t, uint64_t, INTEGER)                                                        \
    X(FI_UINT64, uint64_t, uint64_t, INTEGER)                                                      \
    X(FI_FLOAT, float, float, REAL)                                                                \
    X(FI_DOUBLE, double, double, REAL)                                                             \
    X(FI_LONG_DOUBLE, long double, long double, REAL)                                              \
    X(FI_FLOAT_COMPLEX, float _Complex, float _Complex, COMPLEX)                                   \
    X(FI_DOUBLE_COMPLEX, double _Complex, double _Complex, COMPLEX)                                \
    X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, long double _Complex, COMPLEX)

#define DEFINE_FUNCTIONS(name, type, wide, family)                                                 \
    static type compute_##name(unsigned op, type t, type b, type c)                                \
    {                                                                                              \
        switch (op) {                                                                              \
            family##_CASES(type, wide)                                                             \
        }                                                                                          \
        return b; /* FI_ATOMIC_WRITE */                                                            \
    }                                                                                              \
                                                                                                   \
    static void apply_##name(unsigned op, char *target, const char *operand, const char *compare)  \
    {                                                                                              \
        type t, b, c;                                                                              \
        memcpy(&t, target, sizeof t);                                                              \
        memcpy(&b, operand, sizeof b);                                                             \
        memcpy(&c, compare, sizeof c);                                                             \
        t = compute_##name(op, t, b, c);                                                           \
        memcpy(target, &t, sizeof t);                                                              \
    }
DATATYPES(DEFINE_FUNCTIONS)

static const struct {
    size_t size;
    unsigned ops;
    void (*apply)(unsigned op, char *target, const char *operand, const char *compare);
} datatypes[] = {
#define DESCRIBE(name, type, wide, family) [name] = { sizeof(type), family##_OPS, apply_##name },
    DATATYPES(DESCRIBE)
};

size_t arithmetic_size(unsigned datatype, unsigned op)
{
    bool is_defined = datatype < sizeof datatypes / sizeof *datatypes && op <= FI_MSWAP &&
                      datatypes[datatype].ops >> op & 1;

    return is_defined ? datatypes[datatype].size : 0;
}

void arithmetic_apply(unsigned datatype, unsigned op, char *target, const char *operands,
                      const char *compares, size_t count)
{
    size_t size = datatypes[datatype].size;

    for (size_t at = 0; op != FI_ATOMIC_READ && at < count * size; at += size)
        datatypes[datatype].apply(op, target + at, operands + at, compares + at);
}
