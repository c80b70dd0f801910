// Choosing a device. These hold on a machine with a GPU and on one without.
#include "runtime/devices.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "runtime/error.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

bool has_gpu() { return std::ranges::count_if(list_devices(), &DeviceInfo::usable) > 1; }

// Declared first, because the others load what it expects to be absent.
TEST(Devices, TheCpuLoadsNothingOfCuda) {
  const std::string before = read_bytes("/proc/self/maps");
  EXPECT_THAT(open_device({.device = "cpu", .threads = 1})->description(), StartsWith("cpu"));
  if (before.find("libcuda") != std::string::npos) GTEST_SKIP() << "the driver was loaded before this test";
  EXPECT_THAT(read_bytes("/proc/self/maps"), AllOf(Not(HasSubstr("libcuda")), Not(HasSubstr("libstapes_cuda"))));
}

TEST(Devices, TheListHasTheCpuAndAnAccountOfCuda) {
  const std::vector<DeviceInfo> devices = list_devices();
  ASSERT_GE(devices.size(), 2);
  EXPECT_EQ(devices[0].name, "cpu");
  EXPECT_TRUE(devices[0].usable);
  EXPECT_THAT(devices[1].name, StartsWith("cuda"));
  for (const DeviceInfo& device : devices) {
    EXPECT_NE(device.detail, "");
    std::cout << device.name << (device.usable ? ": " : ", not usable: ") << device.detail << '\n';
  }
}

TEST(Devices, AutoPrefersAGpu) { EXPECT_THAT(open_device({})->description(), StartsWith(has_gpu() ? "cuda:" : "cpu")); }

TEST(Devices, CudaNeverFallsBackToTheCpu) {
  EXPECT_THAT(error_of([] { open_device({.device = "cuda:999"}); }), StartsWith("cannot use cuda:999: "));
  EXPECT_EQ(error_of([] { open_device({.device = "cuda"}); }),
            has_gpu() ? "no error" : "cannot use cuda: " + list_devices()[1].detail);
}

TEST(Devices, AMalformedNameIsWrongUsage) {
  for (const char* name : {"", "gpu", "CUDA", "cuda:", "cuda:-1", "cuda:x", "cuda:0x", "cuda0", "cpu:0"}) {
    EXPECT_THROW(open_device({.device = name}), UsageError) << name;
  }
}

}  // namespace
}  // namespace stapes::test
