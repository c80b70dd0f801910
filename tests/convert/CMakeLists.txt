stapes_test(convert_test SOURCES convert_test.cpp mock_hub.cpp resolve_test.cpp LIBRARIES stapes_convert)
