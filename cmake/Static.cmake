# libweft.a, from the objects of libweft.so. They are linked into one object, in which every symbol
# outside the API becomes local, so that no internal name can clash with a program's.

# The static library cannot load modules, so no_modules.c replaces base/module.c.
add_library(weft_no_modules OBJECT EXCLUDE_FROM_ALL src/base/no_modules.c)
target_include_directories(weft_no_modules PRIVATE $<TARGET_PROPERTY:weft,INCLUDE_DIRECTORIES>)
target_compile_options(weft_no_modules PRIVATE $<TARGET_PROPERTY:weft,COMPILE_OPTIONS>)
set(objects "$<FILTER:$<TARGET_OBJECTS:weft>,EXCLUDE,/base/module[.]c[.]o$>"
            $<TARGET_OBJECTS:weft_no_modules>)

# The result must be machine code, which any compiler can link and objcopy can edit.
set(link_options -r -nostdlib)
get_target_property(across_files weft INTERPROCEDURAL_OPTIMIZATION)
if(across_files)
  list(APPEND link_options ${CMAKE_C_COMPILE_OPTIONS_IPO})
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    list(APPEND link_options -flinker-output=nolto-rel)
  endif()
endif()

add_custom_command(OUTPUT weft.o
  COMMAND ${CMAKE_C_COMPILER} ${link_options} -o weft.o "${objects}"
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=weft_* --localize-symbol=weft_private_*
          --localize-hidden weft.o
  DEPENDS weft weft_no_modules "${objects}"
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(weft_static STATIC ${PROJECT_BINARY_DIR}/weft.o)
set_target_properties(weft_static PROPERTIES
  OUTPUT_NAME weft LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(weft_static INTERFACE include)
target_link_libraries(weft_static INTERFACE -pthread ${CMAKE_DL_LIBS})

if(WEFT_STATIC)
  install(TARGETS weft_static DESTINATION lib)
else()
  set_target_properties(weft_static PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
