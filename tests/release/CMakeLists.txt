# The programs of `make test-release`. Its script unpacks the release before it builds them, so that
# they are held to that release's weft.h.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include_directories(BEFORE ${PROJECT_BINARY_DIR}/release/source/include)

add_executable(release_traffic closing.c memory.c messages.c newer.c side.c
                               ../support/expect.c)
target_link_libraries(release_traffic PRIVATE weft test_support ${CMAKE_DL_LIBS})
add_custom_target(release_programs DEPENDS release_traffic weft_command)
foreach(module weft-tls weft-ucx)
  if(TARGET ${module})
    add_dependencies(release_programs ${module})
  endif()
endforeach()

foreach(api cci dat pscom rpma)
  if(TARGET bench_${api}_side)
    add_executable(release_${api} drop_in.c)
    target_link_libraries(release_${api} PRIVATE bench_${api}_side)
    add_dependencies(release_programs release_${api})
  endif()
endforeach()
