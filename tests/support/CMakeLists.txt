add_library(test_support STATIC capture.c chance.c network.c pattern.c peer.c relay.c sandbox.c
                                system.c tcp.c transport.c wait.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA Threads::Threads PRIVATE bench_path)
target_compile_definitions(test_support PRIVATE SCRATCH_DIR="${CMAKE_CURRENT_BINARY_DIR}")

# Apart, since the tests of drop-ins do not link to libweft, and have assertions of the same names.
add_library(test_expect STATIC expect.c)
target_link_libraries(test_expect PUBLIC weft test_support)

weft_add_test(harness harness_test.c)
