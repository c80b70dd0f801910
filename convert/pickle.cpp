#include "convert/pickle.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace stapes {
namespace {

using Kind = Pickle::Kind;
using Object = Pickle::Object;

// The instructions of protocols 2 to 5 that plain data needs.
enum class Opcode : uint8_t {
  protocol = 0x80,
  frame = 0x95,
  stop = '.',
  mark = '(',
  none = 'N',
  true_value = 0x88,
  false_value = 0x89,
  float64 = 'G',
  int32 = 'J',
  uint8 = 'K',
  uint16 = 'M',
  long_integer = 0x8A,
  text = 'X',
  short_text = 0x8C,
  bytes = 'T',
  short_bytes = 'U',
  empty_tuple = ')',
  tuple = 't',
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  empty_list = ']',
  append = 'a',
  append_many = 'e',
  empty_dictionary = '}',
  set_item = 's',
  set_items = 'u',
  global = 'c',
  stack_global = 0x93,
  reduce = 'R',
  build = 'b',
  persistent_id = 'Q',
  put = 'q',
  long_put = 'r',
  memoize = 0x94,
  get = 'h',
  long_get = 'j',
};

class Machine {
 public:
  Machine(ByteReader& reader, std::span<const std::string_view> allowed, std::deque<Object>& objects)
      : reader_(reader), allowed_(allowed), objects_(objects) {}

  const Object* run() {
    for (size_t count = 0; count < Pickle::kMaxInstructions; ++count) {
      const auto opcode = reader_.read<Opcode>();
      if (opcode == Opcode::stop) return pop();
      step(opcode);
    }
    fail("{}: its pickle is over the limit of {} instructions", reader_.origin(), Pickle::kMaxInstructions);
  }

 private:
  void step(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::protocol:         reader_.skip(1); return;
      case Opcode::frame:            reader_.skip(8); return;
      case Opcode::mark:             return marks_.push_back(stack_.size());
      case Opcode::none:             return push({});
      case Opcode::float64:          reader_.skip(8); return push({});
      case Opcode::true_value:       return push_integer(1);
      case Opcode::false_value:      return push_integer(0);
      case Opcode::int32:            return push_integer(reader_.read<int32_t>());
      case Opcode::uint8:            return push_integer(reader_.read<uint8_t>());
      case Opcode::uint16:           return push_integer(reader_.read<uint16_t>());
      case Opcode::long_integer:     return push_long(reader_.take(reader_.read<uint8_t>()));
      case Opcode::text:
      case Opcode::bytes:            return push_string(reader_.read<uint32_t>());
      case Opcode::short_text:
      case Opcode::short_bytes:      return push_string(reader_.read<uint8_t>());
      case Opcode::empty_tuple:
      case Opcode::empty_list:       return push_sequence(0);
      case Opcode::tuple1:           return push_sequence(1);
      case Opcode::tuple2:           return push_sequence(2);
      case Opcode::tuple3:           return push_sequence(3);
      case Opcode::tuple:            return push_sequence(count_since_mark());
      case Opcode::empty_dictionary: return push({.kind = Kind::dictionary});
      case Opcode::append:           return extend(1);
      case Opcode::set_item:         return extend(2);
      case Opcode::append_many:
      case Opcode::set_items:        return extend(count_since_mark());
      case Opcode::global:           return push_named_global();
      case Opcode::stack_global:     return push_stacked_global();
      case Opcode::reduce:           return push_call();
      case Opcode::build:            pop(); return;  // an object's attributes, such as a state dict's _metadata
      case Opcode::persistent_id:    return push({.kind = Kind::reference, .arguments = pop()});
      case Opcode::put:              return remember(reader_.read<uint8_t>());
      case Opcode::long_put:         return remember(reader_.read<uint32_t>());
      case Opcode::memoize:          return remember(memo_.size());
      case Opcode::get:              return recall(reader_.read<uint8_t>());
      case Opcode::long_get:         return recall(reader_.read<uint32_t>());
      case Opcode::stop:             break;
    }
    // clang-format on
    fail("{}: its pickle has the instruction {:#04x}, which plain weights never need; nothing was run",
         reader_.origin(), static_cast<int>(opcode));
  }

  void require(bool holds) const {
    if (!holds) fail("{}: its pickle is damaged; copy or download it again", reader_.origin());
  }

  Object* top() const {
    require(!stack_.empty());
    return stack_.back();
  }

  const Object* pop() {
    const Object* object = top();
    stack_.pop_back();
    return object;
  }

  std::vector<const Object*> pop(size_t count) {
    require(count <= stack_.size());
    std::vector<const Object*> items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  size_t count_since_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void push(Object object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_integer(int64_t number) { push({.kind = Kind::integer, .number = number}); }
  void push_string(size_t size) { push({.kind = Kind::string, .text = reader_.take(size)}); }
  void push_sequence(size_t count) { push({.kind = Kind::sequence, .items = pop(count)}); }

  // Two's complement, in as few bytes as it needs.
  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({});
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, bytes.data(), bytes.size());
    push_integer(number);
  }

  void push_global(std::string_view module, std::string_view name) {
    const std::string global = fmt::format("{}.{}", module, name);
    const auto allowed = std::ranges::find(allowed_, global);
    if (allowed == allowed_.end()) {
      fail(
          "{}: its pickle asks to run {:.100}, but only plain tensors are accepted; nothing was run. If you trust it, "
          "save its weights as safetensors",
          reader_.origin(), global);
    }
    push({.kind = Kind::global, .text = *allowed});
  }

  void push_named_global() {
    const std::string_view module = reader_.line();
    push_global(module, reader_.line());
  }

  void push_stacked_global() {
    const auto names = pop(2);
    push_global(names[0]->text, names[1]->text);
  }

  void push_call() {
    const auto call = pop(2);
    require(call[0]->kind == Kind::global);
    push({.kind = Kind::call, .text = call[0]->text, .arguments = call[1]});
  }

  void extend(size_t count) {
    const auto items = pop(count);
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void remember(size_t key) { memo_[key] = top(); }

  void recall(size_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  ByteReader& reader_;
  std::span<const std::string_view> allowed_;
  std::deque<Object>& objects_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::map<size_t, Object*> memo_;
};

}  // namespace

Pickle::Pickle(ByteReader& reader, std::span<const std::string_view> allowed)
    : root_(Machine(reader, allowed, objects_).run()) {}

}  // namespace stapes
