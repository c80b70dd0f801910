find_library(SNDFILE sndfile REQUIRED)

stapes_test(command_tests SOURCES command_test.cpp inference_test.cpp pairing_test.cpp train_test.cpp LIBRARIES ${SNDFILE})
target_compile_definitions(command_tests PRIVATE STAPES_PROGRAM="$<TARGET_FILE:stapes>")
add_dependencies(command_tests stapes)
