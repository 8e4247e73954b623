add_library(test_support STATIC chance.c network.c pattern.c peer.c sandbox.c system.c wait.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA Threads::Threads PRIVATE bench_path)
target_compile_definitions(test_support PRIVATE SCRATCH_DIR="${CMAKE_CURRENT_BINARY_DIR}")

weft_add_test(harness harness_test.c)
