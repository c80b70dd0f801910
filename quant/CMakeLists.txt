add_library(stapes_quant STATIC
  cast.cpp
  int8.cpp
  rounding_error.cpp)
stapes_layer(stapes_quant)
target_link_libraries(stapes_quant PUBLIC stapes_kernels)
# Conversion spends its time in these loops, and GCC vectorizes them only at -O3. Fused
# multiply-adds would make the choice of a scale depend on the machine.
target_compile_options(stapes_quant PRIVATE -O3 -ffp-contract=off)
