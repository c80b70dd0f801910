stapes_test(quant_test SOURCES quant_test.cpp LIBRARIES stapes_quant)
