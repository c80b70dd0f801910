// Finding and opening the machine's devices.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace stapes {

struct DeviceOptions {
  std::string device = "auto";  // auto, cpu, cuda or cuda:N
  int threads = 0;              // 0: as many as affinity and cgroup limits allow
};

struct DeviceInfo {
  std::string name;  // as --device takes it
  bool usable = false;
  std::string detail;  // what it is, or why it cannot be used
};

std::vector<DeviceInfo> list_devices();

// auto takes the first usable GPU, or else the CPU. A named GPU that cannot be used is an error, never the CPU.
std::unique_ptr<Backend> open_device(const DeviceOptions& options);

}  // namespace stapes
