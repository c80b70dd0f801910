// Symmetric int8: a run of weights shares one f16 scale, and each is rounded to the nearest multiple of it.
#pragma once

#include <cstdint>
#include <span>

namespace stapes {

// A decoder's products are bound by memory, so its finer scales cost little. An encoder's are bound by arithmetic,
// and one scale per row lets them sum a whole row in integers.
enum class Int8Scales : uint8_t { per_group, per_row };

// The largest magnitude that an f16 scale can cover.
inline constexpr float kInt8Limit = 127 * 65504.0F;

// How many weights share a scale: 32, or the whole row if that is asked for or does not divide into groups.
int64_t int8_group(Int8Scales scales, int64_t cols);

// Writes a code for each value and a scale for each group. No value ends further than half its scale from where it was.
//
// The plain scale is the group's largest magnitude over 127. A group of 32 takes a scale near that if it lowers the
// squared error, and moves no value further than the plain one could.
//
// With `importance`, the values are whole rows of that many columns, and each column's squared error counts that much.
// Any group may then take a scale up to 15% wider, to fit the columns that matter.
void quantize_int8(std::span<const float> values, int64_t group, int8_t* codes, uint16_t* scales,
                   std::span<const float> importance = {});

}  // namespace stapes
