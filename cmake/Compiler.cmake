# Language levels, warnings, sanitizers and the compiler cache.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
foreach(language C CXX)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
  set(CMAKE_${language}_EXTENSIONS OFF)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
  if(CCACHE AND NOT DEFINED CMAKE_${language}_COMPILER_LAUNCHER)
    # With relative paths, every checkout and build folder shares the same entries.
    set(CMAKE_${language}_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  endif()
endforeach()

add_compile_options(
  -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wundef -Wvla -Wpointer-arith
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
  $<$<BOOL:${HEADRACE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)

add_library(headrace_sanitizers INTERFACE)
if(HEADRACE_SANITIZE)
  target_compile_options(headrace_sanitizers INTERFACE
    -fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -UNDEBUG)
  target_link_options(headrace_sanitizers INTERFACE -fsanitize=${HEADRACE_SANITIZE})
endif()
