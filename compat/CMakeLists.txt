add_subdirectory(common)
add_subdirectory(rpma)
add_subdirectory(dat)
add_subdirectory(cci)
