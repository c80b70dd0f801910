#include "convert/torch_file.h"

#include <algorithm>
#include <array>

#include "convert/pickle.h"
#include "convert/zip.h"

namespace stapes {
namespace {

using Kind = Pickle::Kind;
using Object = Pickle::Object;
using Storages = std::map<std::string_view, std::string_view>;  // their bytes, by key

constexpr std::string_view kOrderedDict = "collections.OrderedDict";
constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kRebuildParameter = "torch._utils._rebuild_parameter";
constexpr std::string_view kLegacyMagic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
constexpr size_t kMaxAxes = 8;

struct StorageType {
  std::string_view global;
  const char* dtype;
  int64_t element_bytes;
};

constexpr auto kStorageTypes = std::to_array<StorageType>({
    {"torch.FloatStorage", "F32", 4},
    {"torch.HalfStorage", "F16", 2},
    {"torch.BFloat16Storage", "BF16", 2},
    {"torch.DoubleStorage", "F64", 8},
    {"torch.LongStorage", "I64", 8},
    {"torch.IntStorage", "I32", 4},
    {"torch.ShortStorage", "I16", 2},
    {"torch.CharStorage", "I8", 1},
    {"torch.ByteStorage", "U8", 1},
    {"torch.BoolStorage", "BOOL", 1},
});

constexpr auto kAllowedGlobals = [] {
  std::array<std::string_view, 3 + kStorageTypes.size()> globals = {kOrderedDict, kRebuildTensor, kRebuildParameter};
  std::ranges::transform(kStorageTypes, globals.begin() + 3, &StorageType::global);
  return globals;
}();

// A tensor as the pickle describes it, before its storage is found.
struct View {
  const StorageType* type = nullptr;
  std::string_view storage;
  int64_t offset = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

using Views = std::map<std::string_view, View>;

bool is_call(const Object& object, std::string_view callee) {
  return object.kind == Kind::call && object.text == callee;
}

bool is_size(const Object* object) { return object->kind == Kind::integer && object->number >= 0; }

std::optional<std::vector<int64_t>> sizes_of(const Object& tuple) {
  if (tuple.items.size() > kMaxAxes || !std::ranges::all_of(tuple.items, is_size)) return std::nullopt;
  std::vector<int64_t> sizes(tuple.items.size());
  std::ranges::transform(tuple.items, sizes.begin(), &Object::number);
  return sizes;
}

// From _rebuild_tensor_v2(reference to ("storage", type, key, ...), offset, shape, strides, ...).
std::optional<View> view_of(const Object* value) {
  if (is_call(*value, kRebuildParameter) && !value->arguments->items.empty()) value = value->arguments->items[0];
  if (!is_call(*value, kRebuildTensor)) return std::nullopt;
  const auto& arguments = value->arguments->items;
  if (arguments.size() < 4 || arguments[0]->kind != Kind::reference || !is_size(arguments[1])) return std::nullopt;
  const auto& id = arguments[0]->arguments->items;
  // Before PyTorch 0.4, a sixth item could make the storage a window on another.
  if (id.size() < 3 || (id.size() > 5 && !id[5]->items.empty())) return std::nullopt;
  const auto type = std::ranges::find(kStorageTypes, id[1]->text, &StorageType::global);
  const auto shape = sizes_of(*arguments[2]);
  const auto strides = sizes_of(*arguments[3]);
  if (type == kStorageTypes.end() || !shape || !strides || shape->size() != strides->size()) return std::nullopt;
  return View{&*type, id[2]->text, arguments[1]->number, *shape, *strides};
}

Views read_views(ByteReader& reader) {
  const Pickle pickle(reader, kAllowedGlobals);
  const Object& root = pickle.root();
  if (root.kind != Kind::dictionary && !is_call(root, kOrderedDict)) {
    fail("{}: holds no dictionary of tensors; save the model's state_dict()", reader.origin());
  }
  Views views;
  for (size_t i = 0; i + 1 < root.items.size(); i += 2) {
    const std::string_view name = root.items[i]->text;
    const std::optional<View> view = view_of(root.items[i + 1]);
    if (!view)
      fail("{}: its entry {:.200} is not a plain tensor; save only the model's state_dict()", reader.origin(), name);
    views[name] = *view;
  }
  return views;
}

// An archive has one folder, with data.pkl and a file data/KEY for each storage.
std::pair<Views, Storages> read_zip_layout(std::string_view bytes, std::string_view origin) {
  std::optional<ByteReader> pickle;
  Storages storages;
  for (const auto& [path, data] : zip_entries(bytes, origin)) {
    const std::string_view name = path.substr(path.find('/') + 1);
    if (name == "data.pkl") pickle.emplace(data, origin);
    if (name.starts_with("data/")) storages[name.substr(name.find('/') + 1)] = data;
    if (name == "byteorder" && data != "little") fail("{}: its tensors are not little-endian", origin);
  }
  if (!pickle) fail("{}: is a zip archive with no data.pkl, so torch.save did not write it", origin);
  return {read_views(*pickle), storages};
}

// Five pickles (magic number, version, system, tensors, storage keys), then each storage after its element count.
std::pair<Views, Storages> read_legacy_layout(std::string_view bytes, std::string_view origin) {
  ByteReader reader(bytes, origin);
  if (ByteReader(reader).take(32).find(kLegacyMagic) == std::string_view::npos) {
    fail("{}: is not a PyTorch checkpoint: it starts with neither a zip header nor torch.save's magic number", origin);
  }
  for (int i = 0; i < 3; ++i) const Pickle skipped(reader, {});
  const Views views = read_views(reader);
  std::map<std::string_view, int64_t> element_bytes;
  for (const auto& [name, view] : views) element_bytes[view.storage] = view.type->element_bytes;

  const Pickle keys(reader, {});
  Storages storages;
  for (const Object* key : keys.root().items) {
    if (!element_bytes.contains(key->text)) fail("{}: its storage {:.200} belongs to no tensor", origin, key->text);
    const uint64_t count = std::min<uint64_t>(reader.read<uint64_t>(), bytes.size());  // capped, so as not to overflow
    storages[key->text] = reader.take(count * element_bytes[key->text]);
  }
  return {views, storages};
}

// A view may not have more elements than its storage either, or a few bytes could stand for terabytes of weights.
bool fits(const View& view, int64_t capacity) {
  if (std::ranges::count(view.shape, 0) > 0) return view.offset <= capacity;
  int64_t count = 1;
  int64_t last = view.offset;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(count, view.shape[axis], &count) ||
        __builtin_mul_overflow(view.shape[axis] - 1, view.strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return count <= capacity && last < capacity;
}

}  // namespace

SourceTensors read_torch_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  refuse_lfs_pointer(file);
  const auto read_layout = is_zip(file.bytes()) ? read_zip_layout : read_legacy_layout;
  const auto [views, storages] = read_layout(file.bytes(), path.native());
  SourceTensors tensors;
  for (const auto& [name, view] : views) {
    const auto storage = storages.find(view.storage);
    if (storage == storages.end()) fail("{}: the data of {} is missing; the file is damaged", path.string(), name);
    const int64_t capacity = std::ssize(storage->second) / view.type->element_bytes;
    if (!fits(view, capacity)) {
      fail("{}: {} reaches outside its storage of {} elements; the file is damaged", path.string(), name, capacity);
    }
    const char* data = storage->second.data() + view.offset * view.type->element_bytes;
    tensors.emplace(name, SourceTensor{{view.type->dtype, view.shape}, file, data, view.strides});
  }
  return tensors;
}

}  // namespace stapes
