add_library(test_support INTERFACE)
target_link_libraries(test_support INTERFACE PkgConfig::CMOCKA Threads::Threads)
