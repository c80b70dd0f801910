#include "tasks/manifest_run.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>

#include "runtime/error.h"
#include "runtime/files/hasher.h"

namespace stapes {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Finished = std::unordered_map<std::string, Transcript>;  // by id

Json columns_of(const Transcript& transcript) {
  const Hypothesis& h = transcript.hypothesis;
  Json columns = {{"text", transcript.text}, {"tokens", h.tokens}, {"logprob", h.logprob}};
  columns["stop"] = !transcript.error.empty() ? "error" : h.stop == Stop::end ? "end" : "length";
  if (!transcript.error.empty()) columns["error"] = transcript.error;
  return columns;
}

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string fingerprint_of(const Transcriber& transcriber, std::span<const Row> rows) {
  Hasher hasher;
  hasher.field(transcriber.fingerprint());
  for (const Row& row : rows) {
    hasher.field(row.id).field(fs::absolute(row.audio).lexically_normal().string());
    hasher.field(fmt::format("{} {}", row.offset_s, row.duration_s.value_or(-1)));
  }
  return hasher.hex().substr(0, 16);
}

class Journal {
 public:
  Journal(const ManifestOutput& output, std::string fingerprint)
      : manifest_(output.path), path_(output.path.string() + ".partial"), fingerprint_(std::move(fingerprint)) {
    if (output.resume && fs::exists(path_)) {
      read_journal();
    } else if (output.resume && fs::exists(manifest_)) {
      for (const Row& row : read_manifest(manifest_, {.allow_blank_text = true})) {
        recover(row.id, Json::parse(row.origin.columns), manifest_);
      }
    }
    file_.emplace(path_, O_WRONLY | O_CREAT);
    file_->truncate(size_);
  }

  const Transcript* find(const std::string& id) const {
    const auto found = finished_.find(id);
    return found == finished_.end() ? nullptr : &found->second;
  }

  void add(const std::string& id, const Transcript& transcript) {
    Json line = columns_of(transcript);
    line["id"] = id;
    line["run"] = fingerprint_;
    const std::string text = dump(line) + "\n";
    file_->write_at(size_, text);
    size_ += text.size();
  }

  void fill(Row& row, const Transcript& transcript) const {
    if (row.text.size() == 1) row.set("reference", row.text.front());
    if (row.text.size() > 1) row.set("reference", row.text);
    const Json columns = columns_of(transcript);
    for (const auto& [name, value] : columns.items()) row.set_json(name, dump(value));
    row.set("run", fingerprint_);
  }

  void commit(std::span<const Row> rows) {
    write_manifest(manifest_, rows);
    fs::remove(path_);
  }

 private:
  void read_journal() {
    std::istringstream lines(read_file(path_));
    // A crash can cut the last line short.
    for (std::string line; std::getline(lines, line) && !lines.eof(); size_ += line.size() + 1) {
      const Json columns = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!columns.contains("id") || !columns["id"].is_string()) break;
      recover(columns["id"], columns, path_);
    }
  }

  void recover(const std::string& id, const Json& columns, const fs::path& file) {
    if (!columns.contains("run") || columns["run"] != fingerprint_) {
      fail("{}: it was made with another model, other settings or other inputs; drop --resume to start again",
           file.string());
    }
    // CSV holds every cell as a string.
    const auto cell = [&](const char* name) {
      return columns.at(name).is_string() ? Json::parse(columns[name].get<std::string>()) : columns[name];
    };
    try {
      if (columns.at("stop") == "error") return;
      finished_[id] = {
          .text = columns.value("text", ""),
          .hypothesis = {cell("tokens"), cell("logprob"), columns["stop"] == "end" ? Stop::end : Stop::length}};
    } catch (const Json::exception& error) {
      fail("{}: the row {} is damaged ({}); drop --resume to start again", file.string(), id, error.what());
    }
  }

  fs::path manifest_;
  fs::path path_;
  std::string fingerprint_;
  Finished finished_;
  std::optional<Descriptor> file_;
  uint64_t size_ = 0;
};

}  // namespace

void transcribe_rows(Transcriber& transcriber, std::span<const Row> rows, const ManifestOutput& output,
                     const Transcriber::Sink& sink) {
  std::optional<Journal> journal;
  if (!output.path.empty()) journal.emplace(output, fingerprint_of(transcriber, rows));
  std::vector<const Row*> remaining;
  for (const Row& row : rows) {
    if (!journal || !journal->find(row.id)) remaining.push_back(&row);
  }

  std::vector<Row> written;
  size_t next = 0;
  const auto deliver = [&](const Transcript& transcript) {
    if (journal) journal->fill(written.emplace_back(rows[next]), transcript);
    sink(next++, transcript);
  };
  const auto catch_up = [&](const Row* end) {
    while (rows.data() + next < end) deliver(*journal->find(rows[next].id));
  };
  transcriber.run(remaining, [&](size_t index, const Transcript& transcript) {
    catch_up(remaining[index]);
    if (journal) journal->add(remaining[index]->id, transcript);
    deliver(transcript);
  });
  catch_up(rows.data() + rows.size());
  if (journal) journal->commit(written);
}

std::string to_json(std::string_view id, const Transcript& transcript) {
  Json line = {{"id", id}};
  line.update(columns_of(transcript));
  return dump(line);
}

}  // namespace stapes
