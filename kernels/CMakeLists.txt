add_library(stapes_kernels INTERFACE)
stapes_layer(stapes_kernels)

add_subdirectory(cpu)
add_subdirectory(cuda)
