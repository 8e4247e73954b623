if(NOT TARGET weft_ofi)
  weft_add_test_command(ofi sh -c "echo 'ok - libfabric # SKIP the provider needs libfabric-dev'")
  return()
endif()

add_library(ofi_fixture STATIC fixture.c)
target_compile_definitions(ofi_fixture PRIVATE PROVIDER_DIR="$<TARGET_FILE_DIR:weft_ofi>")
target_link_libraries(ofi_fixture PUBLIC PkgConfig::LIBFABRIC test_support Threads::Threads)
add_dependencies(ofi_fixture weft_ofi)

weft_add_test(ofi_info info_test.c LIBRARIES ofi_fixture)
foreach(topic messages rma peers wire)
  weft_add_test(ofi_${topic} ${topic}_test.c LIBRARIES ofi_fixture weft
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()
target_include_directories(ofi_wire PRIVATE ${PROJECT_SOURCE_DIR}/compat/libfabric)

# For mpi.sh, which `make test-mpi` runs.
if(TARGET PkgConfig::OPEN_MPI)
  add_executable(mpi_job EXCLUDE_FROM_ALL mpi_job.c)
  target_link_libraries(mpi_job PRIVATE PkgConfig::OPEN_MPI)
  set_target_properties(mpi_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
