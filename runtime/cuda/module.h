// What libstapes_cuda.so offers the program that loads it. Both come from one build, so C++ types cross freely.
#pragma once

#include "runtime/devices.h"

namespace stapes::cuda {

// Every card, usable or not; or one entry named "cuda" that says why there is none.
std::vector<DeviceInfo> list_cards();
// The card must be one that list_cards calls usable.
std::unique_ptr<Backend> open_card(int index);

struct Module {
  decltype(&cuda::list_cards) list_cards;
  decltype(&cuda::open_card) open_card;
};

constexpr const char* kModuleFile = "libstapes_cuda.so";
constexpr const char* kModuleSymbol = "stapes_cuda_module";

}  // namespace stapes::cuda
