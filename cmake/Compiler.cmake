if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
if(TOGGUF_LINT)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()
# Only the kernels gain from -O3, and they ask for it themselves.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Contraction would make the output depend on which products the compiler chose to fuse.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 raises these falsely inside std::string and std::optional.
  add_compile_options(-Wno-restrict -Wno-stringop-overread -Wno-psabi $<$<CONFIG:Release>:-Wno-maybe-uninitialized>)
else()
  # Clang raises this inside libstdc++ 12's std::stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(TOGGUF_WERROR)
  add_compile_options(-Werror)
endif()
if(TOGGUF_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# Highway builds each kernel for its baseline and every better target, and picks one at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options(-mssse3)
  add_compile_definitions("HWY_DISABLED_TARGETS=(HWY_SCALAR|HWY_EMU128|HWY_SSE4)")
  if(TOGGUF_LINT) # Every target has the same source.
    add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
  endif()
else()
  # The kernels keep vectors in arrays, which SVE's sizeless types do not allow.
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # Highway 1.0.3 marks its vectors' constructors +crypto, and GCC will not inline them otherwise. No kernel uses
    # those instructions.
    add_compile_options(-march=armv8-a+crypto)
  endif()
endif()
