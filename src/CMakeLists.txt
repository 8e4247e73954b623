include_directories(.)
add_compile_options("SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/base/exports.h")

add_library(weft SHARED
  base/address.c base/barrier.c base/copy.c base/error.c base/fd.c base/handle.c base/job.c base/key.c base/lock.c
  base/lookup.c base/loop.c base/map.c base/memory.c base/module.c base/settings.c
  base/sleep.c base/text.c base/timer.c base/wait_set.c
  core/attempt.c core/background.c core/census.c core/closing.c core/conn.c core/context.c
  core/backing.c core/describe.c core/durable.c core/file.c core/inspect.c core/peephole.c
  core/listener.c core/loan.c core/op.c core/pmem.c
  core/pool.c core/pool_fitting.c core/pool_fixed.c core/pool_placing.c
  core/post.c core/progress.c core/queue.c
  core/region.c core/shutdown.c core/sized.c core/stall.c core/storage.c core/trim.c core/vma.c core/wait.c
  core/cancel.c core/scout.c core/spin.c core/throttle.c core/wakeup.c
  link/answer.c link/channel.c link/dial.c link/direct.c link/handshake.c link/inbound.c
  link/input.c link/link.c link/outbound.c link/output.c link/reach.c link/reply.c link/transport.c
  link/coalesce.c link/credit.c link/wire_v1.c
  pipe/bulk_copy.c pipe/gather.c pipe/shm.c pipe/shm_doorbell.c pipe/shm_idle.c
  pipe/shm_meet.c pipe/shm_v1.c pipe/socket.c pipe/tcp.c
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

# weft_add_module(NAME SOURCE... LIBRARIES LIBRARY...)
# A loadable transport or pipe: lib/weft/weft-NAME.so. See base/module.h and base/exports.h.
function(weft_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  add_library(weft-${name} MODULE ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(weft-${name} PROPERTIES PREFIX "")
  target_link_libraries(weft-${name} PRIVATE weft ${arg_LIBRARIES})
  if(NOT WEFT_SANITIZE)
    target_link_options(weft-${name} PRIVATE LINKER:--no-undefined)
  endif()
  weft_install(lib/weft weft-${name})
endfunction()

find_library(IBVERBS_LIBRARY ibverbs)
find_library(RDMACM_LIBRARY rdmacm)
if(IBVERBS_LIBRARY AND RDMACM_LIBRARY)
  weft_add_module(verbs
    verbs/adapter.c verbs/async.c verbs/bounce.c verbs/cm.c verbs/connect.c verbs/cq.c
    verbs/credentials.c verbs/device.c verbs/handover.c verbs/listen.c verbs/memory.c
    verbs/provider.c verbs/qp.c verbs/receive.c verbs/send.c verbs/shared.c verbs/span_index.c
    verbs/staging.c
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
  weft_add_module(ucx pipe/ucx/meet.c pipe/ucx/start_up.c pipe/ucx/ucx.c pipe/ucx/worker.c
                  LIBRARIES PkgConfig::UCX Threads::Threads ${CMAKE_DL_LIBS})
else()
  weft_left_out("the ucx transport" libucx-dev)
endif()
