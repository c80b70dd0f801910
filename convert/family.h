// How the checkpoints of each architecture name and lay out the weights that its model declares.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "quant/int8.h"

namespace stapes {

// What a module's weight needs to become a matrix [out, in]. Biases need nothing.
enum class Layout : uint8_t {
  plain,
  transposed,     // [in, out], as GPT-2's Conv1D has it
  conv,           // [out, channels, taps]; stored with the taps outermost
  weight_normed,  // conv, as a direction and a length for each tap
  heads,          // plain, from queries, keys and values, whose numbers of heads can differ
  bare,           // a vector that is a parameter itself, and not a module's; it may have more axes, of size 1
};

// Module names, without ".weight" or ".bias". A # stands for a layer's number.
struct Rule {
  std::string_view stored;
  std::vector<std::string_view> sources;  // stacked, if there are several
  Layout layout = Layout::plain;
};

struct Family {
  std::vector<std::string_view> model_types;
  std::vector<std::string_view> prefixes;  // what a model with a head puts before its base model's names
  std::vector<Rule> rules;
  std::vector<const char*> ignored;  // shell patterns for the tensors that inference does not use
  std::vector<const char*> wanted;   // files worth asking the hub for if its cache has only the weights
  Int8Scales int8_scales = Int8Scales::per_row;
  // Beside those that any family may have. They count in the base_id, so a family's list never changes.
  std::vector<const char*> more_tokenizer_files;
  // Its config is all there is: it gives every weight, and the preprocessing.
  bool is_config_only = false;
};

// An Error if there is none.
const Family& family_of(std::string_view model_type);

}  // namespace stapes
