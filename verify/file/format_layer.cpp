#include "verify/file/format_layer.h"

#include "base/jinja.h"
#include "pipeline/plan/splits.h"

namespace togguf::verify {
namespace {

// togguf's reader takes more than ggml's, which wants the tensors in order and without gaps.
void require_ggml_layout(const io::GgufFile& split) {
  try {
    uint64_t expected = 0;
    const uint64_t alignment = io::alignment_of(split.metadata);
    for (const io::GgufTensor& tensor : split.tensors) {
      io::require_loadable(tensor, alignment);
      if (tensor.offset != expected)
        throw Error("{} has offset {}, but ggml expects {}", tensor.name, tensor.offset, expected);
      expected += round_up(tensor.bytes(), alignment);
    }
  } catch (const Error& error) {
    throw InputError(split.file->path, "{}", error.what());
  }
}

}  // namespace

std::vector<io::GgufFile> check_headers(const Path& path, Layer& layer) {
  std::vector<io::GgufFile> splits;
  const bool readable = layer.check("header", [&] {
    splits = io::read_gguf_splits(path);
    size_t tensors = 0;
    for (const io::GgufFile& split : splits) {
      require_ggml_layout(split);
      tensors += split.tensors.size();
    }
    return fmt::format("{} keys; {} tensors, aligned and within the file", splits[0].metadata.entries().size(),
                       tensors);
  });
  if (!readable) return {};
  if (splits.size() == 1) return splits;
  const bool one_plan = layer.check("splits", [&] {
    pipeline::require_one_plan(splits);
    const bool plan = splits.back().metadata.has(pipeline::kPlanIdKey);
    return fmt::format("all {} are here{}", splits.size(), plan ? ", from one plan" : "; they carry no plan id");
  });
  if (!one_plan) splits.clear();
  return splits;
}

void check_chat_templates(const Metadata& metadata, Layer& layer) {
  constexpr std::string_view kKey = "tokenizer.chat_template";
  if (!metadata.has(kKey)) return;
  layer.check("template", [&] {
    for (const auto& [key, value] : metadata.entries()) {
      if (key != kKey && !key.starts_with(std::string(kKey) + ".")) continue;
      if (const auto fault = jinja_fault(metadata.text(key).value_or(""))) {
        throw Error(Code{"broken-chat-template"}, "{} is cut short: {}", key, *fault);
      }
    }
    return "every tag and block is closed";
  });
}

}  // namespace togguf::verify
