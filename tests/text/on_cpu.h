// A context on the CPU, with a cache of its own and a reporter that keeps its notes.
#pragma once

#include "runtime/devices.h"
#include "tasks/model.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/support.h"

namespace stapes::test {

class OnCpu : public testing::Test, public Reporter {
 public:
  void note(std::string_view line) override { notes.append(line).append("\n"); }

  static std::string tiny(const std::string& name) { return fixture("reference/models/" + name).string(); }

  ScratchDir dir;
  ScopedVariable cache{"STAPES_CACHE", (dir / "cache").string()};
  std::unique_ptr<Backend> backend = open_device({.device = "cpu", .threads = 1});
  Context context{*backend, *this, DType::f32};
  std::string notes;
};

}  // namespace stapes::test
