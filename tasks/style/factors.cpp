#include "tasks/style/factors.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/manifest_keys.h"
#include "data/table.h"
#include "data/text.h"
#include "tasks/style/transcripts.h"

namespace stapes {
namespace {

// Beyond these, a column is a description or a measurement, and no class.
constexpr size_t kMaxClasses = 32;
constexpr size_t kMaxClassWords = 4;

// In each list the first word is the usual one, and the rest are other spellings of it.
struct Spellings {
  std::string_view names;
  std::vector<std::string_view> values;
};

constexpr std::string_view kNormal = "normal mid medium middle moderate average regular neutral";
const std::array<Spellings, kVoiceFactors.size()> kSpellings = {{
    {"gender sex",
     {"female f woman women girl feminine female_feminine", "male m man men boy masculine male_masculine"}},
    {"pitch", {"low deep low_pitch low_pitched", kNormal, "high high_pitch high_pitched"}},
    {"speed speaking_speed speaking_rate speech_rate speech_speed rate tempo pace",
     {"slow low slowly", kNormal, "fast high quick quickly rapid"}},
    {"volume energy loudness", {"low quiet soft", kNormal, "high loud"}},
}};

bool lists(std::string_view words, std::string_view word) {
  for (size_t at = 0; at < words.size();) {
    const size_t end = std::min(words.find(' ', at), words.size());
    if (words.substr(at, end - at) == word) return true;
    at = end + 1;
  }
  return false;
}

std::string first_word(std::string_view words) { return std::string(words.substr(0, words.find(' '))); }

const Spellings* spellings_of(std::string_view folded_name) {
  const auto found = std::ranges::find_if(kSpellings, [&](const Spellings& s) { return lists(s.names, folded_name); });
  return found == kSpellings.end() ? nullptr : &*found;
}

std::optional<std::string> usual_value(const Spellings& spellings, std::string_view value) {
  const std::string folded = fold_column_name(value);
  for (const std::string_view words : spellings.values) {
    if (lists(words, folded)) return first_word(words);
  }
  return std::nullopt;
}

bool is_blank(std::string_view value) {
  return value.empty() || lists("unknown n/a nan null _ do_not_wish_to_say", fold_column_name(value));
}

bool is_class(std::string_view value) {
  const bool is_measurement = parse_number(value) && value.find('.') != std::string_view::npos;
  return !is_measurement && !value.starts_with('[') && !value.starts_with('{') &&
         split_words(value).size() <= kMaxClassWords;
}

// As `known` spells it. Absent if it is no class of a known factor.
std::optional<std::string> known_value(const FactorValues& known, const std::string& name, std::string_view value) {
  const auto values = known.find(name);
  if (values == known.end()) return std::nullopt;
  const std::string folded = fold_column_name(value);
  for (const std::string& spelling : values->second) {
    if (fold_column_name(spelling) == folded) return spelling;
  }
  if (spellings_of(name) || !is_class(value)) return std::nullopt;
  return std::string(value);
}

// In the output of a style adapter, `factors` is only the adapter's guess, and those of its input have moved.
Factors given_factors(const Row& row, std::map<std::string, std::string>& columns) {
  Factors given;
  if (columns["factors_source"] != "text") {
    given = row.factors;
  } else if (const auto moved = nlohmann::json::parse(columns["input_factors"], nullptr, false); moved.is_object()) {
    for (const auto& [name, value] : moved.items()) {
      given.emplace_back(name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  for (const char* name : {"emotion", "intensity", "accent"}) given.emplace_back(name, columns[name]);
  return given;
}

}  // namespace

std::optional<std::string> value_of(const Factors& factors, std::string_view name) {
  const auto found = std::ranges::find(factors, name, &Factors::value_type::first);
  return found == factors.end() ? std::nullopt : std::optional(found->second);
}

void sort_factors(Factors& factors) {
  std::ranges::sort(factors, {}, [](const auto& factor) {
    return std::pair(std::ranges::find(kVoiceFactors, factor.first), std::string_view(factor.first));
  });
}

Factors stated_factors(const Row& row, const FactorValues& known) {
  Factors factors;
  const auto add = [&](const std::string& name, const std::optional<std::string>& value) {
    if (value && !value_of(factors, name)) factors.emplace_back(name, *value);
  };
  std::map<std::string, std::string> columns = row.columns();
  for (const auto& [written, cell] : given_factors(row, columns)) {
    const std::string folded = fold_column_name(written);
    const std::string_view value = trim(cell);
    if (folded.empty() || is_blank(value) || lists("transcript transcription text sentence", folded)) continue;
    const Spellings* spellings = spellings_of(folded);
    const std::string name = spellings ? first_word(spellings->names) : folded;
    if (spellings) add(name, usual_value(*spellings, value));
    if (spellings && parse_number(value)) continue;
    add(name, known.empty() ? std::optional(std::string(value)) : known_value(known, name, value));
  }
  for (const auto& [name, value] : columns) {
    if (const Spellings* spellings = spellings_of(name))
      add(first_word(spellings->names), usual_value(*spellings, value));
  }
  sort_factors(factors);
  return factors;
}

Factors factors_of(const Row& row, const FactorValues& known) {
  Factors factors = stated_factors(row, known);

  for (const std::string& text : row.text) {
    for (auto& factor : read_factors(text, known)) {
      if (!value_of(factors, factor.first)) factors.push_back(std::move(factor));
    }
  }
  sort_factors(factors);
  return factors;
}

std::vector<Factors> true_factors(std::span<const Row> rows, const FactorValues& known) {
  const std::vector<bool> is_captioned = are_captioned(rows);
  std::vector<Factors> truths;
  truths.reserve(rows.size());
  for (const Row& row : rows) truths.push_back(stated_factors(row, known));

  for (size_t i = 0; i < rows.size(); ++i) {
    if (is_captioned[i] || truths[i].empty()) truths[i] = factors_of(rows[i], known);
  }
  return truths;
}

FactorValues factor_values(std::span<const Row> rows, Reporter* reporter) {
  struct Seen {
    std::map<std::string, std::string> spellings;  // the first of each, by its folded form
    size_t rows = 0;
    bool are_classes = true;
  };
  std::map<std::string, Seen> factors;
  for (const Factors& truth : true_factors(rows)) {
    for (const auto& [name, value] : truth) {
      Seen& seen = factors[name];
      if (!is_class(value)) {
        seen.are_classes = seen.are_classes && spellings_of(name) != nullptr;
        continue;
      }
      ++seen.rows;
      if (seen.spellings.size() <= kMaxClasses) seen.spellings.emplace(fold_column_name(value), value);
    }
  }
  FactorValues values;
  for (const auto& [name, seen] : factors) {
    const bool names_each_row = seen.rows >= 10 && seen.spellings.size() == seen.rows;
    if (!seen.are_classes || seen.rows == 0 || seen.spellings.size() > kMaxClasses || names_each_row) {
      if (reporter)
        reporter->note(fmt::format("{} is not used as a factor: it is not at most {} short classes that rows share",
                                   name, kMaxClasses));
      continue;
    }
    for (const auto& [folded, spelling] : seen.spellings) values[name].push_back(spelling);
    std::ranges::sort(values[name]);
  }
  return values;
}

}  // namespace stapes
