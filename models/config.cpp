#include "models/config.h"

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/error.h"

namespace stapes {

using nlohmann::json;

namespace {

bool is_within(const json& value, int least, int most) {
  return value.is_number_integer() && value >= least && value <= most;
}

}  // namespace

void Config::refuse(const char* key, std::string_view expected) const {
  fail("the config's {}{} is {:.80}, but stapes needs {}", path_, key, has(key) ? json_[key].dump() : "not set",
       expected);
}

bool Config::has(const char* key) const { return json_.contains(key) && !json_[key].is_null(); }

Config Config::section(const char* key) const {
  static const json kEmpty = json::object();
  if (has(key) && !json_[key].is_object()) refuse(key, "an object");
  Config inner(has(key) ? json_[key] : kEmpty);
  inner.path_ = fmt::format("{}{}.", path_, key);
  return inner;
}

int Config::integer(const char* key, int fallback, int least, int most) const {
  if (!has(key)) return fallback;
  if (!is_within(json_[key], least, most)) refuse(key, fmt::format("a whole number from {} to {}", least, most));
  return json_[key];
}

std::vector<int> Config::integers(const char* key, std::vector<int> fallback, int least, int most) const {
  if (!has(key)) return fallback;
  const json list = json_[key].is_array() ? json_[key] : json::array({json_[key]});
  if (list.size() > kMaxLayers ||
      !std::ranges::all_of(list, [&](const json& item) { return is_within(item, least, most); })) {
    refuse(key, fmt::format("a list of whole numbers from {} to {}", least, most));
  }
  return list;
}

float Config::number(const char* key, float fallback) const {
  if (!has(key)) return fallback;
  if (!json_[key].is_number()) refuse(key, "a number");
  return json_[key];
}

double Config::positive(const char* key, std::optional<double> fallback) const {
  if (!has(key) && fallback) return *fallback;
  using Limits = std::numeric_limits<float>;
  if (!has(key) || !json_[key].is_number() || json_[key] < Limits::min() || json_[key] > Limits::max()) {
    refuse(key, "a number above 0");
  }
  return json_[key];
}

bool Config::flag(const char* key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!json_[key].is_boolean()) refuse(key, "true or false");
  return json_[key];
}

std::string Config::text(const char* key, const std::string& fallback) const {
  if (!has(key)) return fallback;
  if (!json_[key].is_string()) refuse(key, "a string");
  return json_[key];
}

Activation Config::activation(const char* key, const std::string& fallback) const {
  using enum Activation;
  static const std::map<std::string, Activation> kByName = {{"gelu", gelu},
                                                            {"gelu_python", gelu},
                                                            {"gelu_new", gelu_tanh},
                                                            {"gelu_fast", gelu_tanh},
                                                            {"gelu_pytorch_tanh", gelu_tanh},
                                                            {"relu", relu},
                                                            {"silu", silu},
                                                            {"swish", silu},
                                                            {"tanh", tanh},
                                                            {"sigmoid", sigmoid}};
  const auto found = kByName.find(text(key, fallback));
  if (found == kByName.end()) refuse(key, "gelu, gelu_new, relu, silu, tanh or sigmoid");
  return found->second;
}

AttentionShape Config::heads(const char* key, int fallback, int width) const {
  const int count = size(key, fallback);
  if (width % count != 0) refuse(key, fmt::format("a number that divides the width, {}", width));
  return {.heads = count, .kv_heads = count, .head_dim = width / count};
}

bool Config::has_architecture_ending_in(std::string_view suffix) const {
  return has("architectures") && std::ranges::any_of(json_["architectures"], [&](const json& name) {
           return name.is_string() && name.get_ref<const std::string&>().ends_with(suffix);
         });
}

void Config::expect(const char* key, std::string_view supported) const {
  if (has(key) && json_[key] != json::parse(supported))
    refuse(key, fmt::format("{}: the option is not supported", supported));
}

}  // namespace stapes
