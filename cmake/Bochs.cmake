# For scripts/check-ports avx512. Bochs 2.7 faults on a gather whose indices are in zmm16 to zmm31, so the one file that
# gathers does without those registers. All other code is the ordinary build's.
foreach(register RANGE 16 31)
  set_property(SOURCE quant/kernels/low_bit/codecs.cpp APPEND_STRING PROPERTY COMPILE_FLAGS " -ffixed-xmm${register}")
endforeach()
