#include "convert/transcode.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <limits>

#include "quant/cast.h"
#include "runtime/error.h"
#include "runtime/files/hasher.h"
#include "runtime/tensor.h"

namespace stapes {
namespace {

// A block fits in the L2 cache, unless it takes more to use whole cache lines of a transposed source.
constexpr int64_t kBlockValues = 1 << 17;
constexpr int64_t kLeastBlockRows = 32;
// Mapped pages count as resident until they are released.
constexpr int64_t kValuesBetweenReleases = 1 << 24;
// More would wait for the disk, and each holds up to one source tensor in memory.
constexpr int kMaxThreads = 4;

// The magnitude from which a value rounds to infinity, or has no int8 code.
float limit_of(DType dtype) {
  if (dtype == DType::f16) return 65520.0F;
  if (dtype == DType::bf16) return 0x1.FFp127F;
  return dtype == DType::i8 ? kInt8Limit : std::numeric_limits<float>::infinity();
}

// Gives `use` each block of rows in turn.
template <class Use>
void for_each_block(const SourceTensor& tensor, const Use& use) {
  const int64_t cols = tensor.cols();
  const int64_t block_rows = std::min(tensor.rows(), std::max(kLeastBlockRows, kBlockValues / cols));
  std::vector<float> buffer(block_rows * cols);
  int64_t unreleased = 0;
  for (int64_t row = 0; row < tensor.rows(); row += block_rows) {
    const auto block = std::span(buffer).first(std::min(block_rows, tensor.rows() - row) * cols);
    tensor.read(row, block);
    use(block);
    unreleased += std::ssize(block);
    if (unreleased < kValuesBetweenReleases) continue;
    tensor.file.release_pages();
    unreleased = 0;
  }
  if (unreleased >= kBlockValues) tensor.file.release_pages();
}

// What folds weight norm into each column: norms[tap] / |direction[:, tap, :]|.
std::vector<float> column_gains(const SourceTensor& direction, std::span<const float> norms) {
  const size_t cols = direction.cols();
  const size_t channels = cols / norms.size();
  std::vector<double> squares(norms.size());
  for_each_block(direction, [&](std::span<const float> block) {
    for (size_t i = 0; i < block.size(); ++i) squares[i % cols / channels] += static_cast<double>(block[i]) * block[i];
  });
  std::vector<float> gains(cols);
  for (size_t col = 0; col < cols; ++col)
    gains[col] = static_cast<float>(norms[col / channels] / std::sqrt(squares[col / channels]));
  return gains;
}

// Converts one weight.
class WeightWriter {
 public:
  WeightWriter(const MappedWeight& weight, const Matrix& layout, ModelFileWriter& file)
      : weight_(weight), layout_(layout), file_(file) {
    if (!weight.norms) return;
    std::vector<float> norms(weight.norms->cols());
    weight.norms->read(0, norms);
    hash(norms);
    gains_ = column_gains(weight.parts.front(), norms);
  }

  void write(std::span<float> block) {
    hash(block);
    if (!gains_.empty()) {
      for (size_t i = 0; i < block.size(); ++i) block[i] *= gains_[i % gains_.size()];
    }
    check_range(block);
    file_.append(weight_.spec.name, encode(block));
  }

  // The sources are hashed and not the result, whose last bits may depend on the machine's math library.
  void write_derived() {
    std::vector<std::vector<float>> sources;
    for (const SourceTensor& part : weight_.parts) {
      part.read(0, sources.emplace_back(part.rows() * part.cols()));
      hash(sources.back());
    }
    std::vector<float> values = blaming(weight_.origin, [&] { return weight_.formula(sources); });
    check_range(values);
    file_.append(weight_.spec.name, encode(values));
  }

  std::string digest() const { return hasher_.hex(); }

 private:
  void hash(std::span<const float> values) {
    halves_.resize(values.size());
    narrow(values, DType::f16, halves_.data());
    hasher_.update(bytes_of(std::span(halves_)));
  }

