#include "evaluate/calibrate/statistics_writer.h"

#include <map>

#include "io/os/new_file.h"
#include "quant/importance/moments_layout.h"

namespace togguf::evaluate {

StatisticsWriter::StatisticsWriter(const StatisticsPlan& plan, const TextRecord& text, bool with_moments)
    : plan_(plan) {
  std::map<std::string, size_t> inputs;
  for (size_t index = 0; index < plan.inputs.size(); ++index) {
    for (const std::string& name : plan.inputs[index].tensors) inputs[name] = index;
  }
  // The diagonals come first, since many readers want nothing else.
  for (const auto& [name, index] : inputs) {
    const PlannedInput& input = plan.inputs[index];
    add(name + ".in_sum2", {input.matrices, input.columns}, {index, Content::squares});
    add(name + ".counts", {input.matrices, 1}, {index, Content::counts});
  }
  Metadata metadata;
  metadata.set("general.type", "imatrix");
  metadata.set("imatrix.datasets", text.datasets);
  metadata.set("imatrix.chunk_count", text.chunk_count);
  metadata.set("imatrix.chunk_size", text.chunk_size);
  if (with_moments) {
    std::vector<std::string> shared;
    for (const auto& [name, index] : inputs) {
      const PlannedInput& input = plan.inputs[index];
      if (input.moments == Moments::none) continue;
      if (name != input.tensors.front()) {
        shared.push_back(name + "=" + input.tensors.front());
        continue;
      }
      const uint64_t count = quant::correlation_count(input.columns, plan.span);
      add(name + std::string(quant::kCorrelationsSuffix), {1, count}, {index, Content::pooled_correlations});
      if (input.moments != Moments::each) continue;
      add(name + std::string(quant::kExpertCorrelationsSuffix), {input.matrices, count},
          {index, Content::each_matrix_correlations});
    }
    metadata.set(quant::kStatisticsVersionKey, quant::kStatisticsVersion);
    metadata.set(quant::kSpanKey, plan.span);
    if (!shared.empty()) metadata.set(quant::kSharedInputsKey, shared);
  }
  header_ = io::encode_gguf_header(metadata, tensors_);
}

void StatisticsWriter::add(const std::string& name, Shape shape, Entry entry) {
  if (shape.front() == 1) shape.erase(shape.begin());
  const bool is_diagonal = entry.content == Content::squares || entry.content == Content::counts;
  tensors_.push_back({name, std::move(shape), is_diagonal ? TensorType::F32 : TensorType::F16, data_size_});
  entries_.push_back(entry);
  data_size_ = round_up(data_size_ + tensors_.back().bytes(), io::kGgufAlignment);
}

void StatisticsWriter::write(const Path& path, Accumulator& sums, const pipeline::StreamOptions& stream) const {
  io::NewFile output(path);
  output.file().preallocate(size());
  output.file().resize(size());
  for (size_t index = 0; index < tensors_.size(); ++index) {
    uint64_t offset = header_.size() + tensors_[index].offset;
    const auto put = [&](std::string_view bytes) {
      stream.throw_if_stopped();
      output.file().write_at(offset, bytes);
      offset += bytes.size();
    };
    const auto [input, content] = entries_[index];
    if (content == Content::squares || content == Content::counts) {
      const Accumulator::Diagonal diagonal = sums.diagonal(input);
      const std::vector<float>& values = content == Content::squares ? diagonal.squares : diagonal.counts;
      put(runtime::bytes_of(values.data(), values.size()));
      continue;
    }
    const bool is_pooled = content == Content::pooled_correlations;
    for (uint64_t matrix = 0; matrix < (is_pooled ? 1 : plan_.inputs[input].matrices); ++matrix) {
      for (uint64_t first = 0; first < plan_.inputs[input].columns; first += plan_.span) {
        put(sums.correlations(input, is_pooled ? std::nullopt : std::optional(matrix), first));
      }
    }
    if (stream.on_progress) stream.on_progress(offset, size());
  }
  output.finish(header_);
}

}  // namespace togguf::evaluate
