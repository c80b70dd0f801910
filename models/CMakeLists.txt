add_library(stapes_models STATIC
  architecture.cpp
  config.cpp
  cross_attention_adapter.cpp
  gpt2.cpp
  module.cpp
  transformer.cpp
  wav2vec2.cpp)
stapes_layer(stapes_models)
target_link_libraries(stapes_models PUBLIC stapes_runtime nlohmann_json::nlohmann_json)
