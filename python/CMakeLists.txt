# The Python package. For a wheel, scikit-build-core installs the component "python". For the tests
# and benchmarks, the build tree has the package in python/weft.

if(NOT SKBUILD)
  # The interpreter that Debian's pytest and NumPy belong to.
  set(Python_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "The Python that tests the package")
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python_FOUND OR CMAKE_CROSSCOMPILING)
  weft_left_out("the Python package" python3-dev)
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
add_library(weft_python MODULE
  binding/buffer.c binding/connection.c binding/context.c binding/ending.c binding/errors.c
  binding/inbox.c binding/module.c binding/operation.c binding/post.c binding/queue.c
  binding/receive.c binding/region.c binding/wakeup.c)
target_include_directories(weft_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_definitions(weft_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_link_libraries(weft_python PRIVATE weft)
set_target_properties(weft_python PROPERTIES PREFIX "" OUTPUT_NAME _binding SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")
if(TARGET weft-tls)
  add_dependencies(weft_python weft-tls)
endif()

if(NOT SKBUILD)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weft weft/*.py)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weft/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  return()
endif()

# An rpath, unlike a run path, comes before LD_LIBRARY_PATH, where an older libweft may be.
target_link_options(weft_python PRIVATE LINKER:--disable-new-dtags)
install(TARGETS weft_python DESTINATION weft COMPONENT python)
# A wheel cannot hold the usual symbolic links.
install(PROGRAMS $<TARGET_FILE:weft> DESTINATION weft/lib RENAME libweft.so.0 COMPONENT python)
if(TARGET weft-tls)
  install(PROGRAMS $<TARGET_FILE:weft-tls> DESTINATION weft/lib/weft COMPONENT python)
endif()
