# The programs that bench/run calls. They are built for `make bench` and the tests, and never
# installed.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_options(-fno-plt)

add_library(bench_pair STATIC pair.c turns.c)
target_link_libraries(bench_pair PUBLIC Threads::Threads)
add_library(bench_native STATIC native.c traffic.c)
target_link_libraries(bench_native PUBLIC bench_pair weft)
add_custom_target(bench_programs DEPENDS weft_command)

# bench_program(NAME SOURCE... [LIBRARIES LIBRARY...])
function(bench_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(bench_${name} ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(bench_${name} PRIVATE bench_pair ${arg_LIBRARIES})
  add_dependencies(bench_programs bench_${name})
endfunction()

bench_program(bare bare.c)
bench_program(scenario scenario.c LIBRARIES bench_native)
bench_program(service service.c service_sockets.c service_weft.c LIBRARIES weft)
bench_program(steps steps.c LIBRARIES bench_native)

# The simulated network path, which tests/support uses too.
add_library(bench_path STATIC networks/path.c)
target_include_directories(bench_path INTERFACE networks)
target_link_libraries(bench_path PUBLIC Threads::Threads)
bench_program(on-path networks/on_path.c networks/hosts.c LIBRARIES bench_path)
bench_program(network networks/network.c networks/hosts.c networks/sockets.c networks/native.c
              LIBRARIES bench_path weft)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBSSL QUIET IMPORTED_TARGET openssl>=3)
if(LIBSSL_FOUND)
  target_sources(bench_network PRIVATE networks/openssl.c)
  target_compile_definitions(bench_network PRIVATE HAVE_OPENSSL)
  target_link_libraries(bench_network PRIVATE PkgConfig::LIBSSL)
endif()

pkg_check_modules(UCX QUIET IMPORTED_TARGET ucx>=1.13)
if(UCX_FOUND AND TARGET weft_ofi)
  bench_program(duel duel/duel.c duel/libfabric.c duel/sockets.c duel/ucx.c
                LIBRARIES bench_native PkgConfig::LIBFABRIC PkgConfig::UCX)
endif()

pkg_check_modules(OPEN_MPI QUIET IMPORTED_TARGET GLOBAL ompi-c)
if(OPEN_MPI_FOUND AND TARGET weft_ofi)
  bench_program(mpi mpi.c LIBRARIES PkgConfig::OPEN_MPI)
  add_library(any_scope MODULE any_scope.c)
  # It calls libfabric only through dlsym(), which finds nothing unless the library is loaded too.
  target_link_options(any_scope PRIVATE LINKER:--no-as-needed)
  target_link_libraries(any_scope PRIVATE PkgConfig::LIBFABRIC ${CMAKE_DL_LIBS})
  set_target_properties(any_scope PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(bench_mpi any_scope weft_ofi)
endif()

# bench_drop_in(API LIBRARY): builds the drop-in's end of a ping-pong, which tests/release uses
# too, and the program that compares it with the native API.
function(bench_drop_in api library)
  add_library(bench_${api}_side OBJECT drop-ins/${api}.c)
  target_link_libraries(bench_${api}_side PUBLIC ${library})
  bench_program(${api} drop-ins/ping_pong.c LIBRARIES bench_${api}_side bench_native)
endfunction()

bench_drop_in(cci weft_cci)
bench_drop_in(dat weft_dat2)
bench_drop_in(pscom weft_pscom)
if(TARGET weft_rpma)
  bench_drop_in(rpma weft_rpma)
endif()
