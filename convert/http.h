// One HTTP exchange at a time, over libcurl. Redirects and retries are the caller's.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace stapes {

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // names in lower case
  std::string redirect;                        // an absolute URL, if the status asks for one
  std::string failure;                         // why the exchange broke off, if it did
  bool was_connected = false;

  bool is_success() const { return failure.empty() && status / 100 == 2; }
  // Empty if there is no such header.
  std::string header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  long timeout_seconds = 0;  // for connecting, and for any silence after that
  // Takes each piece of a successful response's body, and may throw. Without it, the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> receive;
};

// Keeps connections open between requests. Proxies and certificates follow the usual environment variables.
class HttpClient {
 public:
  HttpClient();

  HttpResponse send(const HttpRequest& request);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

// Percent-encodes all but unreserved characters and those in `kept`.
std::string url_escape(std::string_view text, std::string_view kept = {});

}  // namespace stapes
