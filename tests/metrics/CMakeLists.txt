stapes_test(metrics_test SOURCES meteor_test.cpp metrics_test.cpp LIBRARIES stapes_metrics)
