# Where files go. The build tree has the layout of an install, and both find their libraries
# relative to themselves, so either can be moved. Libraries are always under lib/.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# A run path, unlike an rpath, yields to LD_LIBRARY_PATH, by which users choose the drop-ins.
add_link_options(LINKER:--enable-new-dtags)

# weft_install(DIR TARGET...)
# Builds programs or libraries into DIR, such as bin or lib/weft/compat, and installs them there.
function(weft_install dir)
  file(RELATIVE_PATH to_lib /${dir} /lib)
  set_target_properties(${ARGN} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${dir}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${dir}
    INSTALL_RPATH "$ORIGIN/${to_lib}"
    INSTALL_RPATH_USE_LINK_PATH ON
    # Otherwise CMake pads the build's run path with an empty entry: the current directory.
    BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${ARGN} DESTINATION ${dir})
endfunction()

# weft_install_headers(DIR FILE...)
# Installs headers in DIR, such as include/weft/compat, and links them into the build tree.
function(weft_install_headers dir)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${dir})
  foreach(header ${ARGN})
    get_filename_component(source ${header} ABSOLUTE)
    get_filename_component(name ${header} NAME)
    file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/${dir}/${name} SYMBOLIC)
  endforeach()
  install(FILES ${ARGN} DESTINATION ${dir})
endfunction()

# weft_install_template(DIR NAME.in)
# Fills in the template's @VARIABLES@, and puts it in DIR of the build tree and of the install.
function(weft_install_template dir template)
  get_filename_component(name ${template} NAME_WLE)
  configure_file(${template} ${PROJECT_BINARY_DIR}/${dir}/${name} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${dir}/${name} DESTINATION ${dir})
endfunction()
