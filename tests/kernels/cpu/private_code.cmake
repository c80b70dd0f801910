# Fails if OBJECT, compiled for the instruction set ISA, defines a function that other objects may define too.
# The linker keeps one copy of such a function, and this one would crash a processor that lacks ISA.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECT} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
if(NOT functions)
  message(FATAL_ERROR "${OBJECT} defines no function")
endif()
# A mangled name spells each namespace with its length. Highway calls AVX-512 AVX3.
string(LENGTH ${ISA} length)
list(FILTER functions EXCLUDE REGEX "${length}${ISA}|N_AVX[23]|__clang_call_terminate")
if(functions)
  list(JOIN functions "\n" listing)
  message(FATAL_ERROR "These were compiled for ${ISA} but lie outside its namespace:\n${listing}")
endif()
