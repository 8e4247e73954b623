# The manual. Each section has a generator of its own, and is left out if that is missing.

set(mandir ${PROJECT_BINARY_DIR}/share/man)
file(MAKE_DIRECTORY ${mandir})
install(DIRECTORY ${mandir} DESTINATION share)
add_custom_target(weft_manual ALL)

# manual_section(SECTION GENERATOR PAGE [ARGUMENTS ARGUMENT...] DEPENDS DEPENDENCY...)
# GENERATOR names both the program and its Debian package. PAGE is the section's main page.
function(manual_section section generator page)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "ARGUMENTS;DEPENDS")
  find_program(WEFT_PROGRAM_${generator} ${generator})
  if(NOT WEFT_PROGRAM_${generator})
    weft_left_out("the man pages of section ${section}" ${generator})
    return()
  endif()
  set(output ${mandir}/man${section}/${page}.${section})
  add_custom_command(OUTPUT ${output}
    COMMAND man/make-pages ${section} ${mandir} ${PROJECT_VERSION} ${arg_ARGUMENTS}
    DEPENDS make-pages ${arg_DEPENDS}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  add_custom_target(weft_manual_${section} DEPENDS ${output})
  add_dependencies(weft_manual weft_manual_${section})
endfunction()

# help2man runs the command, which under a sanitizer needs the settings of scripts/run-tests.
if(CMAKE_CROSSCOMPILING)
  weft_left_out("the man pages of section 1" "a native build")
elseif(NOT WEFT_SANITIZE)
  manual_section(1 help2man weft ARGUMENTS $<TARGET_FILE:weft_command> DEPENDS weft_command)
endif()
manual_section(3 doxygen weft.h DEPENDS Doxyfile doxygen.sed ../include/weft.h)
manual_section(7 lowdown weft DEPENDS weft.7.md ../docs/settings.md ../examples/echo_client.c)