  void check_range(std::span<const float> values) const {
    const float largest = largest_magnitude(values);
    if (!std::isfinite(largest))
      fail("{} holds {}; the checkpoint is damaged, or its training diverged", weight_.origin,
           std::isnan(largest) ? "a NaN" : "an infinity");
    if (largest >= limit_of(layout_.dtype)) {
      fail("{} reaches {}, which {} cannot hold; convert with --type {}", weight_.origin, largest,
           name_of(layout_.dtype), largest < limit_of(DType::bf16) ? "bf16 or f32" : "f32");
    }
  }

  // As one long row, which is the same bytes.
  Matrix encode(std::span<float> values) {
    Matrix encoded{values.data(), layout_.dtype, 1, std::ssize(values)};
    halves_.resize(values.size());
    if (layout_.dtype == DType::i8) {
      codes_.resize(values.size());
      quantize_int8(values, layout_.group, codes_.data(), halves_.data());
      encoded.data = codes_.data();
      encoded.scales = halves_.data();
      encoded.group = layout_.group;
    } else if (layout_.dtype != DType::f32) {
      const bool is_as_hashed = layout_.dtype == DType::f16 && gains_.empty() && !weight_.formula;
      if (!is_as_hashed) narrow(values, layout_.dtype, halves_.data());
      encoded.data = halves_.data();
    }
    return encoded;
  }

  const MappedWeight& weight_;
  const Matrix& layout_;
  ModelFileWriter& file_;
  Hasher hasher_;
  std::vector<float> gains_;
  std::vector<uint16_t> halves_;
  std::vector<int8_t> codes_;
};

int thread_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(CPU_COUNT(&allowed), kMaxThreads) : kMaxThreads;
}

}  // namespace

std::map<std::string, Matrix> stored_layouts(const std::vector<MappedWeight>& weights, DType type, Int8Scales scales) {
  std::map<std::string, Matrix> layouts;
  for (const MappedWeight& weight : weights) {
    const WeightSpec& spec = weight.spec;
    const DType dtype = size_of(type) < size_of(spec.lowest) ? spec.lowest : type;
    layouts[spec.name] = {.dtype = dtype, .rows = spec.rows, .cols = spec.cols, .group = int8_group(scales, spec.cols)};
  }
  return layouts;
}

std::string transcode(const std::vector<MappedWeight>& weights, const std::map<std::string, Matrix>& layouts,
                      ModelFileWriter& file, const ConvertProgress& progress) {
  uint64_t total = 0;
  std::map<std::string, std::string> digests;  // by name, so that the order in which a model uses them does not count
  for (const auto& [name, layout] : layouts) {
    total += layout.bytes();
    digests[name] = {};
  }
  std::atomic<uint64_t> done = 0;
  std::atomic<size_t> next = 0;
  const auto work = [&](const ConvertProgress& report) {
    try {
      for (size_t i = next++; i < weights.size(); i = next++) {
        const std::string& name = weights[i].spec.name;
        WeightWriter writer(weights[i], layouts.at(name), file);
        if (weights[i].formula) {
          writer.write_derived();
          done += layouts.at(name).bytes();
        } else {
          for (const SourceTensor& part : weights[i].parts) {
            for_each_block(part, [&](std::span<float> block) {
              if (report) report("converting", done, total);
              writer.write(block);
              done += block.size() * size_of(layouts.at(name).dtype);
            });
          }
        }
        digests.at(name) = writer.digest();
      }
    } catch (...) {
      next = weights.size();  // stops the other threads
      throw;
    }
  };
  std::vector<std::future<void>> helpers(thread_count() - 1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, work, ConvertProgress());
  work(progress);
  for (auto& helper : helpers) helper.get();
  if (progress) progress("converting", total, total);

  Hasher hasher;
  for (const auto& [name, digest] : digests) hasher.field(name).field(digest);
  return hasher.hex();
}

}  // namespace stapes
