stapes_test(files_test SOURCES files_test.cpp LIBRARIES stapes_files)
