target_sources(stapes_tasks PRIVATE
  annotate.cpp
  bin_edges.cpp
  caption_words.cpp
  captions.cpp
  factor_accuracy.cpp
  factors.cpp
  linear_classifier.cpp
  probe.cpp
  prosody.cpp
  read_factors.cpp
  syllables.cpp
  transcripts.cpp)
if(NOT STAPES_SANITIZE)
  set_source_files_properties(linear_classifier.cpp prosody.cpp TARGET_DIRECTORY stapes_tasks
                              PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")
endif()
