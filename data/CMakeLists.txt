pkg_check_modules(DATA_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL sndfile soxr libpcre2-8 libutf8proc)
find_library(CSV_LIBRARY csv REQUIRED)
find_package(simdjson REQUIRED)

add_library(stapes_data STATIC
  added_tokens.cpp
  audio.cpp
  audio_container.cpp
  bpe_merges.cpp
  byte_level_bpe.cpp
  channel_mixer.cpp
  ctc_vocabulary.cpp
  feature_cache.cpp
  inputs.cpp
  manifest.cpp
  manifest_keys.cpp
  manifest_row.cpp
  manifest_table.cpp
  manifest_writer.cpp
  npy.cpp
  regex.cpp
  resampler.cpp
  sound_decoder.cpp
  table.cpp
  text.cpp
  tokenizer_files.cpp)
stapes_layer(stapes_data)
target_link_libraries(stapes_data PUBLIC stapes_files PRIVATE PkgConfig::DATA_LIBRARIES ${CSV_LIBRARY} simdjson::simdjson)
