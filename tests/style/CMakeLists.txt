find_library(SNDFILE sndfile REQUIRED)

stapes_test(style_tests
  SOURCES annotate_test.cpp factors_test.cpp probe_test.cpp promptspeech_test.cpp prosody_test.cpp voice.cpp
  LIBRARIES stapes_tasks ${SNDFILE})
