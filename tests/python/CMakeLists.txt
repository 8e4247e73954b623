# Python itself is not built with a sanitizer, so it could not load a library that is.
if(NOT TARGET weft_python OR WEFT_SANITIZE)
  return()
endif()

get_directory_property(python DIRECTORY ${PROJECT_SOURCE_DIR}/python DEFINITION Python_EXECUTABLE)
foreach(transport ${WEFT_TEST_TRANSPORTS})
  # `make check-python` runs the tests of Dask, which needs a recent release.
  weft_add_test_command(python.${transport} ${python} -B -m pytest -q -p no:cacheprovider --tap
                        --ignore ${CMAKE_CURRENT_SOURCE_DIR}/test_dask.py ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST python.${transport} APPEND PROPERTY ENVIRONMENT
               WEFT_TRANSPORT=${transport} PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()
