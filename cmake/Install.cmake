include(CMakePackageConfigHelpers)

set(man_page ${PROJECT_BINARY_DIR}/togguf.1)
set(man_sources ${PROJECT_SOURCE_DIR}/packaging/man_page.cmake ${PROJECT_SOURCE_DIR}/packaging/togguf.1.in)
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(
    OUTPUT ${man_page}
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:togguf> -DVERSION=${PROJECT_VERSION} -DOUTPUT=${man_page} -P
            ${PROJECT_SOURCE_DIR}/packaging/man_page.cmake
    DEPENDS togguf ${man_sources})
  add_custom_target(man_page ALL DEPENDS ${man_page})
  install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

install(TARGETS togguf)
install(FILES packaging/completion.bash RENAME togguf DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs deploy TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/togguf)
install(TARGETS togguf_api EXPORT togguf)
install(DIRECTORY api/togguf TYPE INCLUDE)
install(EXPORT togguf NAMESPACE togguf:: FILE togguf-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(togguf-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/togguf-config-version.cmake DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The togguf authors")
set(CPACK_PACKAGE_DESCRIPTION "Converts and quantizes models for llama.cpp and Ollama, in fixed memory.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
