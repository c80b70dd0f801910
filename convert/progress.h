// How downloads and conversions tell their caller how far they are.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace stapes {

// `task` reads like "downloading model.safetensors"; `done` and `total` are bytes, and the last call for a task has
// them equal. It is called on the caller's thread. It may be empty, and may throw to cancel the work.
using ConvertProgress = std::function<void(std::string_view task, uint64_t done, uint64_t total)>;

}  // namespace stapes
