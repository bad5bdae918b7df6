add_library(togguf_fuzz_driver OBJECT driver.cpp)
target_link_libraries(togguf_fuzz_driver PUBLIC togguf_io)

# Builds <name>_fuzzer. It names the few sources that it needs beyond io/, since whole layers are slow to instrument.
function(togguf_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${ARGN})
  target_link_libraries(${name}_fuzzer PRIVATE togguf_fuzz_driver)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

togguf_fuzzer(safetensors tests/support/weights.cpp)
togguf_fuzzer(zip tests/support/torch.cpp)
togguf_fuzzer(pickle tests/support/torch.cpp)
togguf_fuzzer(gguf)
togguf_fuzzer(imatrix quant/imatrix_file.cpp)
foreach(format sentencepiece tiktoken tokenizer_json)
  togguf_fuzzer(${format} families/tokenizer/${format}.cpp families/tokenizer/vocabulary.cpp)
endforeach()
