#include "convert/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <cctype>
#include <exception>

#include "runtime/error.h"
#include "runtime/files/file.h"

namespace stapes {
namespace {

// libcurl brings some thirty other libraries with it. Loading them on first use spares every start that downloads
// nothing.
struct Curl {
  static void* open() {
    void* library = dlopen("libcurl.so.4", RTLD_NOW);
    if (library == nullptr) fail("downloading needs libcurl (Debian's libcurl4): {}", dlerror());
    return library;
  }

  void* library = open();
  // NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name being declared
#define STAPES_CURL(name) \
  decltype(&curl_##name) name = reinterpret_cast<decltype(&curl_##name)>(dlsym(library, "curl_" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  STAPES_CURL(easy_init);
  STAPES_CURL(easy_cleanup);
  STAPES_CURL(easy_reset);
  STAPES_CURL(easy_setopt);
  STAPES_CURL(easy_perform);
  STAPES_CURL(easy_getinfo);
  STAPES_CURL(easy_strerror);
  STAPES_CURL(slist_append);
  STAPES_CURL(slist_free_all);
#undef STAPES_CURL
};

const Curl& curl() {
  static const Curl kCurl;
  return kCurl;
}

// What the callbacks share. An exception may not pass through libcurl, so it waits here.
struct Exchange {
  CURL* handle;
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr thrown;
};

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first));
}

size_t on_header(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  const std::string_view line(data, size);
  HttpResponse& response = exchange->response;
  if (line.starts_with("HTTP/")) {
    response.headers.clear();  // those of a proxy, or of an interim response
    curl().easy_getinfo(exchange->handle, CURLINFO_RESPONSE_CODE, &response.status);
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string name(line.substr(0, colon));
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    response.headers[name] = trimmed(line.substr(colon + 1));
  }
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  try {
    if (exchange->response.is_success()) exchange->request.receive(exchange->response, {data, size});
    return size;
  } catch (...) {
    exchange->thrown = std::current_exception();
    return 0;
  }
}

void use_certificates(CURL* handle) {
  for (const char* variable : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const auto bundle = environment(variable)) {
      curl().easy_setopt(handle, CURLOPT_CAINFO, bundle->c_str());
      break;
    }
  }
  if (const auto folder = environment("SSL_CERT_DIR")) curl().easy_setopt(handle, CURLOPT_CAPATH, folder->c_str());
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient() : handle_(curl().easy_init(), curl().easy_cleanup) {
  if (!handle_) fail("cannot start libcurl");
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  CURL* handle = handle_.get();
  Exchange exchange{handle, request};
  std::array<char, CURL_ERROR_SIZE> message{};
  curl_slist* headers = nullptr;
  for (const std::string& header : request.headers) headers = curl().slist_append(headers, header.c_str());

  const auto set = [&](CURLoption option, auto value) { curl().easy_setopt(handle, option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "stapes");
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_NOBODY, request.receive ? 0L : 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, request.timeout_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.timeout_seconds);
  set(CURLOPT_BUFFERSIZE, 512L << 10);
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &exchange);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &exchange);
  set(CURLOPT_ERRORBUFFER, message.data());
  use_certificates(handle);
  const CURLcode code = curl().easy_perform(handle);

  HttpResponse& response = exchange.response;
  const char* redirect = nullptr;
  long sent_bytes = 0;
  curl().easy_getinfo(handle, CURLINFO_REDIRECT_URL, &redirect);
  curl().easy_getinfo(handle, CURLINFO_REQUEST_SIZE, &sent_bytes);
  if (redirect != nullptr) response.redirect = redirect;
  response.was_connected = sent_bytes > 0;
  if (code != CURLE_OK) response.failure = message[0] != '\0' ? message.data() : curl().easy_strerror(code);
  curl().easy_reset(handle);
  curl().slist_free_all(headers);
  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  return std::move(response);
}

std::string url_escape(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte)) || c == '-' || c == '.' || c == '_' || c == '~';
    escaped += is_plain || kept.find(c) != std::string_view::npos ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace stapes
