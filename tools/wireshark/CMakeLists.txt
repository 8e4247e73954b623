# The dissector, with the names of the statuses taken from weft.h.
set(header ${PROJECT_SOURCE_DIR}/include/weft.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
set(status "X\\((WEFT_[A-Z_]+), +(-?[0-9]+)")
string(REGEX MATCHALL ${status} STATUSES "${text}")
list(TRANSFORM STATUSES REPLACE ${status} "    [\\2] = \"\\1\",\n")
list(JOIN STATUSES "" STATUSES)

set(dir share/weft/wireshark)
configure_file(weft.lua.in ${PROJECT_BINARY_DIR}/${dir}/weft.lua @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/${dir}/weft.lua DESTINATION ${dir})
