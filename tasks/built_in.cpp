#include "tasks/built_in.h"

#include "runtime/files/descriptor.h"
#include "runtime/files/file.h"
#include "tasks/outputs.h"

asm(R"(
  .pushsection .rodata
stapes_style_begin:
  .incbin ")" STAPES_STYLE_ADAPTER R"("
stapes_style_end:
  .popsection)");
extern "C" [[gnu::visibility("hidden")]] const char stapes_style_begin[], stapes_style_end[];  // NOLINT(*-c-arrays)

namespace stapes {
namespace {

namespace fs = std::filesystem;

// Weights are read from a mapped file, so the adapter gets one in the cache.
fs::path unpack_style_adapter() {
  const std::string_view bytes(stapes_style_begin, stapes_style_end);
  const fs::path folder = cache_dir() / "built-in" / STAPES_STYLE_HASH;
  fs::path path = folder / "style.safetensors";
  std::error_code absent;
  if (fs::is_regular_file(path, absent) && MappedFile(path).bytes() == bytes) return path;
  make_folders(folder);
  write_file(path, bytes);
  return path;
}

}  // namespace

ModelFile open_runnable(const std::string& source, std::optional<DType> type, Reporter& reporter) {
  std::error_code absent;
  if (source == "style" && !stapes_kind(source) && !fs::exists("style/config.json", absent))
    return ModelFile(unpack_style_adapter());
  return open_model_file(source, type, reporter);
}

}  // namespace stapes
