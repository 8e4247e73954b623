# Each target holds the engine itself, so that it can reach inside. `make fuzz` builds them.
set(engine_dir ${PROJECT_SOURCE_DIR}/src)
set(fuzzers frames handshake ring)
set(shared arena.c cable.c forge.c input.c ledger.c program.c world.c)
include_directories(${engine_dir} ${PROJECT_SOURCE_DIR}/common)
add_compile_options("SHELL:-include ${engine_dir}/base/exports.h")

if(NOT WEFT_SANITIZE MATCHES fuzzer)
  # Never built: it tells clang-tidy how to compile these files.
  list(TRANSFORM fuzzers APPEND .c)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${shared} ${fuzzers})
  return()
endif()

get_target_property(engine weft SOURCES)
list(TRANSFORM engine PREPEND ${engine_dir}/)
set_source_files_properties(${engine} PROPERTIES
                            COMPILE_OPTIONS "-fprofile-instr-generate;-fcoverage-mapping")
# Inputs hold choices and not the values that the engine compares, so tracing those would not help.
add_compile_options(-O1 -fno-sanitize-coverage=trace-cmp)
add_library(fuzz_shared OBJECT ${engine} ${shared})

file(STRINGS world.c wraps REGEX "^REPLACES")
list(TRANSFORM wraps REPLACE "^REPLACES.([a-z_]+).*" "LINKER:--wrap=\\1")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS world.c)

add_custom_target(fuzzers)
foreach(name ${fuzzers})
  add_executable(fuzz-${name} ${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE fuzz_shared Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer -fprofile-instr-generate ${wraps})
  add_dependencies(fuzzers fuzz-${name})
endforeach()
