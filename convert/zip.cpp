#include "convert/zip.h"

#include "convert/byte_reader.h"

namespace stapes {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr size_t kZip64LocatorBytes = 20;
constexpr size_t kLongestEndRecord = 22 + 0xFFFF;  // with its comment
constexpr uint16_t kZip64ExtraField = 1;
constexpr uint32_t kSeeZip64 = 0xFFFFFFFF;

ByteReader& expect(ByteReader& reader, std::string_view signature) {
  if (reader.take(signature.size()) != signature)
    fail("{}: its zip directory is damaged; copy or download it again", reader.origin());
  return reader;
}

struct Directory {
  uint64_t entries;
  uint64_t offset;
};

Directory find_directory(const ByteReader& archive) {
  const std::string_view bytes = archive.rest();
  const size_t tail = bytes.size() - std::min(bytes.size(), kLongestEndRecord);
  const size_t found = bytes.substr(tail).rfind(kDirectoryEnd);
  if (found == std::string_view::npos) {
    fail("{}: is cut short: the zip directory at its end is missing; copy or download it again", archive.origin());
  }
  const size_t end = tail + found;
  ByteReader record = ByteReader(archive).skip(end + 10);
  const Directory plain{record.read<uint16_t>(), record.skip(4).read<uint32_t>()};
  record.skip(record.read<uint16_t>());  // the comment
  if (end < kZip64LocatorBytes || !bytes.substr(end - kZip64LocatorBytes).starts_with(kZip64Locator)) return plain;

  record = ByteReader(archive).skip(ByteReader(archive).skip(end - kZip64LocatorBytes + 8).read<uint64_t>());
  return {expect(record, kZip64End).skip(28).read<uint64_t>(), record.skip(8).read<uint64_t>()};
}

// The 64-bit values that stand in for the fields of an entry that read kSeeZip64, in the fields' order.
ByteReader zip64_values(ByteReader extra) {
  while (extra.rest().size() >= 4) {
    const auto id = extra.read<uint16_t>();
    const std::string_view field = extra.take(extra.read<uint16_t>());
    if (id == kZip64ExtraField) return {field, extra.origin()};
  }
  return {{}, extra.origin()};
}

std::string_view data_at(ByteReader archive, uint64_t header_offset, uint64_t size) {
  const auto name_size = expect(archive.skip(header_offset), kLocalHeader).skip(22).read<uint16_t>();
  const auto extra_size = archive.read<uint16_t>();
  return archive.skip(name_size + extra_size).take(size);
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with(kLocalHeader); }

std::map<std::string_view, std::string_view> zip_entries(std::string_view archive, std::string_view origin) {
  const ByteReader whole(archive, origin);
  const Directory directory = find_directory(whole);
  ByteReader reader = ByteReader(whole).skip(directory.offset);
  std::map<std::string_view, std::string_view> entries;
  for (uint64_t i = 0; i < directory.entries; ++i) {
    const auto method = expect(reader, kDirectoryEntry).skip(6).read<uint16_t>();
    uint64_t stored_size = reader.skip(8).read<uint32_t>();
    uint64_t size = reader.read<uint32_t>();
    const auto name_size = reader.read<uint16_t>();
    const auto extra_size = reader.read<uint16_t>();
    const auto comment_size = reader.read<uint16_t>();
    uint64_t offset = reader.skip(8).read<uint32_t>();
    const std::string_view name = reader.take(name_size);
    ByteReader wide = zip64_values({reader.take(extra_size), origin});
    reader.skip(comment_size);
    for (uint64_t* field : {&size, &stored_size, &offset}) {
      if (*field == kSeeZip64) *field = wide.read<uint64_t>();
    }
    if (method != 0 || stored_size != size) {
      fail("{}: its entry {} is compressed, which torch.save never does; save the weights again", origin, name);
    }
    entries[name] = data_at(whole, offset, size);
  }
  return entries;
}

}  // namespace stapes
