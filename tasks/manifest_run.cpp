#include "tasks/manifest_run.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>

#include "runtime/error.h"
#include "runtime/files/hasher.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr size_t kStampDigits = 12;

Json columns_of(const Transcript& transcript) {
  const Hypothesis& h = transcript.hypothesis;
  Json columns = {{"text", transcript.text}, {"tokens", h.tokens}, {"logprob", h.logprob}};
  columns["stop"] = !transcript.error.empty() ? "error" : h.stop == Stop::end ? "end" : "length";
  if (!transcript.error.empty()) columns["error"] = transcript.error;
  return columns;
}

// Changes when the clip's file does. Empty if there is no regular file.
std::string stamp_of(const Row& row) {
  struct stat file{};
  if (row.audio == "-" || stat(row.audio.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return "";
  const std::string facts =
      fmt::format("{} {} {} {} {} {}", fs::path(row.audio).filename().string(), file.st_size, file.st_mtim.tv_sec,
                  file.st_mtim.tv_nsec, row.offset_s, row.duration_s.value_or(-1));
  return Hasher().update(facts).hex().substr(0, kStampDigits);
}

// The input's text becomes "reference", and any other column that a result would replace becomes "input_<name>".
// The output of an earlier run has been through this already, so its results are simply replaced.
void add_results(Row& row, const Json& results) {
  const Json input = Json::parse(row.origin.columns.empty() ? "{}" : row.origin.columns);
  if (input.contains("run") && input.contains("logprob") && input.contains("stop")) {
    if (input.contains("error")) row.set("error", "");
  } else {
    for (const auto& [name, value] : input.items()) {
      const bool replaced = name == "reference" || (name == "text" ? row.text.empty() : results.contains(name));
      if (replaced) row.set_json("input_" + name, to_text(value));
    }
    if (row.text.size() == 1) row.set("reference", row.text.front());
    if (row.text.size() > 1) row.set("reference", row.text);
  }
  for (const auto& [name, value] : results.items()) row.set_json(name, to_text(value));
}

class Journal {
 public:
  Journal(const ManifestOutput& output, const std::string& fingerprint)
      : manifest_(output.path), settings_(fingerprint.substr(0, kStampDigits) + "-") {
    const fs::path path = output.path.string() + ".partial";
    const bool has_journal = fs::exists(path);
    if (output.resume && !has_journal && fs::exists(manifest_)) {
      for (const Row& row : read_manifest(manifest_, {.allow_blank_text = true})) {
        recover(row.id, Json::parse(row.origin.columns), manifest_);
      }
    }
    file_.emplace(path, O_WRONLY | O_CREAT);
    file_->lock_or_fail();
    if (output.resume && has_journal) read_journal();
    file_->truncate(size_);
  }

  // Whether an earlier run finished this row. A clip that has since changed is done again; one that is gone is not.
  bool has(const Row& row) const {
    const auto found = finished_.find(row.id);
    if (found == finished_.end()) return false;
    const std::string stamp = stamp_of(row);
    std::error_code absent;
    return stamp.empty() ? row.audio != "-" && !fs::exists(row.audio, absent) : found->second.run == settings_ + stamp;
  }
  const Transcript& transcript(const Row& row) const { return finished_.at(row.id).transcript; }

  void add(const Row& row, const Transcript& transcript) {
    finished_[row.id] = {transcript, settings_ + stamp_of(row)};
    Json line = results(row);
    line["id"] = row.id;
    const std::string text = to_text(line) + "\n";
    file_->write_at(size_, text);
    size_ += text.size();
  }

  void commit(std::vector<Row> rows) {
    for (Row& row : rows) add_results(row, results(row));
    write_manifest(manifest_, rows);
    fs::remove(file_->path());
  }

 private:
  struct Entry {
    Transcript transcript;
    std::string run;
  };

  Json results(const Row& row) const {
    const Entry& entry = finished_.at(row.id);
    Json columns = columns_of(entry.transcript);
    columns.update(Json{{"seconds", entry.transcript.seconds}, {"run", entry.run}});
    return columns;
  }

  void read_journal() {
    std::istringstream lines(read_file(file_->path()));
    // A crash can cut the last line short.
    for (std::string line; std::getline(lines, line) && !lines.eof(); size_ += line.size() + 1) {
      const Json columns = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!columns.contains("id") || !columns["id"].is_string()) break;
      recover(columns["id"], columns, file_->path());
    }
  }

  void recover(const std::string& id, const Json& columns, const fs::path& file) {
    // CSV holds every cell as a string.
    const auto cell = [&](const char* name) {
      return columns.at(name).is_string() ? Json::parse(columns[name].get<std::string>()) : columns[name];
    };
    try {
      const std::string run = columns.value("run", "");
      if (!run.starts_with(settings_)) {
        fail("{}: it was made with another model or other settings; drop --resume to start again", file.string());
      }
      if (columns.at("stop") == "error") return;
      const Hypothesis hypothesis{cell("tokens"), cell("logprob"), columns["stop"] == "end" ? Stop::end : Stop::length};
      finished_[id] = {{columns.value("text", ""), hypothesis, cell("seconds")}, run};
    } catch (const Json::exception& error) {
      fail("{}: the row {} is damaged ({}); drop --resume to start again", file.string(), id, error.what());
    }
  }

  fs::path manifest_;
  std::string settings_;                             // how "run" starts
  std::unordered_map<std::string, Entry> finished_;  // by id
  std::optional<Descriptor> file_;
  uint64_t size_ = 0;
};

}  // namespace

void transcribe_rows(Transcriber& transcriber, std::span<const Row> rows, const ManifestOutput& output,
                     const Transcriber::Sink& sink) {
  std::optional<Journal> journal;
  if (!output.path.empty()) journal.emplace(output, transcriber.fingerprint());
  std::vector<const Row*> remaining;
  for (const Row& row : rows) {
    if (!journal || !journal->has(row)) remaining.push_back(&row);
  }

  size_t next = 0;
  const auto catch_up = [&](const Row* end) {
    for (; rows.data() + next < end; ++next) sink(next, journal->transcript(rows[next]));
  };
  transcriber.run(remaining, [&](size_t index, const Transcript& transcript) {
    catch_up(remaining[index]);
    if (journal) journal->add(*remaining[index], transcript);
    sink(next++, transcript);
  });
  catch_up(rows.data() + rows.size());
  if (journal) journal->commit({rows.begin(), rows.end()});
}

std::string to_json(std::string_view id, const Transcript& transcript) {
  Json line = {{"id", id}};
  line.update(columns_of(transcript));
  return to_text(line);
}

}  // namespace stapes
