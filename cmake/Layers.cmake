# Makes the library togguf_<folder> from every source in the folder. A layer can call only the layers it LINKS.
# Sources in the KERNELS subfolder include themselves once for each Highway target, so they are compiled alone,
# and optimized in every build type: without inlining they are a hundred times slower.
function(togguf_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" KERNELS LINKS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/cli/main.cpp)
  add_library(togguf_${folder} STATIC ${sources})
  set_target_properties(togguf_${folder} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_include_directories(togguf_${folder} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/api)
  target_compile_definitions(togguf_${folder} PUBLIC TOGGUF_VERSION="${PROJECT_VERSION}")
  target_link_libraries(togguf_${folder} PUBLIC ${layer_LINKS})
  if(layer_KERNELS)
    file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${folder}/${layer_KERNELS}/*.cpp)
    set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS
                                                      $<IF:$<BOOL:${TOGGUF_SANITIZE}>,-O1,-O3>)
  endif()
endfunction()
