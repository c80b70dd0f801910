find_library(SNDFILE sndfile REQUIRED)

stapes_test(style_tests
  SOURCES annotate_test.cpp commands_test.cpp factors_test.cpp probe_test.cpp promptspeech_test.cpp prosody_test.cpp
          voice.cpp ../app/command_test.cpp
  LIBRARIES stapes_tasks ${SNDFILE})
target_compile_definitions(style_tests PRIVATE STAPES_PROGRAM="$<TARGET_FILE:stapes>")
add_dependencies(style_tests stapes)
