stapes_test(metrics_test SOURCES metrics_test.cpp LIBRARIES stapes_metrics)
