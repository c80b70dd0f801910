// Reads a Hugging Face config.json, which leaves out the keys that have their default values.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "kernels/types.h"

namespace stapes {

// Each getter takes the default of transformers. A value of the wrong type or range is an Error that names the key.
class Config {
 public:
  static constexpr int kMaxSize = 1 << 20;
  static constexpr int kMaxLayers = 1024;

  explicit Config(const nlohmann::json& json) : json_(json) {}

  bool has(const char* key) const;
  // The object under a key, which is empty if the key is absent.
  Config section(const char* key) const;
  int integer(const char* key, int fallback, int least, int most) const;
  int size(const char* key, int fallback) const { return integer(key, fallback, 1, kMaxSize); }
  // A list, or one number standing for a list of one.
  std::vector<int> integers(const char* key, std::vector<int> fallback, int least, int most) const;
  float number(const char* key, float fallback) const;
  // Above 0, and within the range of f32. With no fallback, the key must be there.
  double positive(const char* key, std::optional<double> fallback = {}) const;
  bool flag(const char* key, bool fallback) const;
  std::string text(const char* key, const std::string& fallback) const;
  Activation activation(const char* key, const std::string& fallback) const;
  // Full attention with this many heads, which must divide the width.
  AttentionShape heads(const char* key, int fallback, int width) const;
  bool has_architecture_ending_in(std::string_view suffix) const;

  // Refuses an option that stapes does not implement, unless it is absent, null or at the value given as JSON.
  void expect(const char* key, std::string_view supported) const;
  [[noreturn]] void refuse(const char* key, std::string_view expected) const;

 private:
  const nlohmann::json& json_;
  std::string path_;  // the keys above this object, each with a dot after it
};

}  // namespace stapes
