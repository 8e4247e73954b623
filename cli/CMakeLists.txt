add_executable(weft_command
  cli.c info.c keygen.c local.c main.c ping.c run.c stat.c
  bench/bench.c bench/client.c bench/cpu.c bench/options.c bench/plain.c bench/report.c
  bench/server.c bench/session.c bench/tests.c)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft)
# The timed loops call the library through its address table, with no jump in between.
target_compile_options(weft_command PRIVATE -fno-plt)
weft_install(bin weft_command)
