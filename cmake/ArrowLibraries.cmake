# Finds Arrow C++ in the pyarrow of Python_EXECUTABLE, or else as a CMake package. Defines
#   headrace_arrow_libraries   the target to link
#   HEADRACE_ARROW_MAJOR       Arrow's major version
#   HEADRACE_ARROW_DIR         the folder of its shared libraries

add_library(headrace_arrow_libraries INTERFACE)

find_package(Python 3.11 COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import pyarrow as pa; print(pa.__path__[0], pa.cpp_version, sep=';')"
    OUTPUT_VARIABLE pyarrow OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(pyarrow)
  list(GET pyarrow 0 pyarrow_dir)
  list(GET pyarrow 1 arrow_version)
  file(REAL_PATH ${pyarrow_dir} HEADRACE_ARROW_DIR)
  # Some releases keep S3 in a library of its own. A pyarrow from conda holds none of these.
  file(GLOB arrow_libraries
    ${HEADRACE_ARROW_DIR}/libarrow.so.* ${HEADRACE_ARROW_DIR}/libarrow_compute.so.*
    ${HEADRACE_ARROW_DIR}/libarrow_s3.so.* ${HEADRACE_ARROW_DIR}/libparquet.so.*)
endif()

if(arrow_libraries)
  target_include_directories(headrace_arrow_libraries SYSTEM INTERFACE ${HEADRACE_ARROW_DIR}/include)
  target_link_libraries(headrace_arrow_libraries INTERFACE ${arrow_libraries})
else()
  find_package(Arrow CONFIG QUIET)
  if(NOT Arrow_FOUND)
    message(FATAL_ERROR "Headrace needs Apache Arrow C++. Run `pip install pyarrow` and pass "
      "-DPython_EXECUTABLE=<that Python>, or add Arrow's own installation to CMAKE_PREFIX_PATH.")
  endif()
  find_package(ArrowCompute CONFIG REQUIRED)
  find_package(Parquet CONFIG REQUIRED)
  target_link_libraries(headrace_arrow_libraries INTERFACE
    Arrow::arrow_shared ArrowCompute::arrow_compute_shared Parquet::parquet_shared)
  set(arrow_version ${Arrow_VERSION})
  get_target_property(arrow_library Arrow::arrow_shared LOCATION)
  cmake_path(GET arrow_library PARENT_PATH HEADRACE_ARROW_DIR)
endif()

string(REGEX MATCH "^[0-9]+" HEADRACE_ARROW_MAJOR ${arrow_version})
message(STATUS "Arrow ${arrow_version}: ${HEADRACE_ARROW_DIR}")
