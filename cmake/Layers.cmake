# Makes the library togguf_<folder> from every source in the folder. A layer can call only the layers it LINKS.
# Sources in the KERNELS subfolder include themselves once for each Highway target, so they are compiled alone,
# and optimized in every build type: without inlining they are a hundred times slower.
# Sources in the REGISTERED subfolder are called by no name, so a linker would leave them in the archive: their objects
# go into every program that links the layer.
function(togguf_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "KERNELS;REGISTERED" LINKS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/cli/main.cpp)
  set(targets togguf_${folder})
  if(layer_REGISTERED)
    file(GLOB_RECURSE registered CONFIGURE_DEPENDS ${folder}/${layer_REGISTERED}/*.cpp)
    list(REMOVE_ITEM sources ${registered})
    set(objects togguf_${folder}_${layer_REGISTERED})
    add_library(${objects} OBJECT ${registered})
    list(APPEND targets ${objects})
  endif()
  add_library(togguf_${folder} STATIC ${sources})
  foreach(target IN LISTS targets)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/api)
    target_compile_definitions(${target} PUBLIC TOGGUF_VERSION="${PROJECT_VERSION}")
    target_link_libraries(${target} PUBLIC ${layer_LINKS})
  endforeach()
  if(layer_REGISTERED)
    target_link_libraries(togguf_${folder} INTERFACE ${objects} $<TARGET_OBJECTS:${objects}>)
  endif()
  if(layer_KERNELS)
    file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${folder}/${layer_KERNELS}/*.cpp)
    set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS
                                                      $<IF:$<BOOL:${TOGGUF_SANITIZE}>,-O1,-O3>)
  endif()
endfunction()
