/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a small text file, whatever editor saved it. */
#ifndef CCI_TEXT_FILE_H
#define CCI_TEXT_FILE_H

#include <stddef.h>

/*
 * Returns the text from malloc(), or null with errno set. UTF-16 becomes UTF-8, every kind of line
 * end '\n' and a no-break space a plain one; byte-order marks and zero-width spaces go. A NUL
 * follows the `*length` bytes, and a file that is no text has more among them.
 */
char *text_file_read(const char *path, size_t *length);

#endif
