#include "runtime/files/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "runtime/error.h"

namespace stapes {
namespace fs = std::filesystem;

Descriptor::Descriptor(const fs::path& path, int flags) : path_(path) {
  fd_ = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (fd_ < 0) fail_to("open", path);
}

Descriptor::Descriptor(Descriptor&& other) noexcept
    : fd_(std::exchange(other.fd_, -1)), path_(std::move(other.path_)) {}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

uint64_t Descriptor::size() const {
  struct stat status{};
  if (fstat(fd_, &status) != 0) fail_to("read", path_);
  return status.st_size;
}

void Descriptor::write_at(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (written < 0) fail_to("write", path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void Descriptor::truncate(uint64_t size) const {
  if (ftruncate(fd_, static_cast<off_t>(size)) != 0) fail_to("write", path_);
}

void Descriptor::sync() const {
  if (fsync(fd_) != 0) fail_to("write", path_);
}

void fail_to(std::string_view action, const fs::path& path) { fail_to(action, path, errno); }

void fail_to(std::string_view action, const fs::path& path, int error) {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  fail("{}: cannot {}: {}{}", path.string(), action, std::generic_category().message(error),
       is_full ? "; the disk is full, so free some space and run again" : "");
}

void make_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to("create the folder", path, error.value());
}

void Descriptor::lock_or_fail() const {
  // A file system without locks gives another error, and there the work goes ahead.
  if (flock(fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("{}: another stapes is writing it; wait for that one, or choose another -o", path_.string());
  }
}

Descriptor lock_file(const fs::path& path) {
  make_folders(fs::absolute(path).parent_path());
  Descriptor file(path, O_RDWR | O_CREAT);
  if (TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)) != 0) fail_to("lock", path);
  return file;
}

}  // namespace stapes
