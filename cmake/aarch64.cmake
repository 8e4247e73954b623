# The toolchain of `make test-aarch64`: Debian's cross-compiler, the arm64 packages that are
# unpacked in sysroot/ of the build tree, and qemu-user to run the result.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(libc /usr/aarch64-linux-gnu)
set(packages ${CMAKE_BINARY_DIR}/sysroot)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${libc})

# Nothing of the host's may be found. The compiler searches /usr/include by itself, but last.
set(CMAKE_FIND_ROOT_PATH ${libc} ${packages})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# CMake's trial builds read this file too, in the same process but with another CMAKE_BINARY_DIR.
if(EXISTS ${packages})
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${packages})
  set(ENV{PKG_CONFIG_LIBDIR} ${packages}/usr/lib/aarch64-linux-gnu/pkgconfig)
endif()
