// What tests of every folder share: paths, scratch files, seeded numbers and comparisons.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace stapes::test {

// A file under tests/. STAPES_TEST_ROOT names another copy of that folder, as in the GPU bundle.
std::filesystem::path fixture(const std::string& relative);
// A file of the optional corpora, under STAPES_TEST_DATA or else ../shared/data. A test skips if it is absent.
std::filesystem::path corpus(const std::string& relative);

// A fresh folder, removed with its contents at the end of the scope.
class ScratchDir {
 public:
  ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;
  ~ScratchDir();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  // Creates the file and the folders above it.
  std::filesystem::path write(const std::string& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_bytes(const std::filesystem::path& path);

std::vector<float> random_normal(size_t count, uint32_t seed, float deviation = 1);

// Holds if no element is further from its expected value than tolerance times the largest expected magnitude.
// It fails on NaN, and prints the worst element.
testing::AssertionResult is_close(std::span<const float> actual, std::span<const float> expected, double tolerance);

// The message of the Error that the action throws, or "no error".
std::string error_of(const std::function<void()>& action);

}  // namespace stapes::test
