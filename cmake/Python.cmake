# The compiled parts of the Python package. pyproject.toml builds togguf_python, and installs the component "python".
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding CONFIGURE_DEPENDS python/binding/*.cpp)
nanobind_add_module(togguf_python NB_SUPPRESS_WARNINGS ${binding})
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(togguf_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY python)
# Without mimalloc, and with one exported name, it changes nothing for the interpreter or its other modules.
target_link_libraries(togguf_python PRIVATE togguf_cli togguf_api_objects)
target_link_options(togguf_python PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/python/binding/exports.map)
add_dependencies(togguf_python togguf)

install(TARGETS togguf_python DESTINATION togguf COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS togguf DESTINATION togguf/bin COMPONENT python EXCLUDE_FROM_ALL)
