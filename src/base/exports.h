/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The engine's functions that its loadable modules call. libweft exports the names that begin with
 * "weft_", so these get such a name; the build includes this file first everywhere. They are no
 * part of the API: a module is loaded only by the release that it was built with.
 */
#pragma once

#define address_resolve_numeric weft_private_address_resolve_numeric
#define endpoint_format weft_private_endpoint_format
#define endpoint_port weft_private_endpoint_port
#define error_record weft_private_error_record
#define error_record_status weft_private_error_record_status
#define fail_errno weft_private_fail_errno
#define fd_begin_open weft_private_fd_begin_open
#define fd_close weft_private_fd_close
#define fd_end_open weft_private_fd_end_open
#define log_line weft_private_log_line
#define loop_add_source weft_private_loop_add_source
#define loop_close_watch weft_private_loop_close_watch
#define loop_move_to_hot weft_private_loop_move_to_hot
#define loop_remove_source weft_private_loop_remove_source
#define loop_start_timer weft_private_loop_start_timer
#define loop_watch weft_private_loop_watch
#define random_bytes weft_private_random_bytes
#define text_copy weft_private_text_copy
#define text_format weft_private_text_format
#define timer_stop weft_private_timer_stop
