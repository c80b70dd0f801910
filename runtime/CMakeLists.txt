add_library(stapes_runtime STATIC
  backend.cpp
  tensor.cpp)
stapes_layer(stapes_runtime)
target_link_libraries(stapes_runtime PUBLIC stapes_kernels fmt::fmt)

add_subdirectory(files)
add_subdirectory(cpu)
add_subdirectory(cuda)
