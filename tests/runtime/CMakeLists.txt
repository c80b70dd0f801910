stapes_test(runtime_tests SOURCES runtime_test.cpp LIBRARIES stapes_runtime)
