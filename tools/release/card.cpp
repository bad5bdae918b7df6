#include "tools/release/card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "tools/release/command.h"

namespace togguf::tools {
namespace {

constexpr std::string_view kOwnStart = "\n<!-- togguf rewrites what follows; add your own text around it -->\n";
constexpr std::string_view kOwnEnd = "\n<!-- end of what togguf rewrites -->\n";

std::string front_matter(const ReleaseRecord& record) {
  const RecordedSource& source = record.source;
  YAML::Emitter yaml;
  const auto add = [&](const std::string& key, const std::string& value) {
    yaml << YAML::Key << key << YAML::Value << YAML::DoubleQuoted << value;
  };
  const auto add_list = [&](const char* key, const std::vector<std::string>& values) {
    if (values.empty()) return;
    yaml << YAML::Key << key << YAML::Value << YAML::BeginSeq;
    for (const std::string& value : values) yaml << YAML::DoubleQuoted << value;
    yaml << YAML::EndSeq;
  };
  yaml << YAML::BeginMap;
  if (!source.repository.empty()) {
    add("base_model", source.repository);
    add("base_model_relation", source.is_merged ? "finetune" : "quantized");
  }
  for (const auto& [field, value] : source.license) add(field, value);
  add_list("language", source.languages);
  std::vector<std::string> tags = {"gguf", "togguf"};
  if (!record.method.importance.empty()) tags.emplace_back("imatrix");
  // Ours, and those that name the source's formats.
  const std::vector<std::string> left_out = {"gguf", "togguf", "imatrix", "safetensors", "onnx", "transformers.js"};
  std::ranges::copy_if(source.tags, std::back_inserter(tags),
                       [&](const std::string& tag) { return std::ranges::count(left_out, tag) == 0; });
  add_list("tags", tags);
  yaml << YAML::EndMap;
  return fmt::format("---\n{}\n---\n", yaml.c_str());
}

std::string link_to(std::string_view text, std::string_view base, std::string_view path) {
  std::string target(base);
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = std::isalnum(byte) != 0 || std::string_view("/._-").find(c) != std::string_view::npos;
    target += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return fmt::format("[{}]({})", markdown_text(text), target);
}

std::string link_to(const ReleasedFile& file) {
  return link_to(file.path.filename().string(), "./", file.path.string());
}

std::string link_to(const ReleasedModel& model) {
  const std::string link = link_to(model.files.at(0));
  return model.files.size() > 1 ? fmt::format("{} and {} more", link, model.files.size() - 1) : link;
}

std::vector<ReleasedModel> kept_models(const ReleaseRecord& record) {
  std::vector<ReleasedModel> models;
  for (const RecordedModel& item : record.models) {
    if (item.model.left_out_for.empty()) models.push_back(item.model);
  }
  return models;
}

std::string introduction(const ReleaseRecord& record) {
  const RecordedSource& source = record.source;
  std::string origin = source.repository.empty()
                           ? markdown_text(source.name)
                           : link_to(source.repository, "https://huggingface.co/", source.repository);
  if (!source.commit.empty()) origin += " at commit " + markdown_text(source.commit);
  if (source.is_merged) origin += ", with LoRA adapters merged in";
  const uint32_t build = record.method.oldest_llama_cpp;
  return fmt::format("GGUF files of {}, for llama.cpp{}.\n", origin,
                     build > 0 ? fmt::format(" build {} or later", build) : "");
}

std::string file_table(const ReleaseRecord& record) {
  const bool is_scored = record.method.unscored_because.empty();
  std::string text = "\n## Files\n\n| Type | File | Size | Bits a weight |";
  text += is_scored ? " KL divergence | 99th percentile | Same top token | Perplexity |\n" : "\n";
  text += is_scored ? "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |\n" : "| --- | --- | ---: | ---: |\n";
  for (const ReleasedModel& model : kept_models(record)) {
    text += fmt::format("| {} | {} | {} | {:.2f} |", markdown_text(model.type), link_to(model),
                        format_bytes(model.bytes), model.bits_per_weight);
    if (const auto& quality = model.quality) {
      text += fmt::format(" {:.4f} ± {:.4f} | {:.3f} | {:.1f}% | {:.2f} |", quality->divergence, quality->error,
                          quality->percentile_99, 100 * quality->top_token_agreement, quality->perplexity);
    }
    text += "\n";
  }
  for (const RecordedModel& item : record.models) {
    const ReleasedModel& model = item.model;
    if (model.left_out_for.empty() || !model.quality) continue;
    text += fmt::format("\n{} ({}, divergence {:.4f}) is left out, because {} is smaller and better.\n",
                        markdown_text(model.type), format_bytes(model.bytes), model.quality->divergence,
                        markdown_text(model.left_out_for));
  }
  if (record.projector) {
    text += fmt::format("\nFor images or audio, also load {} ({}) with `--mmproj`.\n", link_to(record.projector->model),
                        format_bytes(record.projector->model.bytes));
  }
  return text;
}

std::string quality_section(const RecordedMethod& method) {
  if (!method.unscored_because.empty()) {
    return fmt::format("\n## Quality\n\nQuality was not measured, because {}.\n",
                       markdown_text(method.unscored_because));
  }
  return fmt::format(
      "\n## Quality\n\nKL divergence says how far a file's predictions are from the source's, in nats a token; lower "
      "is "
      "better. It was measured on the second halves of {} chunks of {} tokens, from text that this release did not "
      "calibrate on. The source's perplexity there is {:.2f}.\n\n![Size against KL divergence]({})\n",
      method.score_chunks, method.chunk_tokens, method.source_perplexity, kChartName);
}

std::string memory_section(const ReleaseRecord& record) {
  constexpr uint64_t kGigabytes[] = {2,  4,   6,   8,   12,  16,  24,  32,   48,   64,
                                     96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048};
  const uint64_t projector = record.projector ? record.projector->model.bytes : 0;
  std::vector<ReleasedModel> best_first = kept_models(record);
  std::ranges::stable_sort(best_first, {},
                           [](const ReleasedModel& model) { return model.quality ? model.quality->divergence : 0; });
  std::string rows;
  auto last = best_first.end();
  for (const uint64_t gigabytes : kGigabytes) {
    const auto best = std::ranges::find_if(best_first, [&](const ReleasedModel& model) {
      return (model.bytes + projector) / 10 * 11 + (1 << 30) <= gigabytes << 30;
    });
    if (best != last) rows += fmt::format("| {} GB | {} |\n", gigabytes, markdown_text(best->type));
    last = best;
  }
  if (rows.empty()) return "";
  return "\n## Which file\n\nThis leaves a tenth and 1 GB for the context. A long context needs more.\n\n"
         "| RAM or VRAM, at least | Type |\n| ---: | --- |\n" +
         rows;
}

std::string method_section(const ReleaseRecord& record) {
  const RecordedMethod& method = record.method;
  std::string text = fmt::format("\n## How they were made\n\nWith togguf {}, ", markdown_text(method.version));
  text += method.importance.empty() ? "without an importance matrix."
                                    : fmt::format("and statistics from {}.", markdown_text(method.importance));
  if (record.imatrix) text += fmt::format(" {} holds their importance matrix.", link_to(*record.imatrix));
  text += "\n\n";
  for (const std::string& command : remake_commands(record)) text += "    " + command + "\n";
  text += "\n`sha256sum -c SHA256SUMS` checks a download. The verdict of `togguf verify`:\n\n";
  std::map<std::string, std::vector<std::string>> types_by_verdict;
  for (const ReleasedModel& model : kept_models(record)) types_by_verdict[model.verdict].push_back(model.type);
  if (record.projector) types_by_verdict[record.projector->model.verdict].emplace_back("the projector");
  for (const auto& [verdict, types] : types_by_verdict) {
    text += fmt::format("- {}: {}.\n", markdown_text(join(types)), markdown_text(verdict));
  }
  if (!record.edits.empty()) text += "\nThe checks and figures are from before the edits, which change no weight.\n";
  return text;
}

std::string own_part(const ReleaseRecord& record) {
  return fmt::format("{}\n{}{}{}{}{}{}", kOwnStart, introduction(record), file_table(record), memory_section(record),
                     quality_section(record.method), method_section(record), kOwnEnd);
}

}  // namespace

std::string card_text(const ReleaseRecord& record) {
  return fmt::format("{}\n# {} GGUF\n{}", front_matter(record), markdown_text(record.source.name), own_part(record));
}

bool is_own_card(std::string_view card) { return card.find(kOwnEnd, card.find(kOwnStart)) != std::string_view::npos; }

std::string renewed_card(std::string_view card, const ReleaseRecord& record) {
  const size_t start = card.find(kOwnStart);
  const size_t end = card.find(kOwnEnd, start) + kOwnEnd.size();
  return fmt::format("{}{}{}", card.substr(0, start), own_part(record), card.substr(end));
}

std::string markdown_text(std::string_view text) {
  const auto is_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    // Within a word an underscore is no markup, and every type's name has one.
    const bool is_markup = text[i] == '_' ? !is_word(i - 1) || !is_word(i + 1)
                                          : std::string_view("\\`*[]<>|~&#!$@").find(text[i]) != std::string_view::npos;
    if (is_markup || text.substr(i).starts_with("://")) escaped += '\\';
    escaped += std::iscntrl(static_cast<unsigned char>(text[i])) != 0 ? ' ' : text[i];
  }
  return escaped;
}

}  // namespace togguf::tools
