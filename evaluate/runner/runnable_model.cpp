#include "evaluate/runner/runnable_model.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/sha256.h"
#include "convert/conversion.h"
#include "convert/request.h"
#include "io/gguf/gguf.h"
#include "io/store/remote/blob.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::evaluate {
namespace {

// The samples tell files apart where times are made up, as in a squashfs image.
std::string stamp_of(const Path& path) {
  constexpr uint64_t kSamples = 64;
  const io::File file = io::File::open_to_read(path);
  if (file.blob()) return file.blob()->version();
  const auto facts = io::SourceFile::describe(file);
  std::string stamp = fmt::format("{} {} {} {}", facts->size, facts->inode, facts->modified_ns, facts->changed_ns);
  for (uint64_t sample = 0; sample < kSamples; ++sample) {
    const uint64_t offset = facts->size / kSamples * sample;
    stamp += file.read_at(offset, std::min<uint64_t>(64, facts->size - offset));
  }
  return sha256(stamp);
}

Path note_beside(const Path& work_file) { return work_file.string() + ".togguf-made"; }

}  // namespace

RunnableModel::RunnableModel(const Path& source, const CheckpointOptions& checkpoint,
                             const std::optional<std::string>& type, const convert::Session& session)
    : name_(source) {
  const io::InputLog inputs;
  pipeline::Source loaded = pipeline::load_source(source, convert::load_options_of(checkpoint));
  for (const quant::TensorFacts& tensor : pipeline::tensor_facts(loaded.model)) {
    tensors_.push_back({tensor.name, tensor.shape, quant::is_weight_matrix(tensor)});
  }
  metadata_ = std::move(loaded.model.metadata);
  if (metadata_.text("general.type").value_or("model") != "model") {
    throw InputError(source, "is of the type '{}', and not a model that can be run", *metadata_.text("general.type"));
  }
  std::set<Path> files = inputs.paths();
  for (const auto& file : loaded.files) files.insert(file->path);
  std::vector<std::string> stamps;
  stamps.reserve(files.size());
  for (const Path& file : files) stamps.push_back(stamp_of(file));
  std::ranges::sort(stamps);
  identity_ = fmt::format("{} {} {} {}", TOGGUF_VERSION, type.value_or(""), checkpoint.pre_tokenizer.value_or(""),
                          checkpoint.prediction_layers);
  for (const LoraMerge& lora : checkpoint.loras) identity_ += fmt::format(" {} {}", lora.adapter.string(), lora.scale);
  for (const std::string& stamp : stamps) identity_ += " " + stamp;
  identity_ = sha256(identity_);

  if (loaded.is_gguf && !io::is_remote(loaded.path) && !type && checkpoint.loras.empty()) {
    describe_gguf(loaded.path);
    return;
  }
  conversion_ = {.source = source, .types = {type.value_or("auto")}, .checkpoint = checkpoint};
  loaded = {};
  plan_conversion(session);
}

void RunnableModel::describe_gguf(const Path& path) {
  const std::vector<io::GgufFile> splits = io::read_gguf_splits(path);
  name_ = splits.front().file->path;
  type_ = quant::stated_file_type(metadata_).value_or("");
  uint64_t bits = 0;
  for (const io::GgufFile& split : splits) {
    bytes_ += split.file->size;
    bits += 8 * (split.file->size - std::min(split.data_offset, split.file->size));
  }
  bits_per_weight_ = static_cast<double>(bits) / static_cast<double>(std::max<uint64_t>(weights(), 1));
}

void RunnableModel::plan_conversion(const convert::Session& session) {
  const pipeline::StreamOptions stream = session.quiet_stream();
  conversion_->resources = {stream.threads, stream.memory, stream.io};
  ConvertOptions dry = *conversion_;
  dry.dry_run = true;
  const ConvertReport plan = convert::run_conversion(dry, {.stop = stream.stop});
  type_ = plan.files.front().type;
  bytes_ = plan.files.front().bytes;
  bits_per_weight_ = plan.files.front().bits_per_weight;
  std::ranges::copy_if(plan.notices, std::back_inserter(notices_), [](const Notice& notice) {
    return notice.code != "vision-tower-left-out" && notice.code != "audio-tower-not-asked-for";
  });
}

uint64_t RunnableModel::weights() const {
  uint64_t count = 0;
  for (const ModelTensorFacts& tensor : tensors_) count += element_count(tensor.shape);
  return count;
}

void RunnableModel::forget_vocabulary() {
  for (const char* key : {"tokenizer.ggml.tokens", "tokenizer.ggml.merges"}) metadata_.erase(key);
}

Path RunnableModel::gguf(const Path& work_file, const convert::Session& session) const {
  if (!conversion_) return name_;
  const Path note = note_beside(work_file);
  const auto made = [&] { return identity_ + stamp_of(work_file); };
  {
    const io::InputLog::Pause looking_at_an_output;
    if (io::is_file(work_file) && io::is_file(note) && io::read_file(note, 1 << 20) == made()) return work_file;
  }
  ConvertOptions options = *conversion_;
  options.output = work_file;
  const Observer quiet = {.stop = session.quiet_stream().stop};
  convert::Conversion conversion(options, convert::Session(quiet, options.resources));
  conversion.run(session);
  const io::InputLog::Pause looking_at_an_output;
  io::replace_file(note, made());
  return work_file;
}

void RunnableModel::remove_conversion(const Path& work_file) {
  io::remove_file(work_file);
  io::remove_file(note_beside(work_file));
}

}  // namespace togguf::evaluate
