#include "tests/support/support.h"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "runtime/error.h"

namespace stapes::test {
namespace fs = std::filesystem;

fs::path fixture(const std::string& relative) {
  const char* root = std::getenv("STAPES_TEST_ROOT");
  return fs::path(root ? root : STAPES_SOURCE_DIR "/tests") / relative;
}

fs::path corpus(const std::string& relative) {
  const char* root = std::getenv("STAPES_TEST_DATA");
  return fs::path(root ? root : STAPES_SOURCE_DIR "/../shared/data") / relative;
}

ScratchDir::ScratchDir() {
  std::string name = fs::temp_directory_path() / "stapes-test-XXXXXX";
  if (!mkdtemp(name.data())) fail("{}: cannot create a scratch folder", name);
  path_ = name;
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchDir::write(const std::string& name, std::string_view bytes) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string read_bytes(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: cannot open", path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

std::vector<float> random_normal(size_t count, uint32_t seed, float deviation) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

testing::AssertionResult is_close(std::span<const float> actual, std::span<const float> expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, expected " << expected.size();
  }
  double scale = 0;
  double worst = 0;
  size_t worst_at = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = std::fabs(static_cast<double>(actual[i]) - expected[i]);
    if (!std::isfinite(error)) {
      return testing::AssertionFailure() << "element " << i << " is " << actual[i] << ", expected " << expected[i];
    }
    scale = std::max(scale, std::fabs(static_cast<double>(expected[i])));
    if (error > worst) {
      worst = error;
      worst_at = i;
    }
  }
  if (worst <= tolerance * scale) return testing::AssertionSuccess() << "relative error " << worst / scale;
  return testing::AssertionFailure() << "element " << worst_at << " is " << actual[worst_at] << ", expected "
                                     << expected[worst_at] << ": relative error " << worst / scale << " is over "
                                     << tolerance;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace stapes::test
