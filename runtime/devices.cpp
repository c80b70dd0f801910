#include "runtime/devices.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>

#include "runtime/cpu/cpu_backend.h"
#include "runtime/cuda/module.h"
#include "runtime/error.h"

namespace stapes {
namespace {
namespace fs = std::filesystem;

// The CUDA module, or why there is none.
struct Cuda {
  const cuda::Module* module = nullptr;
  bool has_driver = false;
  std::string problem;

  std::vector<DeviceInfo> cards() const {
    return module ? module->list_cards() : std::vector<DeviceInfo>{{"cuda", false, problem}};
  }
};

// Beside the program in a build folder, or in lib/stapes once installed.
std::optional<fs::path> find_module() {
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  if (folder.empty()) return std::nullopt;
  for (const fs::path& file : {folder / cuda::kModuleFile, folder.parent_path() / "lib/stapes" / cuda::kModuleFile}) {
    if (fs::exists(file, ignored)) return file;
  }
  return std::nullopt;
}

// Neither library is ever closed: buffers and errors that the module made may outlive any owner.
Cuda load_cuda() {
  // The driver comes first, because the module brings half a gigabyte of cuBLASLt with it.
  if (!dlopen("libcuda.so.1", RTLD_LAZY)) return {.problem = "no NVIDIA driver is installed (libcuda.so.1 is missing)"};
  const std::optional<fs::path> file = find_module();
  if (!file) {
    return {.has_driver = true,
            .problem = fmt::format("{} is not beside the program or in ../lib/stapes; build with the CUDA toolkit",
                                   cuda::kModuleFile)};
  }
  void* library = dlopen(file->c_str(), RTLD_NOW);
  const void* module = library ? dlsym(library, cuda::kModuleSymbol) : nullptr;
  if (!module) return {.has_driver = true, .problem = fmt::format("cannot load {}: {}", file->string(), dlerror())};
  return {.module = static_cast<const cuda::Module*>(module), .has_driver = true};
}

const Cuda& loaded_cuda() {
  static const Cuda loaded = load_cuda();
  return loaded;
}

size_t card_index(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    size_t index = 0;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), end, index);
    if (error == std::errc() && stop == end) return index;
  }
  fail<UsageError>("unknown device '{}'; expected auto, cpu, cuda or cuda:N", name);
}

std::unique_ptr<Backend> open_card(size_t index) { return loaded_cuda().module->open_card(static_cast<int>(index)); }

std::unique_ptr<Backend> open_named_card(const std::string& name) {
  const size_t index = card_index(name);
  const std::vector<DeviceInfo> cards = loaded_cuda().cards();
  if (cards.front().name == "cuda") fail("cannot use {}: {}", name, cards.front().detail);
  if (index >= cards.size()) fail("cannot use {}: this machine's last card is {}", name, cards.back().name);
  if (!cards[index].usable) fail("cannot use {}: {}", name, cards[index].detail);
  return open_card(index);
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = loaded_cuda().cards();
  devices.insert(devices.begin(), {"cpu", true, make_cpu_backend(0)->description()});
  return devices;
}

std::unique_ptr<Backend> open_device(const DeviceOptions& options) {
  if (options.device == "cpu") return make_cpu_backend(options.threads);
  if (options.device != "auto" && options.device != "cuda") return open_named_card(options.device);

  const std::vector<DeviceInfo> cards = loaded_cuda().cards();
  const auto usable = std::ranges::find_if(cards, &DeviceInfo::usable);
  if (usable != cards.end()) return open_card(usable - cards.begin());
  if (options.device == "cuda") fail("cannot use cuda: {}", cards.front().detail);
  // Someone who has installed a driver expects the GPU, and should hear why the run is slow.
  if (loaded_cuda().has_driver) fmt::print(stderr, "using the CPU: {}\n", cards.front().detail);
  return make_cpu_backend(options.threads);
}

}  // namespace stapes
