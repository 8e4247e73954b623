# How other projects find the library: by pkg-config, by find_package() or as a subdirectory. The
# first two work in the build tree too, since it has the layout of an install.

add_library(Weft::weft ALIAS weft)
add_library(Weft::static ALIAS weft_static)

weft_install_headers(include include/weft.h)
weft_install_template(lib/pkgconfig cmake/weft.pc.in)

get_target_property(soversion weft SOVERSION)
weft_install_template(lib/cmake/Weft cmake/WeftConfig.cmake.in)

include(CMakePackageConfigHelpers)
set(version_file ${PROJECT_BINARY_DIR}/lib/cmake/Weft/WeftConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion)
install(FILES ${version_file} DESTINATION lib/cmake/Weft)
