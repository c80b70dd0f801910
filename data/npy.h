// NumPy's array file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

namespace stapes {

// Writes row-major f32 values of any shape. The file appears whole or not at all.
void write_npy(const std::filesystem::path& path, std::span<const int64_t> shape, std::span<const float> values);

}  // namespace stapes
