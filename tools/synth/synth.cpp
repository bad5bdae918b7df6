#include "tools/synth/synth.h"

#include <fcntl.h>
#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <mutex>

#include "base/text.h"
#include "convert/session.h"
#include "tools/synth/blueprint.h"

namespace togguf::tools {
namespace {

constexpr uint64_t kSynthWriteBytes = 1 << 20;
constexpr uint64_t kMostSynthShards = 99999;

using SynthShard = std::vector<const BlueprintTensor*>;

std::vector<SynthShard> cut_into_shards(const Blueprint& model) {
  std::vector<SynthShard> shards(1);
  uint64_t size = 0;
  for (const BlueprintTensor& tensor : model.tensors) {
    if (size > 0 && size + tensor.entry.bytes() > model.shard_size) {
      shards.emplace_back();
      size = 0;
    }
    shards.back().push_back(&tensor);
    size += tensor.entry.bytes();
  }
  if (shards.size() > kMostSynthShards)
    throw UsageError(Code{"too-many-shards"}, "that makes {} shards", shards.size());
  // Together, the exact values take few blocks of a sparse file.
  for (SynthShard& shard : shards) {
    std::stable_partition(shard.begin(), shard.end(), [](const auto* tensor) { return !tensor->exact.empty(); });
  }
  return shards;
}

// Creates the files, and takes them away again unless they were all written.
class SynthWriter {
 public:
  SynthWriter(Path folder, const SynthOptions& options, const Observer& observer, uint64_t total)
      : folder_(std::move(folder)), options_(options), observer_(observer), total_(total) {
    std::error_code error;
    made_folder_ = std::filesystem::create_directories(folder_, error);
    const bool empty = !error && std::filesystem::is_empty(folder_, error);
    if (error) throw SystemError(folder_, "use it as a folder", error.value());
    if (!empty) throw InputError(folder_, "is not empty; synth writes only into a new or empty folder");
  }
  SynthWriter(const SynthWriter&) = delete;
  SynthWriter& operator=(const SynthWriter&) = delete;

  ~SynthWriter() {
    std::error_code ignored;
    for (const Path& path : unfinished_) std::filesystem::remove(path, ignored);
    if (made_folder_) std::filesystem::remove(folder_, ignored);
  }

  void keep() {
    unfinished_.clear();
    made_folder_ = false;
  }

  void require_space() const {
    const uint64_t available = std::filesystem::space(folder_).available;
    if (options_.sparse || total_ <= available) return;
    throw InputError(Code{"checkpoint-too-large"}, folder_, "has {} free, but the checkpoint needs {}",
                     format_bytes(available), format_bytes(total_));
  }

  io::File create(const std::string& name) {
    io::File file(folder_ / name, O_WRONLY | O_CREAT | O_EXCL);
    unfinished_.push_back(file.path());
    return file;
  }

  void write_shard(const std::string& name, const SynthShard& shard) {
    std::vector<io::SafetensorsEntry> entries;
    for (const BlueprintTensor* tensor : shard) entries.push_back(tensor->entry);
    const std::string header = io::encode_safetensors_header(entries);
    std::vector<uint64_t> offsets = {header.size()};
    for (const io::SafetensorsEntry& entry : entries) offsets.push_back(offsets.back() + entry.bytes());

    const io::File file = create(name);
    options_.sparse ? file.resize(offsets.back()) : file.preallocate(offsets.back());
    file.write_at(0, header);
    tbb::parallel_for(size_t{0}, shard.size(), [&](size_t i) { write_tensor(*shard[i], file, offsets[i]); });
  }

 private:
  void write_tensor(const BlueprintTensor& tensor, const io::File& file, uint64_t offset) {
    const uint64_t size = tensor.entry.bytes();
    if (!tensor.exact.empty()) file.write_at(offset, {reinterpret_cast<const char*>(tensor.exact.data()), size});
    if (!tensor.exact.empty() || options_.sparse) return advance(size);

    uint64_t seed = options_.seed;
    for (const char letter : tensor.entry.name) seed = scramble(seed) + letter;
    tbb::parallel_for(uint64_t{0}, size, kSynthWriteBytes, [&](uint64_t start) {
      thread_local std::string buffer;
      buffer.resize(std::min(kSynthWriteBytes, size - start));
      noise_.fill(tensor.noise, seed + start, std::as_writable_bytes(std::span(buffer)));
      file.write_at(offset + start, buffer);
      advance(buffer.size());
    });
  }

  void advance(uint64_t bytes) {
    const std::scoped_lock lock(progress_mutex_);
    done_ += bytes;
    if (observer_.stop != nullptr && *observer_.stop) throw Interrupted();
    if (observer_.on_progress) observer_.on_progress(done_, total_);
  }

  Path folder_;
  const SynthOptions& options_;
  const Observer& observer_;
  uint64_t total_;
  bool made_folder_ = false;
  std::vector<Path> unfinished_;
  NoiseSource noise_;
  std::mutex progress_mutex_;
  uint64_t done_ = 0;
};

}  // namespace

SynthReport synthesize(const Path& folder, const SynthOptions& options, const Observer& observer) {
  const convert::Session session(observer);
  if (options.layers == 0U || options.experts == 0U || options.vocabulary == 0U || options.shard_size == 0U) {
    throw UsageError("a checkpoint's counts and sizes cannot be 0");
  }
  const Blueprint model = draw_blueprint(options);
  const std::vector<SynthShard> shards = cut_into_shards(model);
  SynthWriter writer(folder, options, observer, model.bytes());
  writer.require_space();

  std::vector<std::string> index;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string name = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    writer.write_shard(name, shards[i]);
    for (const BlueprintTensor* tensor : shards[i])
      index.push_back(fmt::format(R"("{}": "{}")", tensor->entry.name, name));
  }
  writer.create("model.safetensors.index.json")
      .write_at(0, fmt::format("{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{\n    {}\n  }}\n}}\n",
                               model.bytes(), join(index, ",\n    ")));
  writer.create("tokenizer.json").write_at(0, synth_tokenizer_json(model.vocabulary));
  writer.create("tokenizer_config.json").write_at(0, synth_tokenizer_config());
  // Last, so that a killed run leaves nothing that passes for a checkpoint.
  writer.create("config.json").write_at(0, fmt::format("{{\n  {}\n}}\n", join(model.config, ",\n  ")));
  writer.keep();
  SynthReport report = {model.layers, model.experts, shards.size(), model.tensors.size(), model.weights, model.bytes()};
  if (model.layers < model.least_runnable_layers) {
    session.announce({{"runtime-cannot-run",
                       fmt::format("this cut converts, but llama.cpp runs this family only with {} layers or more",
                                   model.least_runnable_layers)}},
                     report.notices);
  }
  report.totals = {.seconds = session.seconds(), .bytes_written = options.sparse ? 0 : report.bytes};
  return report;
}

}  // namespace togguf::tools
