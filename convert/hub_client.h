// Talks to the Hugging Face hub, or to the mirror that HF_ENDPOINT names.
#pragma once

#include <filesystem>
#include <optional>

#include "convert/http.h"
#include "convert/progress.h"
#include "runtime/error.h"

namespace stapes {

// The hub has no such model for this user, or cannot be asked. The message reads on from "no such file, and".
class NotOnHub : public Error {
 public:
  using Error::Error;
};

// $HF_HOME, or else `huggingface` in the user's cache.
std::filesystem::path hub_home();

struct RemoteFile {
  std::string name;
  std::string url;
  std::string commit;
  std::string etag;  // like the commit, safe to use as a file name
  std::optional<uint64_t> size;
};

class HubClient {
 public:
  HubClient();

  // Nothing if the hub answers that the file is not there.
  std::optional<RemoteFile> find(const std::string& repo, const std::string& revision, const std::string& name);
  // Completes the file at `partial`, going on from what it has.
  void download(const RemoteFile& file, const std::filesystem::path& partial, const ConvertProgress& progress);

 private:
  HttpResponse follow_redirects(HttpRequest request);

  std::string endpoint_;
  std::optional<std::string> token_;
  HttpClient http_;
};

}  // namespace stapes
