# The transports that the suites run over.
set(WEFT_TEST_TRANSPORTS shm tcp)

add_subdirectory(support)
add_subdirectory(cli)
add_subdirectory(conformance)
add_subdirectory(rpma)
add_subdirectory(dat)
add_subdirectory(cci)
add_subdirectory(chat)
add_subdirectory(pscom)
