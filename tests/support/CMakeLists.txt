add_library(stapes_test_support STATIC support.cpp)
stapes_layer(stapes_test_support)
target_link_libraries(stapes_test_support PUBLIC stapes_runtime GTest::gmock ${RAPIDCHECK})
set_source_files_properties(support.cpp PROPERTIES COMPILE_DEFINITIONS STAPES_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
