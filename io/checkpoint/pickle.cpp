#include "io/checkpoint/pickle.h"

#include <algorithm>

#include "base/byte_reader.h"

namespace togguf::io {
namespace {

// Named as in Python's pickletools.
// clang-format off
enum class Opcode : uint8_t {
  proto = 0x80, frame = 0x95, stop = '.', mark = '(',
  none = 'N', newtrue = 0x88, newfalse = 0x89, binint = 'J', binint1 = 'K', binint2 = 'M', long1 = 0x8A, binfloat = 'G',
  binunicode = 'X', short_binunicode = 0x8C, binstring = 'T', short_binstring = 'U', binbytes = 'B', short_binbytes = 'C',
  empty_tuple = ')', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, tuple = 't',
  empty_list = ']', append = 'a', appends = 'e', empty_dict = '}', setitem = 's', setitems = 'u',
  binput = 'q', long_binput = 'r', memoize = 0x94, binget = 'h', long_binget = 'j',
  global = 'c', stack_global = 0x93, reduce = 'R', build = 'b', binpersid = 'Q',
};
// clang-format on

constexpr std::string_view kOrderedDict = "collections.OrderedDict";

class PickleMachine {
 public:
  PickleMachine(std::string_view bytes, std::span<const std::string_view> globals, const Path& file,
                std::deque<Pickled>& objects)
      : reader_(bytes, file, "the pickle"), globals_(globals), file_(file), objects_(objects) {}

  const Pickled* run() {
    for (uint64_t steps = 0; steps < kMaxPickleSteps; ++steps) {
      const auto opcode = reader_.number<Opcode>();
      if (opcode == Opcode::stop) return pop();
      step(opcode);
    }
    throw InputError(file_, "the pickle takes more steps than the limit of {}", kMaxPickleSteps);
  }

 private:
  using Kind = Pickled::Kind;
  using Items = std::vector<const Pickled*>;

  void step(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case proto: reader_.bytes(1); break;
      case frame: reader_.bytes(8); break;
      case mark: marks_.push_back(stack_.size()); break;

      case none: push({}); break;
      case newtrue: push({Kind::integer, 1}); break;
      case newfalse: push({Kind::integer, 0}); break;
      case binint: push({Kind::integer, reader_.number<int32_t>()}); break;
      case binint1: push({Kind::integer, reader_.number<uint8_t>()}); break;
      case binint2: push({Kind::integer, reader_.number<uint16_t>()}); break;
      case long1: push_long(reader_.bytes(reader_.number<uint8_t>())); break;
      case binfloat: reader_.bytes(8); push({Kind::real}); break;
      case binunicode: case binstring: case binbytes: push_text(reader_.number<uint32_t>()); break;
      case short_binunicode: case short_binstring: case short_binbytes: push_text(reader_.number<uint8_t>()); break;

      case empty_tuple: case empty_list: push_items(Kind::sequence, {}); break;
      case tuple1: push_items(Kind::sequence, pop(1)); break;
      case tuple2: push_items(Kind::sequence, pop(2)); break;
      case tuple3: push_items(Kind::sequence, pop(3)); break;
      case tuple: push_items(Kind::sequence, pop_to_mark()); break;
      case append: extend(Kind::sequence, pop(1)); break;
      case appends: extend(Kind::sequence, pop_to_mark()); break;
      case empty_dict: push_items(Kind::dict, {}); break;
      case setitem: extend(Kind::dict, pop(2)); break;
      case setitems: extend(Kind::dict, pop_to_mark()); break;

      case binput: remember(reader_.number<uint8_t>()); break;
      case long_binput: remember(reader_.number<uint32_t>()); break;
      case memoize: remember(memo_.size()); break;
      case binget: recall(reader_.number<uint8_t>()); break;
      case long_binget: recall(reader_.number<uint32_t>()); break;

      case global: { const std::string_view module = line(); push_global(module, line()); break; }
      case stack_global: { const Items names = pop(2); push_global(names[0]->text, names[1]->text); break; }
      case reduce: push_call(pop(2)); break;
      case binpersid: push_items(Kind::persistent_id, pop(1)); break;
      // A state dict's attributes hold only module versions. Any other object's state could change its values.
      case build: pop(); extend(Kind::dict, {}); break;
      default: throw InputError(file_, "the pickle has opcode {:#04x}, which no file of plain tensors needs", static_cast<int>(opcode));
    }
    // clang-format on
  }

  void require_on_stack(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) throw reader_.damaged("its stack runs empty");
  }

  Pickled* top() const {
    require_on_stack(1);
    return stack_.back();
  }

  const Pickled* pop() { return pop(1).front(); }

  Items pop(size_t count) {
    require_on_stack(count);
    Items items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) throw reader_.damaged("a mark is missing");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void push(Pickled object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_text(uint64_t size) { push({.kind = Kind::text, .text = reader_.bytes(size)}); }
  void push_items(Kind kind, Items items) { push({.kind = kind, .items = std::move(items)}); }

  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({Kind::real});
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    push({Kind::integer, value});
  }

  void extend(Kind kind, const Items& items) {
    Pickled* container = top();
    if (container->kind != kind || (kind == Kind::dict && items.size() % 2 != 0)) {
      throw reader_.damaged("it adds to something that is no list or dict");
    }
    container->items.insert(container->items.end(), items.begin(), items.end());
  }

  void remember(uint64_t slot) {
    if (slot >= kMaxPickleSteps) throw reader_.damaged("a memo index is out of range");
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = top();
  }

  void recall(uint64_t slot) {
    if (slot >= memo_.size() || memo_[slot] == nullptr) throw reader_.damaged("it refers to an object that it lacks");
    stack_.push_back(memo_[slot]);
  }

  std::string_view line() {
    const std::string_view text = reader_.bytes(reader_.rest().find('\n'));
    reader_.bytes(1);
    return text;
  }

  void push_global(std::string_view module, std::string_view name) {
    const std::string full = fmt::format("{}.{}", module.substr(0, 100), name.substr(0, 100));
    const auto known = std::ranges::find(globals_, full);
    if (known == globals_.end() && full != kOrderedDict) {
      throw InputError(
          file_,
          "the pickle asks for {}, which is no part of a plain state dict. togguf runs no code; if you trust this "
          "file, load it in PyTorch and save its state dict as safetensors",
          full);
    }
    push({.kind = Kind::global, .text = known == globals_.end() ? kOrderedDict : *known});
  }

  void push_call(const Items& parts) {
    const Pickled* callable = parts[0];
    const Pickled* arguments = parts[1];
    if (callable->kind != Kind::global || arguments->kind != Kind::sequence)
      throw reader_.damaged("a call is malformed");
    if (callable->text == kOrderedDict && arguments->items.empty()) return push_items(Kind::dict, {});
    push({.kind = Kind::call, .text = callable->text, .items = {arguments}});
  }

  ByteReader reader_;
  std::span<const std::string_view> globals_;
  const Path& file_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<Pickled*> memo_;
  std::vector<size_t> marks_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes, std::span<const std::string_view> globals, const Path& file)
    : root_(PickleMachine(bytes, globals, file, objects_).run()) {}

}  // namespace togguf::io
