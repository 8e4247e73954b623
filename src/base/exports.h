/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The engine's functions that its loadable modules call. libweft exports the names that begin with
 * "weft_", so these get such a name; the build includes this file first everywhere. They are no
 * part of the API: a module is loaded only by the release that it was built with.
 */
#pragma once

#define address_resolve_numeric weft_private_address_resolve_numeric
#define attempt_failed weft_private_attempt_failed
#define conn_begin_closing weft_private_conn_begin_closing
#define conn_end weft_private_conn_end
#define conn_establish weft_private_conn_establish
#define conn_refuse weft_private_conn_refuse
#define conn_push_receive_slow weft_private_conn_push_receive_slow
#define cursor_scatter weft_private_cursor_scatter
#define endpoint_format weft_private_endpoint_format
#define error_record weft_private_error_record
#define error_record_status weft_private_error_record_status
#define fail_errno weft_private_fail_errno
#define fd_begin_open weft_private_fd_begin_open
#define fd_close weft_private_fd_close
#define fd_end_open weft_private_fd_end_open
#define fd_untrack weft_private_fd_untrack
#define fd_reserve_stdio weft_private_fd_reserve_stdio
#define fd_track weft_private_fd_track
#define fd_release_stdio weft_private_fd_release_stdio
#define handle_chunks weft_private_handle_chunks
#define job_start weft_private_job_start
#define listener_open_placeholder weft_private_listener_open_placeholder
#define listener_prune_placeholders weft_private_listener_prune_placeholders
#define log_line weft_private_log_line
#define lookup_abandon weft_private_lookup_abandon
#define lookup_start weft_private_lookup_start
#define loop_add_source weft_private_loop_add_source
#define loop_move_to_hot weft_private_loop_move_to_hot
#define loop_remove_source weft_private_loop_remove_source
#define loop_share_watch weft_private_loop_share_watch
#define loop_start_timer weft_private_loop_start_timer
#define loop_watch weft_private_loop_watch
#define map_free weft_private_map_free
#define map_put weft_private_map_put
#define map_remove weft_private_map_remove
#define map_take_any weft_private_map_take_any
#define op_free_slow weft_private_op_free_slow
#define pool_check_transport weft_private_pool_check_transport
#define pool_put_back weft_private_pool_put_back
#define queue_push_and_notify weft_private_queue_push_and_notify
#define random_bytes weft_private_random_bytes
#define report_limit weft_private_report_limit
#define request_accept_deferred weft_private_request_accept_deferred
#define request_arrive weft_private_request_arrive
#define request_withdraw weft_private_request_withdraw
#define status_is_error weft_private_status_is_error
#define text_append weft_private_text_append
#define text_copy weft_private_text_copy
#define text_format weft_private_text_format
#define throttle_release weft_private_throttle_release
#define timer_stop weft_private_timer_stop
