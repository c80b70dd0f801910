target_sources(stapes_tasks PRIVATE
  calibration.cpp
  quantize.cpp
  report.cpp
  sample.cpp)
