// A Hugging Face hub on loopback that serves one folder as owner/name. As on the real one, small files redirect within
// the site and weights redirect to another origin.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace stapes::test {

// Answers one request for each connection, one at a time.
class LoopbackServer {
 public:
  using Respond = std::function<std::string(const std::string& request)>;

  explicit LoopbackServer(Respond respond);
  ~LoopbackServer();

  const std::string& url() const { return url_; }
  // How many of the requests so far contain the text.
  int64_t count(std::string_view text) const;

 private:
  void serve();

  Respond respond_;
  int socket_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

class MockHub {
 public:
  static constexpr std::string_view kCommit = "0123456789abcdef0123456789abcdef01234567";

  explicit MockHub(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::atomic<int> busy_answers = 0;          // the site gives this many 503s first
  std::atomic<size_t> body_limit = SIZE_MAX;  // the storage hangs up after this many bytes
  std::atomic<bool> ignores_ranges = false;   // the storage always sends the whole file
  std::atomic<int> size_error = 0;            // added to the size that the site announces
  std::atomic<const char*> etag_prefix = "";

 private:
  std::string answer_site(const std::string& request);
  std::string answer_storage(const std::string& request) const;

  std::filesystem::path folder_;

 public:
  LoopbackServer storage{[this](const std::string& request) { return answer_storage(request); }};
  LoopbackServer site{[this](const std::string& request) { return answer_site(request); }};
};

}  // namespace stapes::test
