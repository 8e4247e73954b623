# The transports that the suites run over.
set(WEFT_TEST_TRANSPORTS shm tcp)

add_subdirectory(support)
if(TARGET weft)
  add_subdirectory(conformance)
endif()
add_subdirectory(rpma)
