// The files' layout is in wndb(5WN).
#include "tasks/metrics/wordnet.h"

#include <charconv>

#include "data/text.h"
#include "runtime/error.h"

namespace stapes {
namespace {

// NLTK's, which add "ves>f" to those of morphy(7WN).
constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
    {"noun", "s> ses>s ves>f xes>x zes>z ches>ch shes>sh men>man ies>y"},
    {"verb", "s> ies>y es>e es> ed>e ed> ing>e ing>"},
    {"adj", "er> est> er>e est>e"},
    {"adv", ""}};

std::string_view before(std::string_view text, char end) { return text.substr(0, text.find(end)); }

// A binary search of sorted lines for the one whose first word this is. Empty if there is none.
std::string_view find_line(std::string_view lines, std::string_view word) {
  while (!lines.empty()) {
    const size_t start = lines.substr(0, lines.size() / 2).rfind('\n') + 1;  // npos + 1 is 0.
    const std::string_view line = before(lines.substr(start), '\n');
    const std::string_view key = before(line, ' ');
    if (key == word) return line;
    lines = key < word ? lines.substr(std::min(start + line.size() + 1, lines.size())) : lines.substr(0, start);
  }
  return {};
}

// A number in a line of the file. It counts or points into something, so it has a limit.
size_t number_at(std::span<const std::string_view> fields, size_t index, int base, size_t limit,
                 const MappedFile& file) {
  size_t number = SIZE_MAX;
  if (index < fields.size()) std::from_chars(fields[index].begin(), fields[index].end(), number, base);
  if (number > limit) fail("{}: not a WordNet database file, or a damaged one", file.path().string());
  return number;
}

}  // namespace

std::filesystem::path WordNet::folder() { return environment("WNSEARCHDIR").value_or("/usr/share/wordnet"); }

bool WordNet::is_installed() {
  std::error_code unreadable;
  return std::filesystem::exists(folder() / "index.noun", unreadable);
}

WordNet::WordNet() {
  for (const auto& [name, endings] : kEndings) {
    PartOfSpeech part{.index = MappedFile(folder() / fmt::format("index.{}", name)),
                      .data = MappedFile(folder() / fmt::format("data.{}", name)),
                      .exception_list = MappedFile(folder() / fmt::format("{}.exc", name)),
                      .endings = endings};
    for (const std::string_view line : split_lines(part.exception_list.bytes())) {
      const std::string_view form = before(line, ' ');
      part.exceptions[form] = line.substr(form.size());  // Of two lines for one form, NLTK keeps the last.
    }
    parts_.push_back(std::move(part));
  }
}

std::vector<std::string> WordNet::PartOfSpeech::forms_of(std::string_view word) const {
  std::vector<std::string> forms = {std::string(word)};
  if (const auto listed = exceptions.find(word); listed != exceptions.end()) {
    for (const std::string_view base : split_words(listed->second)) forms.emplace_back(base);
    return forms;
  }
  for (const std::string_view rule : split_words(endings)) {
    const std::string_view ending = before(rule, '>');
    if (!word.ends_with(ending)) continue;
    forms.push_back(std::string(word.substr(0, word.size() - ending.size())).append(rule.substr(ending.size() + 1)));
  }
  return forms;
}

void WordNet::PartOfSpeech::append_synonyms(std::vector<std::string>& words, std::string_view form) const {
  if (form.empty()) return;  // It would find the licence, whose lines start with a space.
  const std::vector<std::string_view> entry = split_words(find_line(index.bytes(), form));
  if (entry.empty()) return;
  const size_t synsets = number_at(entry, 2, 10, entry.size(), index);
  for (size_t i = entry.size() - synsets; i < entry.size(); ++i) {
    const size_t offset = number_at(entry, i, 10, data.bytes().size(), data);
    const std::vector<std::string_view> synset = split_words(before(data.bytes().substr(offset), '\n'));
    constexpr size_t kFirstWord = 4;  // Each word is followed by a number.
    const size_t count =
        number_at(synset, kFirstWord - 1, 16, (synset.size() - std::min(synset.size(), kFirstWord)) / 2, data);
    for (size_t k = 0; k < count; ++k) {
      const std::string_view word = before(synset[kFirstWord + 2 * k], '(');  // An adjective may end in "(p)".
      if (word.find('_') == std::string_view::npos) words.emplace_back(word);
    }
  }
}

std::vector<std::string> WordNet::synonyms(std::string_view word) const {
  std::vector<std::string> words;
  for (const PartOfSpeech& part : parts_) {
    for (const std::string& form : part.forms_of(word)) part.append_synonyms(words, form);
  }
  return words;
}

}  // namespace stapes
