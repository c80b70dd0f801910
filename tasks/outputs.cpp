#include "tasks/outputs.h"

#include "runtime/error.h"
#include "runtime/files/model_file.h"

namespace stapes {
namespace fs = std::filesystem;

void require_writable(const fs::path& output, std::span<const fs::path> inputs) {
  std::error_code ignored;
  if (!output.has_filename() || fs::is_directory(output, ignored))
    fail("{}: it is a folder; -o names a file", output.string());
  if (fs::exists(output, ignored)) {
    if (!fs::is_regular_file(output, ignored)) fail("{}: it is not a regular file; -o names a file", output.string());
    for (const fs::path& input : inputs) {
      if (fs::equivalent(output, input, ignored)) fail("{}: it is also an input; choose another -o", output.string());
    }
  }
  if (output.has_parent_path()) make_folders(output.parent_path());
  const AtomicFile trial(output);
}

void require_not_trained(const fs::path& output) {
  FileKind kind = FileKind::model;
  try {
    kind = ModelFile(output).kind();
  } catch (const Error&) {
    return;  // it is absent, or no stapes file
  }
  if (kind != FileKind::model) {
    fail("{}: it is a trained {}; choose another -o, or replace it with --force", output.string(), name_of(kind));
  }
}

}  // namespace stapes
