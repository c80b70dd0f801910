target_sources(stapes_tasks PRIVATE
  ../journal.cpp
  caption_words.cpp
  factors.cpp
  prosody.cpp
  read_factors.cpp)
if(NOT STAPES_SANITIZE)
  set_source_files_properties(prosody.cpp TARGET_DIRECTORY stapes_tasks PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")
endif()
