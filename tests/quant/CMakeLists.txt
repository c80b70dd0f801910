find_library(SNDFILE sndfile REQUIRED)

stapes_test(quant_test SOURCES quant_test.cpp LIBRARIES stapes_quant)
stapes_test(quantize_test SOURCES quantize_test.cpp ../style/voice.cpp LIBRARIES stapes_tasks ${SNDFILE})
