/* SPDX-License-Identifier: BSD-3-Clause */
/* DAT 2.0: the version and thread safety that dat_ia_open() requests. */
#ifndef WEFT_DAT2_UDAT_CONFIG_H
#define WEFT_DAT2_UDAT_CONFIG_H

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/* Only selects a line of dat.conf; Weft is thread-safe either way. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
