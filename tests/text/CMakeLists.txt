stapes_test(text_tests SOURCES chat_test.cpp evaluate_test.cpp rephrase_test.cpp LIBRARIES stapes_tasks)
