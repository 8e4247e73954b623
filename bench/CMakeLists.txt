# The programs that bench/run calls. They are built for `make bench` and the tests, and never
# installed.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_options(-fno-plt)

add_library(bench_pair STATIC pair.c)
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
bench_program(scenario scenario.c LIBRARIES weft)

bench_program(cci drop-ins/ping_pong.c drop-ins/cci.c LIBRARIES weft_cci)
bench_program(dat drop-ins/ping_pong.c drop-ins/dat.c LIBRARIES weft_dat2)
bench_program(pscom drop-ins/ping_pong.c drop-ins/pscom.c LIBRARIES weft_pscom)
if(TARGET weft_rpma)
  bench_program(rpma drop-ins/ping_pong.c drop-ins/rpma.c LIBRARIES weft_rpma)
endif()
