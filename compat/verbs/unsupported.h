/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Defines exports that only fail. None reads its arguments, so any release's prototypes will do. A
 * file that uses these must include no header of rdma-core.
 */
#ifndef VERBS_UNSUPPORTED_H
#define VERBS_UNSUPPORTED_H

#include "log.h"

#define DEFINE(type, name, result)                                                                 \
    EXPORT type name(void);                                                                        \
    type name(void)                                                                                \
    {                                                                                              \
        return result;                                                                             \
    }

#define FAILS(name) DEFINE(int, name, UNSUPPORTED(#name "()"))
#define FAILS_WITH_NULL(name) DEFINE(void *, name, UNSUPPORTED_NULL(#name "()"))
#define FAILS_WITH_MINUS_1(name) DEFINE(long, name, (UNSUPPORTED(#name "()"), -1))

#endif
