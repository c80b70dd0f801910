#include "convert/transcode.h"

#include "quant/cast.h"
#include "runtime/files/hasher.h"

namespace stapes {
namespace {

// Converts one weight.
class WeightWriter {
 public:
  WeightWriter(const MappedWeight& weight, const Matrix& layout, std::span<const float> importance)
      : weight_(weight), layout_(layout), importance_(importance) {}

  // Gives a hash of the source, and not of the result, whose last bits may depend on the machine's math library.
  std::string write(ModelFileWriter& file, const Advance& advance) {
    Hasher hasher;
    const auto append = [&](std::span<const float> values) {
      advance(values.size());
      check_range(weight_, values, layout_.dtype);
      file.append(weight_.spec.name, encode(values));
    };
    stream_weight(weight_, append, [&](std::span<const float> source) {
      halves_.resize(source.size());
      narrow(source, DType::f16, halves_.data());
      hasher.update(bytes_of(std::span(halves_)));
    });
    return hasher.hex();
  }

 private:
  // As one long row, which is the same bytes.
  Matrix encode(std::span<const float> values) {
    Matrix encoded{const_cast<float*>(values.data()), layout_.dtype, 1, std::ssize(values)};
    halves_.resize(values.size());
    if (layout_.dtype == DType::i8) {
      codes_.resize(values.size());
      quantize_int8(values, layout_.group, codes_.data(), halves_.data(), importance_);
      encoded.data = codes_.data();
      encoded.scales = halves_.data();
      encoded.group = layout_.group;
    } else if (layout_.dtype != DType::f32) {
      const bool is_as_hashed = layout_.dtype == DType::f16 && !weight_.norms && !weight_.formula;
      if (!is_as_hashed) narrow(values, layout_.dtype, halves_.data());
      encoded.data = halves_.data();
    }
    return encoded;
  }

  const MappedWeight& weight_;
  const Matrix& layout_;
  std::span<const float> importance_;
  std::vector<uint16_t> halves_;
  std::vector<int8_t> codes_;
};

}  // namespace

std::string transcode(std::span<const MappedWeight> weights, std::span<const StoredWeight> stored,
                      const InputPowers& inputs, ModelFileWriter& file, const ConvertProgress& progress) {
  std::map<std::string, std::string> digests;  // by name, so that the order in which a model uses them does not count
  for (const StoredWeight& weight : stored) digests[weight.name] = {};
  for_each_weight(stored, "converting", progress, [&](size_t i, const Advance& advance) {
    const std::string& name = stored[i].name;
    digests.at(name) = WeightWriter(weights[i], stored[i].layout, powers_of(inputs, name)).write(file, advance);
  });

  Hasher hasher;
  for (const auto& [name, digest] : digests) hasher.field(name).field(digest);
  return hasher.hex();
}

}  // namespace stapes
