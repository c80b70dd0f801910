#include "runtime/cpu/cpu_backend.h"
#include "tests/backend/test_backend.h"

namespace stapes::test {

// Three threads split most of the tests' sizes unevenly.
std::unique_ptr<Backend> make_test_backend() { return make_cpu_backend(3); }

}  // namespace stapes::test
