include_directories(.)
add_compile_options("SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/base/exports.h")

add_library(weft SHARED
  base/address.c base/barrier.c base/copy.c base/error.c base/fd.c base/handle.c base/job.c
  base/key.c base/lock.c base/log.c base/lookup.c base/loop.c base/map.c base/memory.c
  base/module.c base/report.c base/settings.c base/sleep.c base/spin.c base/status.c base/text.c
  base/timer.c base/trim.c base/wait_set.c
  storage/backing.c storage/durable.c storage/file.c storage/pmem.c storage/storage.c
  storage/vma.c
  core/attempt.c core/background.c core/closing.c core/conn.c core/context.c core/listener.c
  core/loan.c core/op.c core/pool.c core/pool_fitting.c core/pool_fixed.c core/pool_placing.c
  core/progress.c core/queue.c core/request.c core/stall.c core/throttle.c core/validate.c
  core/wakeup.c
  stats/inspect.c stats/snapshot.c stats/socket.c
  pipe/shm/bootstrap.c pipe/shm/bulk_copy.c pipe/shm/doorbell.c pipe/shm/idle.c pipe/shm/shm.c
  pipe/shm/v1.c
  pipe/tcp/gather.c pipe/tcp/idle.c pipe/tcp/poll.c pipe/tcp/rx.c pipe/tcp/socket.c pipe/tcp/tcp.c
  pipe/tcp/tx.c
  link/access.c
  link/channel.c link/close.c link/coalesce.c link/completion.c link/control.c link/credit.c
  link/direct.c link/drain.c link/fault.c link/initiator.c link/link.c link/reply.c link/rx.c
  link/service.c link/setup/accept.c link/setup/dial.c link/setup/handshake.c link/setup/race.c
  link/setup/transport.c link/slots.c link/target.c link/tx.c link/unexpected.c link/wire_v1.c
  link/writer.c
  api/call.c api/cancel.c api/conn.c api/connect.c api/context.c api/describe.c api/listen.c
  api/pool.c api/post.c api/queue.c api/rdma_probe.c api/region.c api/shutdown.c api/sized.c
  api/wait.c
  registry.c ../common/text_file.c)
target_include_directories(weft PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ../common)
target_link_libraries(weft PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
  C_VISIBILITY_PRESET default LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libweft.map)
weft_compile_for_speed(weft)
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libweft.map)
weft_install(lib weft)

# The hooks for fork() and the table of handles must outlive a dlclose().
target_link_options(weft PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)

find_path(PMEM2_INCLUDE_DIR libpmem2.h)
if(PMEM2_INCLUDE_DIR)
  target_compile_definitions(weft PRIVATE WEFT_HAVE_PMEM2)
  target_include_directories(weft PRIVATE ${PMEM2_INCLUDE_DIR})
else()
  weft_left_out("durable flushes to persistent memory" libpmem2-dev)
endif()

# The engine's utilities that keep no state. Each module links a hidden copy of the functions that it
# calls, so libweft need not export them. A file that has a writable global must not be listed here.
add_library(weft-utilities STATIC EXCLUDE_FROM_ALL
  base/address.c base/copy.c base/log.c base/lookup.c base/map.c base/memory.c base/report.c
  base/status.c base/text.c base/timer.c)
target_compile_options(weft-utilities PRIVATE -ffunction-sections -fdata-sections)
target_link_options(weft-utilities INTERFACE LINKER:--gc-sections)
target_link_libraries(weft-utilities PUBLIC weft)

# weft_add_module(NAME SOURCE... LIBRARIES LIBRARY...)
# A loadable transport or pipe: lib/weft/weft-NAME.so. See base/module.h and base/exports.h.
function(weft_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  add_library(weft-${name} MODULE ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(weft-${name} PROPERTIES PREFIX "")
  target_link_libraries(weft-${name} PRIVATE weft-utilities ${arg_LIBRARIES})
  if(NOT WEFT_SANITIZE)
    target_link_options(weft-${name} PRIVATE LINKER:--no-undefined)
  endif()
  weft_install(lib/weft weft-${name})
endfunction()

find_library(IBVERBS_LIBRARY ibverbs)
find_library(RDMACM_LIBRARY rdmacm)
if(IBVERBS_LIBRARY AND RDMACM_LIBRARY)
  weft_add_module(verbs
    verbs/adapter.c verbs/async.c verbs/bounce.c verbs/close.c verbs/cm.c verbs/cm_channel.c
    verbs/completion.c verbs/connect.c verbs/cq.c verbs/device.c verbs/established.c verbs/flush.c
    verbs/handover.c verbs/listen.c verbs/memory.c verbs/provider.c verbs/qp.c verbs/receive.c
    verbs/reclaim.c verbs/send.c verbs/shared.c verbs/span_index.c verbs/sq.c verbs/staging.c
    verbs/transport.c
    LIBRARIES ${IBVERBS_LIBRARY} ${RDMACM_LIBRARY} ${CMAKE_DL_LIBS})
else()
  weft_left_out("the verbs transport" librdmacm-dev)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBSSL QUIET IMPORTED_TARGET openssl>=3)
if(LIBSSL_FOUND)
  weft_add_module(tls
    pipe/tls/bio.c pipe/tls/gate.c pipe/tls/kernel.c pipe/tls/offload.c pipe/tls/session.c
    pipe/tls/tls.c
    LIBRARIES PkgConfig::LIBSSL Threads::Threads)
else()
  weft_left_out("keys and encryption" libssl-dev)
endif()

pkg_check_modules(UCX QUIET IMPORTED_TARGET ucx>=1.13)
if(UCX_FOUND)
  weft_add_module(ucx pipe/ucx/bootstrap.c pipe/ucx/start_up.c pipe/ucx/ucx.c pipe/ucx/worker.c
                  LIBRARIES PkgConfig::UCX Threads::Threads ${CMAKE_DL_LIBS})
else()
  weft_left_out("the ucx transport" libucx-dev)
endif()
