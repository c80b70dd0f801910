// Everything that decides which weights an adapter has and what it reads.
#pragma once

#include <array>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace stapes {

enum class AdapterKind : uint8_t { cross_attention, qformer, stack };
inline constexpr std::array<std::string_view, 3> kAdapterKinds = {"cross_attention", "qformer", "stack"};

// The measurements of a clip that an adapter is told, beside the encoder's frames. Most encoders discard loudness.
enum class ProsodyInput : uint8_t { none, loudness, all };
inline constexpr std::array<std::string_view, 3> kProsodyInputs = {"none", "loudness", "all"};
inline constexpr int kProsodyWidth = 96;

struct AdapterShape {
  AdapterKind kind = AdapterKind::cross_attention;
  int encoder_width = 0;
  int encoder_layer = 0;    // the state that it reads; the encoder's layer count is its output
  bool mix_layers = false;  // whether it reads a learned sum of the states up to that one
  int pool = 1;             // encoder frames averaged into each frame that the adapter sees
  bool positions = true;    // whether those frames are told where in the clip they are
  ProsodyInput prosody = ProsodyInput::none;

  int lstm_layers = 2;
  int lstm_width = 64;
  int qformer_layers = 2;
  int qformer_width = 256;
  int vector_tokens = 2;
  int prefix = 8;
  bool attend_frames = false;

  int stack = 2;
  int stack_width = 512;

  int states() const { return mix_layers ? encoder_layer + 1 : 1; }
  int32_t pooled(int32_t frames) const { return (frames + pool - 1) / pool; }
  int feature_width() const { return states() * encoder_width; }

  bool operator==(const AdapterShape&) const = default;
};

// A size that only one kind of adapter has. Its flag is its key, with hyphens.
struct AdapterSize {
  const char* key;
  int AdapterShape::* member;
  AdapterKind kind;
  int least, most, multiple_of;
  const char* meaning;
};

// Both attention layers have 8 heads, of a size that every back end's kernels take.
inline constexpr std::array kAdapterSizes = {
    AdapterSize{"lstm_layers", &AdapterShape::lstm_layers, AdapterKind::qformer, 0, 16, 1,
                "BLSTM layers of the aggregation module; 0 leaves the module out"},
    AdapterSize{"lstm_width", &AdapterShape::lstm_width, AdapterKind::qformer, 8, 512, 8, "Of each direction"},
    AdapterSize{"qformer_layers", &AdapterShape::qformer_layers, AdapterKind::qformer, 1, 48, 1, "Q-Former layers"},
    AdapterSize{"qformer_width", &AdapterShape::qformer_width, AdapterKind::qformer, 16, 1024, 16, "Of those layers"},
    AdapterSize{"vector_tokens", &AdapterShape::vector_tokens, AdapterKind::qformer, 1, 256, 1,
                "Tokens that the speech vector is expanded to"},
    AdapterSize{"prefix", &AdapterShape::prefix, AdapterKind::qformer, 1, 256, 1, "Embeddings put before the text"},
    AdapterSize{"stack", &AdapterShape::stack, AdapterKind::stack, 1, 64, 1, "Frames in each embedding of the prefix"},
    AdapterSize{"stack_width", &AdapterShape::stack_width, AdapterKind::stack, 1, 16384, 1,
                "Of each frame in a stack"}};

inline std::string_view name_of(AdapterKind kind) { return kAdapterKinds.at(static_cast<size_t>(kind)); }

// The config in an adapter's file: the fields that its kind has. A value out of range is an Error that names it.
nlohmann::json to_config(const AdapterShape& shape);
AdapterShape read_adapter_shape(std::string_view kind, const nlohmann::json& config);

}  // namespace stapes
