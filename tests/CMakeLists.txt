find_package(GTest REQUIRED)
include(GoogleTest)

# Optimizing the tests themselves would take longer than running them.
add_compile_options($<$<CONFIG:Release>:-O0>)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(togguf_test_support STATIC ${support})
target_link_libraries(togguf_test_support PUBLIC togguf_io GTest::gmock GTest::gtest)

# One program for each folder of tests. `layer` is the highest layer that its tests call.
function(togguf_tests folder layer)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE togguf_test_support togguf_${layer} GTest::gtest_main)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

togguf_tests(base io)
togguf_tests(io io)
togguf_tests(simd simd)
togguf_tests(tensor pipeline)
togguf_tests(quant/kernels quant)
togguf_tests(quant/low_bit quant)
togguf_tests(quant/recipe pipeline)
togguf_tests(families tools)
togguf_tests(pipeline tools)
togguf_tests(convert api_objects)
target_link_libraries(convert_tests PRIVATE PkgConfig::httplib)
togguf_tests(evaluate evaluate)
togguf_tests(tools api_objects)
togguf_tests(cli cli)
togguf_tests(verify cli)
togguf_tests(api api)

togguf_tests(faults cli)
target_sources(faults_tests PRIVATE cli/run_togguf.cpp)
foreach(call open fcntl pread pwrite fsync ftruncate fallocate rename unlink link mkdir flock setxattr syncfs
             copy_file_range io_uring_submit_and_wait)
  target_link_options(faults_tests PRIVATE LINKER:--wrap=${call})
endforeach()
