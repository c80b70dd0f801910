add_library(stapes_runtime STATIC
  autodiff.cpp
  axis.cpp
  axis_table.cpp
  backend.cpp
  graph.cpp
  kv_cache.cpp
  memory_plan.cpp
  op.cpp
  passes.cpp
  program.cpp
  tensor.cpp
  weights.cpp
  ops/attention.cpp
  ops/conv.cpp
  ops/conv_pair.cpp
  ops/elementwise.cpp
  ops/indexing.cpp
  ops/layer_mix.cpp
  ops/linear.cpp
  ops/log_mel.cpp
  ops/logits.cpp
  ops/lstm.cpp
  ops/norm.cpp
  ops/optimizer.cpp
  ops/rope.cpp
  ops/scan.cpp
  ops/scan_runner.cpp
  ops/sequence.cpp)
stapes_layer(stapes_runtime)
target_link_libraries(stapes_runtime PUBLIC stapes_kernels fmt::fmt)

add_subdirectory(files)
add_subdirectory(cpu)
add_subdirectory(cuda)
