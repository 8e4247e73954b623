/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The module seam: what libweft exports to its loadable modules besides the API. libweft exports
 * only names that begin with "weft_", so these macros rename the symbols. The build includes this
 * file ahead of every source of the engine and of its modules. The symbols are no part of the ABI:
 * a module is loaded only by the release that it was built with.
 *
 * A function belongs here only if it works on the engine's state. A utility without state, such as
 * text_format() or map_put(), is linked into each module from the library weft-utilities.
 */
#pragma once

/* A transport reports on a connection and its operations: core/conn.h, core/attempt.h. */
#define attempt_failed weft_private_attempt_failed
#define conn_begin_closing weft_private_conn_begin_closing
#define conn_complete_receive weft_private_conn_complete_receive
#define conn_complete_send weft_private_conn_complete_send
#define conn_end weft_private_conn_end
#define conn_establish weft_private_conn_establish
#define conn_refuse weft_private_conn_refuse

/* A transport reports connection requests, and defers an accept: core/listener.h. */
#define listener_open_placeholder weft_private_listener_open_placeholder
#define listener_prune_placeholders weft_private_listener_prune_placeholders
#define request_accept_deferred weft_private_request_accept_deferred
#define request_arrive weft_private_request_arrive
#define request_withdraw weft_private_request_withdraw

/* A transport serves a receive pool from a shared receive queue: core/pool.h. */
#define conn_check_transport weft_private_conn_check_transport
#define pool_put_back weft_private_pool_put_back

/* The context's event loop, and its jobs for work that blocks: base/loop.h, base/job.h. */
#define job_cancel weft_private_job_cancel
#define job_start weft_private_job_start
#define loop_add_source weft_private_loop_add_source
#define loop_move_to_hot weft_private_loop_move_to_hot
#define loop_remove_source weft_private_loop_remove_source
#define loop_share_watch weft_private_loop_share_watch
#define loop_start_timer weft_private_loop_start_timer
#define loop_watch weft_private_loop_watch

/* Each thread's last error: base/error.h. */
#define error_record weft_private_error_record
#define error_record_status weft_private_error_record_status

/* The process's record of Weft's descriptors, which a child of fork() closes: base/fd.h. */
#define fd_begin_open weft_private_fd_begin_open
#define fd_close weft_private_fd_close
#define fd_end_open weft_private_fd_end_open
#define fd_release_stdio weft_private_fd_release_stdio
#define fd_reserve_stdio weft_private_fd_reserve_stdio
#define fd_track weft_private_fd_track
#define fd_untrack weft_private_fd_untrack

/* The process's table of handles, which the inline functions of base/handle.h read. */
#define handle_chunks weft_private_handle_chunks
