#include "tests/convert/mock_hub.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "runtime/error.h"
#include "runtime/files/file.h"
#include "runtime/files/hasher.h"

namespace stapes::test {
namespace {

std::string path_of(const std::string& request) {
  const size_t start = request.find(' ') + 1;
  return request.substr(start, request.find(' ', start) - start);
}

std::string head(int status, std::string_view headers = "", size_t length = 0) {
  return fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n", status, length, headers);
}

}  // namespace

LoopbackServer::LoopbackServer(Respond respond)
    : respond_(std::move(respond)), socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_, generic, size) != 0 || listen(socket_, 16) != 0 || getsockname(socket_, generic, &size) != 0) {
    fail_to("listen", "127.0.0.1");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread(&LoopbackServer::serve, this);
}

LoopbackServer::~LoopbackServer() {
  shutdown(socket_, SHUT_RDWR);  // ends accept()
  thread_.join();
  close(socket_);
}

int64_t LoopbackServer::count(std::string_view text) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(requests_,
                               [&](const std::string& request) { return request.find(text) != std::string::npos; });
}

void LoopbackServer::serve() {
  while (true) {
    const Descriptor client(accept(socket_, nullptr, nullptr), url_);
    if (client.get() < 0) return;
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && recv(client.get(), &c, 1, 0) == 1;) request += c;
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(request);
    }
    const std::string response = respond_(request);
    send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
  }
}

std::string MockHub::answer_site(const std::string& request) {
  if (busy_answers-- > 0) return head(503, "Retry-After: 0\r\n");
  const std::string path = path_of(request);
  const bool is_redirected = path.starts_with("/cached/");
  if (!is_redirected && !path.starts_with("/owner/name/resolve/")) return head(401);
  const std::string name = std::filesystem::path(path).filename();
  if (!exists(folder_ / name)) return head(404);

  const std::string bytes = read_file(folder_ / name);
  if (is_redirected) return head(200, "", bytes.size()) + (request.starts_with("GET") ? bytes : "");
  const std::string identity = fmt::format("X-Repo-Commit: {}\r\nX-Linked-ETag: \"{}{}\"\r\n", kCommit,
                                           etag_prefix.load(), Hasher().update(bytes).hex());
  if (!name.ends_with(".safetensors")) return head(307, fmt::format("{}Location: /cached/{}\r\n", identity, name));
  return head(302, fmt::format("{}X-Linked-Size: {}\r\nLocation: {}/{}\r\n", identity, std::ssize(bytes) + size_error,
                               storage.url(), name));
}

std::string MockHub::answer_storage(const std::string& request) const {
  constexpr std::string_view kRange = "Range: bytes=";
  const std::string bytes = read_file(folder_ / path_of(request).substr(1));
  const size_t range = request.find(kRange);
  if (range == std::string::npos || ignores_ranges) return head(200, "", bytes.size()) + bytes.substr(0, body_limit);
  const size_t start = std::stoul(request.substr(range + kRange.size()));
  if (start >= bytes.size()) return head(416);
  return head(206, fmt::format("Content-Range: bytes {}-{}/{}\r\n", start, bytes.size() - 1, bytes.size()),
              bytes.size() - start) +
         bytes.substr(start, body_limit);
}

}  // namespace stapes::test
