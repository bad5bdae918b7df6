#include "families/blocks/classifier.h"

#include <algorithm>

#include "families/config.h"

namespace togguf::families {

bool classifies_sequences(const Checkpoint& source) {
  return std::ranges::any_of(source.config().get<std::vector<std::string>>("architectures", {}),
                             [](const std::string& name) { return name.ends_with("ForSequenceClassification"); });
}

std::vector<std::string> class_labels(const Checkpoint& source) {
  constexpr uint32_t kMaxLabels = 1 << 20;
  const Config config(source.config(), R"({"num_labels": 2})");
  const Json names = config.find("id2label").value_or(Json());
  const size_t count = names.size() > 0 ? names.size() : config.count_up_to({"num_labels"}, kMaxLabels);
  std::vector<std::string> labels;
  labels.reserve(count);
  for (size_t id = 0; id < count; ++id) {
    const std::string key = std::to_string(id);
    const std::optional<Json> name = names.size() > 0 ? std::optional(names.at(key)) : std::nullopt;
    labels.push_back(!name ? "LABEL_" + key : name->is_string() ? name->as<std::string>() : name->dump());
  }
  if (count > 1) {
    source.notice("several-labels",
                  fmt::format("the classifier has {} labels, and llama-server ranks by the score of the first", count));
  }
  return labels;
}

void declare_ranking(const ModuleBuilder& model, const std::vector<std::string>& labels) {
  constexpr uint32_t kRankPooling = 4;
  model.set("pooling_type", kRankPooling);
  model.set("classifier.output_labels", labels);
}

void add_classifier(const Checkpoint& source, Model& model, uint64_t hidden, const ClassifierOptions& options) {
  const ModuleBuilder top(source, model);
  const std::vector<std::string> labels = class_labels(source);
  top.copy_weight("cls", options.dense, {hidden, hidden}, options.dense_bias);
  top.copy_weight_and_bias("cls.output", options.output, {labels.size(), hidden});
  declare_ranking(top, labels);
}

}  // namespace togguf::families
