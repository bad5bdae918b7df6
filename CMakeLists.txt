cmake_minimum_required(VERSION 3.22)
project(togguf VERSION 0.2.0 DESCRIPTION "Hugging Face checkpoints to quantized GGUF in one pass" LANGUAGES CXX)

option(TOGGUF_BUILD_TESTS "Build the tests and the kernel benchmarks" OFF)
option(TOGGUF_PYTHON "Build the Python package's module, which needs nanobind" OFF)
option(TOGGUF_WERROR "Treat warnings as errors" OFF)
option(TOGGUF_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TOGGUF_FUZZ "Build the libFuzzer targets, with Clang and the sanitizers" OFF)
option(TOGGUF_LINT "Configure for clang-tidy, not for building" OFF)
option(CMAKE_UNITY_BUILD "Compile sources in batches: a faster full build, a slower rebuild" ON)

if(TOGGUF_FUZZ)
  set(TOGGUF_SANITIZE ON)
  add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link)
endif()

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

togguf_layer(base LINKS fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto)
togguf_layer(io LINKS togguf_base PkgConfig::uring Threads::Threads)
target_link_libraries(togguf_io PRIVATE PkgConfig::curl PkgConfig::pugixml)
togguf_layer(simd KERNELS . LINKS PkgConfig::hwy)
togguf_layer(tensor LINKS togguf_io togguf_simd)
togguf_layer(quant KERNELS kernels LINKS togguf_io togguf_simd PkgConfig::re2 PkgConfig::xxhash)
togguf_layer(families REGISTERED models LINKS togguf_tensor PkgConfig::re2 PkgConfig::utf8proc PkgConfig::yaml)
togguf_layer(pipeline LINKS togguf_families togguf_quant TBB::tbb PkgConfig::xxhash)
togguf_layer(convert LINKS togguf_pipeline)
togguf_layer(evaluate LINKS togguf_convert ${CMAKE_DL_LIBS})
include(cmake/Runtime.cmake)
togguf_layer(verify LINKS togguf_convert)
target_link_libraries(togguf_verify PRIVATE PkgConfig::httplib)
togguf_layer(tools LINKS togguf_evaluate togguf_verify)

# The program holds the same objects as the installed library, and so does not need it.
add_library(togguf_api_objects OBJECT api/library.cpp api/retry.cpp api/togguf.cpp)
set_target_properties(togguf_api_objects PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_link_libraries(togguf_api_objects PUBLIC togguf_tools)
togguf_layer(cli LINKS togguf_api_objects)
# These only arrange work that other layers do, and compile sooner with less optimization.
foreach(target families_models convert tools api_objects cli)
  target_compile_options(togguf_${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

add_executable(togguf cli/main.cpp)
target_link_libraries(togguf PRIVATE togguf_cli)
if(NOT TOGGUF_SANITIZE) # AddressSanitizer cannot see into mimalloc.
  target_link_libraries(togguf PRIVATE mimalloc)
  target_compile_definitions(togguf PRIVATE TOGGUF_MIMALLOC)
endif()

add_library(togguf_api SHARED)
target_link_libraries(togguf_api PRIVATE togguf_api_objects)
target_include_directories(togguf_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(togguf_api PUBLIC cxx_std_17)
set_target_properties(
  togguf_api PROPERTIES OUTPUT_NAME togguf EXPORT_NAME togguf VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR} CXX_VISIBILITY_PRESET hidden)

include(cmake/Install.cmake)
if(TOGGUF_PYTHON)
  include(cmake/Python.cmake)
endif()

if(TOGGUF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(TOGGUF_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
