weft_add_test_command(bench ${CMAKE_CURRENT_SOURCE_DIR}/bench.sh)
