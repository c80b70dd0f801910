// Checks on an output's path, made before the work so that neither the work nor a file is lost.
#pragma once

#include <filesystem>
#include <span>

namespace stapes {

// The path must not be a folder or one of the inputs, and a file must be possible there. Creates the folders above it.
void require_writable(const std::filesystem::path& output, std::span<const std::filesystem::path> inputs);
// An adapter or a checkpoint cannot be made again from the inputs, so only --force may replace one.
void require_not_trained(const std::filesystem::path& output);

}  // namespace stapes
