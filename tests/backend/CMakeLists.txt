add_library(stapes_backend_suite OBJECT op_case.cpp op_cases.cpp op_test.cpp)
target_link_libraries(stapes_backend_suite PUBLIC stapes_test_support)

stapes_test(cpu_backend_tests SOURCES cpu.cpp LIBRARIES stapes_backend_suite stapes_cpu)
