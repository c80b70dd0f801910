#include "convert/hub_client.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <thread>
#include <utility>

#include "runtime/files/file.h"

namespace stapes {
namespace fs = std::filesystem;
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxRetries = 4;

std::optional<uint64_t> leading_number(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

// The default is huggingface_hub's. libcurl refuses more than 24 days.
long timeout_seconds(const char* variable) {
  return static_cast<long>(
      std::clamp<uint64_t>(leading_number(environment(variable).value_or("")).value_or(10), 1, 86400));
}

std::optional<std::string> read_token() {
  std::optional<std::string> token = environment("HF_TOKEN");
  if (!token) token = environment("HUGGING_FACE_HUB_TOKEN");
  if (!token) {
    const fs::path file = environment("HF_TOKEN_PATH").value_or(hub_home() / "token");
    std::error_code absent;
    if (fs::is_regular_file(file, absent)) token = read_file(file);
  }
  if (token) std::erase_if(*token, [](unsigned char c) { return c <= ' '; });
  return token == "" ? std::nullopt : token;
}

// The hub's answer becomes a name in the cache.
std::string as_file_name(std::string value, std::string_view header, const std::string& url) {
  if (value.starts_with("W/")) value.erase(0, 2);
  std::erase(value, '"');
  if (value.empty() || value.size() > 128 || value.starts_with('.') || url_escape(value) != value) {
    fail("{}: the answer has no usable {} header; check that HF_ENDPOINT names a Hugging Face hub", url, header);
  }
  return value;
}

std::string reason_for(const HttpResponse& response) {
  if (!response.failure.empty()) return response.failure;
  const std::string detail = response.header("x-error-message");
  return fmt::format("HTTP {}{}{:.200}", response.status, detail.empty() ? "" : ": ", detail);
}

// Decides whether to try again, and waits first.
class Retries {
 public:
  bool after(const HttpResponse& response) {
    const bool is_busy = response.status == 408 || response.status == 429 || response.status >= 500;
    // A machine with no network should say so at once.
    was_connected_ |= response.was_connected;
    if (!(is_busy || (!response.failure.empty() && was_connected_)) || failures_ == kMaxRetries) return false;
    const auto asked = leading_number(response.header("retry-after"));
    std::this_thread::sleep_for(
        std::chrono::milliseconds(asked ? std::min<uint64_t>(*asked, 60) * 1000 : 250 << failures_));
    ++failures_;
    return true;
  }

  // A long download may break off any number of times, as long as it gets further.
  void note_progress() { failures_ = 0; }

 private:
  int failures_ = 0;
  bool was_connected_ = false;
};

// Where the body belongs in the file. A server may ignore a range and send everything.
uint64_t body_offset(const HttpResponse& response) {
  const std::string range = response.header("content-range");  // "bytes 100-199/200"
  return response.status == 206 ? leading_number(range.substr(range.find(' ') + 1)).value_or(UINT64_MAX) : 0;
}

}  // namespace

fs::path hub_home() {
  const auto home = environment("HF_HOME");
  return home ? fs::path(*home) : user_cache_dir() / "huggingface";
}

HubClient::HubClient()
    : endpoint_(environment("HF_ENDPOINT").value_or("https://huggingface.co")), token_(read_token()) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
}

HttpResponse HubClient::follow_redirects(HttpRequest request) {
  const std::string first_url = request.url;
  std::map<std::string, std::string> hub_headers;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    HttpRequest sent = request;
    // Large files are on other hosts, which must not see the token.
    if (token_ && request.url.starts_with(endpoint_ + "/")) sent.headers.push_back("Authorization: Bearer " + *token_);
    HttpResponse response = http_.send(sent);
    for (const auto& [name, value] : hub_headers) response.headers[name] = value;
    const bool says_enough = !request.receive && response.headers.contains("x-linked-size");
    if (response.redirect.empty() || !response.failure.empty() || says_enough) return response;
    if (request.url.starts_with("https:") && !response.redirect.starts_with("https:")) {
      fail("{}: redirects to an address that is not HTTPS", first_url);
    }
    for (const char* name : {"x-repo-commit", "x-linked-etag"}) {
      if (response.headers.contains(name)) hub_headers[name] = response.header(name);
    }
    request.url = response.redirect;
  }
  fail("{}: redirects more than {} times", first_url, kMaxRedirects);
}

std::optional<RemoteFile> HubClient::find(const std::string& repo, const std::string& revision,
                                          const std::string& name) {
  const auto url_at = [&](const std::string& at) {
    return fmt::format("{}/{}/resolve/{}/{}", endpoint_, repo, url_escape(at), url_escape(name, "/"));
  };
  const HttpRequest request{.url = url_at(revision), .timeout_seconds = timeout_seconds("HF_HUB_ETAG_TIMEOUT")};
  HttpResponse response = follow_redirects(request);
  for (Retries retries; retries.after(response);) response = follow_redirects(request);

  if (response.status == 404) return std::nullopt;
  if (response.status == 401 || response.status == 403) {
    fail<NotOnHub>("{} has no such model, or keeps it private ({}); check the name, or set HF_TOKEN", endpoint_,
                   reason_for(response));
  }
  if (!response.is_success() && response.redirect.empty()) {
    fail<NotOnHub>("{} cannot be reached ({}); check the network, or name a folder", endpoint_, reason_for(response));
  }
  const auto linked_or_own = [&](const std::string& linked, const std::string& own) {
    return response.header(response.headers.contains(linked) ? linked : own);
  };
  const std::string commit = as_file_name(response.header("x-repo-commit"), "X-Repo-Commit", request.url);
  return RemoteFile{name, url_at(commit), commit,
                    as_file_name(linked_or_own("x-linked-etag", "etag"), "ETag", request.url),
                    leading_number(linked_or_own("x-linked-size", "content-length"))};
}

void HubClient::download(const RemoteFile& file, const fs::path& partial, const ConvertProgress& progress) {
  const Descriptor output(partial, O_WRONLY | O_CREAT);
  const std::string task = "downloading " + file.name;
  uint64_t size = output.size() <= file.size ? output.size() : 0;
  uint64_t furthest = size;
  output.truncate(size);

  for (Retries retries; size != file.size;) {
    HttpRequest request{.url = file.url, .timeout_seconds = timeout_seconds("HF_HUB_DOWNLOAD_TIMEOUT")};
    if (size > 0) request.headers = {fmt::format("Range: bytes={}-", size)};
    bool has_begun = false;
    request.receive = [&](const HttpResponse& response, std::string_view bytes) {
      if (!std::exchange(has_begun, true)) {
        if (body_offset(response) > size) fail("{}: the server sent another part than the one asked for", file.url);
        size = body_offset(response);
        output.truncate(size);
      }
      if (file.size && size + bytes.size() > *file.size) {
        output.truncate(0);
        fail("{}: the server sends more than the {} bytes that it announced", file.url, *file.size);
      }
      output.write_at(size, bytes);
      size += bytes.size();
      if (progress) progress(task, size, file.size.value_or(size));
    };
    HttpResponse response = follow_redirects(request);
    if (file.size ? size == *file.size : response.is_success()) break;
    if (response.is_success()) response.failure = fmt::format("got {} of {} bytes", size, *file.size);
    if (size > furthest) retries.note_progress();
    furthest = std::max(furthest, size);
    if (!retries.after(response))
      fail("{}: the download failed ({}); run again to resume it", file.url, reason_for(response));
  }
  output.sync();
}

}  // namespace stapes
