#include "models/adapters/shape.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/config.h"
#include "runtime/error.h"

namespace stapes {
namespace {

template <class Enum>
Enum named(std::span<const std::string_view> names, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("its {} is \"{}\", which this version of stapes does not know", what, name);
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

nlohmann::json to_config(const AdapterShape& shape) {
  nlohmann::json config = {{"encoder_width", shape.encoder_width},
                           {"encoder_layer", shape.encoder_layer},
                           {"pool", shape.pool},
                           {"positions", shape.positions}};
  if (shape.mix_layers) config["mix_layers"] = true;
  if (shape.prosody != ProsodyInput::none) config["prosody"] = kProsodyInputs.at(static_cast<size_t>(shape.prosody));
  if (shape.attend_frames) config["attend_frames"] = true;
  for (const AdapterSize& size : kAdapterSizes) {
    if (size.kind == shape.kind) config[size.key] = shape.*size.member;
  }
  return config;
}

AdapterShape read_adapter_shape(std::string_view kind, const nlohmann::json& config) {
  const Config stored(config);
  AdapterShape shape{.kind = named<AdapterKind>(kAdapterKinds, "architecture", kind),
                     .encoder_width = stored.size("encoder_width", 1),
                     .encoder_layer = stored.integer("encoder_layer", 0, 0, Config::kMaxLayers),
                     .mix_layers = stored.flag("mix_layers", false),
                     .pool = stored.size("pool", 1),
                     .positions = stored.flag("positions", false),
                     .prosody = named<ProsodyInput>(kProsodyInputs, "prosody", stored.text("prosody", "none")),
                     .attend_frames = stored.flag("attend_frames", false)};
  for (const AdapterSize& size : kAdapterSizes) {
    if (size.kind == shape.kind) shape.*size.member = stored.integer(size.key, size.least, size.least, size.most);
  }
  return shape;
}

}  // namespace stapes
