/* SPDX-License-Identifier: BSD-3-Clause */
/* Saves the files that members send, in the working directory. Each sends one at a time. */
#ifndef CHAT_DOWNLOADS_H
#define CHAT_DOWNLOADS_H

#include <stddef.h>

/* The file is hidden until it is whole, and never replaces another. */
void download_begin(const char *sender, const char *name, size_t length);

/* These do nothing unless a file of that sender has begun. */
void download_append(const char *sender, const char *data, size_t length);
void download_finish(const char *sender);
void download_cancel(const char *sender, const char *why);

void download_cancel_all(void);

#endif
