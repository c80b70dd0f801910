// The values of mapped weights, a few rows at a time and on a few threads.
#pragma once

#include "convert/mapping.h"
#include "convert/progress.h"
#include "convert/stored_weight.h"

namespace stapes {

using UseValues = std::function<void(std::span<const float>)>;

// Gives `use` whole rows of the weight in order, or the parts of a stacked vector.
// `see_source` gets each run of the checkpoint's values as it is read.
void stream_weight(const MappedWeight& weight, const UseValues& use, const UseValues& see_source = {});

// Gives the largest magnitude. A value that is not finite, or that the type cannot hold, is an Error that names the
// tensor.
float check_range(const MappedWeight& weight, std::span<const float> values, DType dtype);

// Counts that many more values of the current weight as done. It throws if the work is cancelled.
using Advance = std::function<void(size_t values)>;

// Calls `work` once for each weight, several at a time.
void for_each_weight(std::span<const StoredWeight> weights, std::string_view task, const ConvertProgress& progress,
                     const std::function<void(size_t index, const Advance&)>& work);

}  // namespace stapes
