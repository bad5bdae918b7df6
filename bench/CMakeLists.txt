find_package(benchmark REQUIRED)

add_executable(kernel_bench kernel_bench.cpp samples.cpp)
target_link_libraries(kernel_bench PRIVATE togguf_quant benchmark::benchmark ${CMAKE_DL_LIBS})

add_executable(stream_bench stream_bench.cpp)
target_link_libraries(stream_bench PRIVATE togguf_tools benchmark::benchmark_main)
