# The manual. Its facts come from weft.h, docs/settings.md, the echo client and `weft --help`.

set(into ${PROJECT_BINARY_DIR}/share/man)
string(TIMESTAMP date %Y-%m-%d UTC)
set(awk awk -v version=${PROJECT_VERSION} -v date=${date} -f roff.awk)

set(inputs include/weft.h docs/settings.md examples/echo_client.c man/weft.7.in)
list(TRANSFORM inputs PREPEND ${PROJECT_SOURCE_DIR}/)
set(pages ${into}/man7/weft.7)
add_custom_command(OUTPUT ${pages}
  COMMAND rm -rf ${into}/man3
  COMMAND mkdir -p ${into}/man3 ${into}/man7
  COMMAND ${awk} -v into=${into} -v description=${PROJECT_DESCRIPTION} -f header.awk -f library.awk
          ${inputs}
  DEPENDS roff.awk header.awk library.awk ${inputs}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

# This runs the command, which under a sanitizer takes the care that scripts/run-tests gives it.
if(CMAKE_CROSSCOMPILING)
  weft_left_out("the page weft(1)" "a native build")
elseif(NOT WEFT_SANITIZE)
  list(APPEND pages ${into}/man1/weft.1)
  add_custom_command(OUTPUT ${into}/man1/weft.1
    COMMAND mkdir -p ${into}/man1
    COMMAND ${awk} -v weft=$<TARGET_FILE:weft_command> -v page=${into}/man1/weft.1 -f command.awk
    DEPENDS roff.awk command.awk weft_command
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)
endif()

add_custom_target(weft_manual ALL DEPENDS ${pages})
install(DIRECTORY ${into} DESTINATION share)
