find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBFABRIC QUIET IMPORTED_TARGET GLOBAL libfabric>=1.17)
if(NOT LIBFABRIC_FOUND)
  weft_left_out("the libfabric provider" libfabric-dev)
  return()
endif()

add_library(weft_ofi MODULE
  arithmetic.c atomic.c av.c counter.c cq.c domain.c endpoint.c eq.c fabric.c inbound.c info.c lane.c
  match.c mr.c op.c passive.c peer.c receive.c rma.c send.c setup.c status.c waitable.c)
set_target_properties(weft_ofi PROPERTIES OUTPUT_NAME weft-fi C_VISIBILITY_PRESET hidden)
weft_compile_for_speed(weft_ofi)
# libfabric unloads its providers at exit, when Weft's background thread may still be running.
target_link_options(weft_ofi PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
target_link_libraries(weft_ofi PRIVATE weft_compat weft PkgConfig::LIBFABRIC)

# Not libfabric's own folder: Open MPI 5 would pick the provider there without being asked.
weft_install(lib/weft/libfabric weft_ofi)
