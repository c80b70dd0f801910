// An open file. Every failure is an Error with the file's name and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace stapes {

class Descriptor {
 public:
  // Opens with open(2)'s flags.
  Descriptor(const std::filesystem::path& path, int flags);
  // Takes over an open descriptor; `path` is what messages call it.
  Descriptor(int fd, std::filesystem::path path) : fd_(fd), path_(std::move(path)) {}
  Descriptor(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return fd_; }
  const std::filesystem::path& path() const { return path_; }

  uint64_t size() const;
  void write_at(uint64_t offset, std::string_view bytes) const;
  void truncate(uint64_t size) const;
  void sync() const;
  // Holds the file against other processes until it is closed.
  void lock_or_fail() const;

 private:
  int fd_;
  std::filesystem::path path_;
};

// Fails with "PATH: cannot ACTION: REASON", from errno unless a code is given.
[[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path);
[[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path, int error);

// Creates the folder and those above it.
void make_folders(const std::filesystem::path& path);

// Waits until no other process holds the lock file, then holds it for as long as the result lives.
[[nodiscard]] Descriptor lock_file(const std::filesystem::path& path);

}  // namespace stapes
