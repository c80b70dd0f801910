#include "tasks/style/transcripts.h"

#include <algorithm>

#include "data/text.h"
#include "tasks/style/factors.h"

namespace stapes {
namespace {

bool has_text(const Row& row) { return !row.text.empty() && !trim(row.text.front()).empty(); }

bool is_generated(const Row& row) { return row.columns()[kTextSource] == "generated"; }

bool describes_a_voice(const Row& row) {
  FactorValues stated;
  for (const auto& [name, value] : stated_factors(row)) stated[name] = {value};
  const Factors named = read_factors(row.text.front(), stated);
  return std::ranges::any_of(named, [](const auto& factor) { return factor.first != "gender"; });
}

// One sentence in a novel may well say "slowly", but most do not, so a manifest is judged as a whole.
bool holds_captions(std::span<const Row> rows) {
  constexpr size_t kSample = 200;
  size_t texts = 0, captions = 0;
  for (size_t i = 0; i < rows.size(); i += rows.size() / kSample + 1) {
    if (!has_text(rows[i]) || is_generated(rows[i])) continue;
    ++texts;
    captions += describes_a_voice(rows[i]) ? 1 : 0;
  }
  return 2 * captions > texts;
}

std::string transcript_of(const Row& row, bool text_is_caption) {
  std::map<std::string, std::string> columns = row.columns();
  if (!trim(columns["transcript"]).empty()) return columns["transcript"];
  if (const std::optional<std::string> words = value_of(row.factors, "transcript")) return *words;
  if (!has_text(row) || text_is_caption) return "";
  const auto gave_text = [&](const char* name) { return columns[name] == row.text.front(); };
  const bool is_other_text = std::ranges::any_of(std::array{"caption", "translation", "tgt_text"}, gave_text) &&
                             std::ranges::none_of(std::array{"text", "sentence", "transcription"}, gave_text);
  return is_other_text ? "" : row.text.front();
}

}  // namespace

std::vector<bool> are_captioned(std::span<const Row> rows) {
  std::vector<bool> captioned;
  while (!rows.empty()) {
    const auto is_elsewhere = [&](const Row& row) { return row.origin.file != rows.front().origin.file; };
    const std::span<const Row> manifest(rows.begin(), std::ranges::find_if(rows, is_elsewhere));
    const bool all_are = holds_captions(manifest);
    for (const Row& row : manifest) captioned.push_back(has_text(row) && (all_are || is_generated(row)));
    rows = rows.subspan(manifest.size());
  }
  return captioned;
}

std::vector<std::string> transcripts_of(std::span<const Row> rows) {
  const std::vector<bool> captioned = are_captioned(rows);
  std::vector<std::string> transcripts(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) transcripts[i] = transcript_of(rows[i], captioned[i]);
  return transcripts;
}

}  // namespace stapes
