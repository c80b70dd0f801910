// The tests in this folder are linked once for each back end: the CPU, the CUDA emulator and a GPU.
#pragma once

#include <gtest/gtest.h>

#include "runtime/backend.h"

namespace stapes::test {

// Each test program defines it. Null means that this machine has no such device.
std::unique_ptr<Backend> make_test_backend();

class BackendTest : public testing::Test {
 protected:
  void SetUp() override {
    backend_ = make_test_backend();
    if (!backend_) GTEST_SKIP() << "this machine has no usable GPU";
  }
  Backend& backend() const { return *backend_; }

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace stapes::test
