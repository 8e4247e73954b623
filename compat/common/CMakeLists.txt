# What the drop-ins share: the code in this folder, and how they are built and installed.

add_library(weft_compat STATIC address.c event_fd.c condition.c interface.c mapping.c
                               rdma_device.c ring.c)
target_include_directories(weft_compat PUBLIC .)
target_link_libraries(weft_compat PRIVATE weft)

# weft_add_drop_in(<target> NAME <as in -lNAME> SOVERSION <n> EXPORTS <version script>
#                  SOURCES <file>... [HEADERS <path below ./include>...]
#                  [PKG_CONFIG <name> VERSION <of the API> DESCRIPTION <text>
#                   [REQUIRES <pkg-config name>...]])
#
# Builds and installs lib/weft/compat/libNAME.so.n, with its headers in include/weft/compat and its
# pkg-config file in lib/weft/compat/pkgconfig. The build tree gets the same layout. The version
# script alone decides what is exported, so it must end with "local: *;".
function(weft_add_drop_in target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "NAME;SOVERSION;EXPORTS;PKG_CONFIG;VERSION;DESCRIPTION"
                        "SOURCES;HEADERS;REQUIRES")
  set(library_dir lib/weft/compat)
  set(header_dir include/weft/compat)
  get_filename_component(exports ${ARG_EXPORTS} ABSOLUTE)

  add_library(${target} SHARED ${ARG_SOURCES})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${ARG_NAME}
    SOVERSION ${ARG_SOVERSION}
    C_VISIBILITY_PRESET default
    LINK_DEPENDS ${exports})
  weft_compile_for_speed(${target})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  target_include_directories(${target} PUBLIC include)
  target_link_libraries(${target} PRIVATE weft_compat weft Threads::Threads)
  weft_install(${library_dir} ${target})

  foreach(header ${ARG_HEADERS})
    get_filename_component(folder ${header} DIRECTORY)
    weft_install_headers(${header_dir}/${folder} include/${header})
  endforeach()

  if(ARG_PKG_CONFIG)
    set(pc_file ${PROJECT_BINARY_DIR}/${library_dir}/pkgconfig/${ARG_PKG_CONFIG}.pc)
    list(JOIN ARG_REQUIRES " " requires)
    configure_file(${PROJECT_SOURCE_DIR}/compat/common/drop-in.pc.in ${pc_file} @ONLY)
    install(FILES ${pc_file} DESTINATION ${library_dir}/pkgconfig)
  endif()
endfunction()
