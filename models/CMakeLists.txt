add_library(stapes_models STATIC
  architecture.cpp
  bert.cpp
  config.cpp
  distance_buckets.cpp
  gpt2.cpp
  llama.cpp
  mel.cpp
  module.cpp
  rotary.cpp
  transformer.cpp
  wav2vec2.cpp
  x_vector.cpp)
stapes_layer(stapes_models)
add_subdirectory(adapters)
target_link_libraries(stapes_models PUBLIC stapes_runtime nlohmann_json::nlohmann_json)
