# The language, warnings and sanitizers, for every target.

if(is_top_level)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
    # Line tables are enough for backtraces and profiles, and save a fifth of the build's time.
    if(NOT WEFT_SANITIZE)
      set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1 -DNDEBUG")
    endif()
  endif()
  set_property(GLOBAL PROPERTY RULE_MESSAGES OFF) # a line for each target, not for each file
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wno-missing-field-initializers)
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()

if(WEFT_SANITIZE)
  # -UNDEBUG: a build that hunts for faults keeps its assertions.
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -UNDEBUG)
  add_link_options(-fsanitize=${WEFT_SANITIZE})
  # GCC warns that TSan ignores fences. Ours order memory between processes, which it cannot see.
  if(WEFT_SANITIZE MATCHES "thread" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
    add_compile_options(-Wno-tsan)
  endif()
endif()

include(CheckCCompilerFlag)
include(CheckIPOSupported)
check_c_compiler_flag(-Wa,-mbranches-within-32B-boundaries can_align_branches)
check_ipo_supported(RESULT can_optimise_across_files)

# For a target that messages pass through.
function(weft_compile_for_speed target)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fno-plt)

  # Merging neighbouring fields into vectors stalls on stores that are still under way.
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)

  # Intel's cores from Skylake to Cascade Lake decode a jump afresh each time if it touches a
  # 32-byte boundary. That costs a stream of short messages a fifth of its rate.
  if(can_align_branches)
    target_compile_options(${target} PRIVATE -Wa,-mbranches-within-32B-boundaries)
  endif()

  # A message passes through several files; this lets the compiler see its whole path.
  if(can_optimise_across_files AND NOT WEFT_SANITIZE)
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  endif()
endfunction()
