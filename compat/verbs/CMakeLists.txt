find_package(PkgConfig REQUIRED)
pkg_check_modules(RDMA_HEADERS QUIET libibverbs>=1.14.44 librdmacm)
if(NOT RDMA_HEADERS_FOUND)
  weft_left_out("the verbs drop-ins" "libibverbs-dev and librdmacm-dev, of rdma-core 44 or later")
  return()
endif()

add_library(weft_verbs_common STATIC engine.c log.c mailbox.c)
target_include_directories(weft_verbs_common PUBLIC . ${RDMA_HEADERS_INCLUDE_DIRS})
target_link_libraries(weft_verbs_common PUBLIC weft_compat weft Threads::Threads)

function(weft_add_verbs_library target name exports)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LINK_DEPENDS ${exports})
  weft_compile_for_speed(${target})
  # Weft's background thread runs the library's handler until the process exits.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  target_link_libraries(${target} PRIVATE weft_verbs_common)
  # Apart from the other drop-ins, since these two hide the host's real adapters.
  weft_install(lib/weft/verbs ${target})
endfunction()

add_subdirectory(ibverbs)
add_subdirectory(rdmacm)
