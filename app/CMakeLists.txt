find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

add_executable(stapes arguments.cpp commands.cpp config_file.cpp main.cpp terminal.cpp)
stapes_layer(stapes)
target_link_libraries(stapes PRIVATE stapes_tasks CLI11::CLI11 tomlplusplus::tomlplusplus)
# Parsing takes no time to run and much to optimize.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_DEFINITIONS STAPES_VERSION="${PROJECT_VERSION}"
                                                     COMPILE_OPTIONS -O1)
if(STAPES_HAS_CUDA)
  add_dependencies(stapes stapes_cuda)
endif()
