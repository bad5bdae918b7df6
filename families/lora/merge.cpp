#include "families/lora/merge.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "families/lora/merge_factors.h"
#include "families/lora/merged_vocabulary.h"
#include "io/store/hub_cache.h"

namespace togguf::families {
namespace {

// Publishers of quantized copies append the format to the name.
std::string bare_model_name(std::string_view id) {
  std::string name = lower_case(id.substr(id.rfind('/') + 1));
  for (const std::string_view format : {"-unsloth", "-bnb", "-4bit", "-8bit", "-bf16", "-fp8", "-awq", "-gptq"}) {
    name.erase(std::min(name.find(format), name.size()));
  }
  return name;
}

// A model and its instruction-tuned twin have the same shapes.
void notice_other_base(const Path& adapter, const Path& base, Notices& notices) {
  const std::optional<std::string> stated = stated_base(adapter);
  const std::optional<std::string> given = io::repository_of(base);
  if (!stated || !given || std::ranges::count(*stated, '/') != 1 || stated->find_first_of("./~") == 0) return;
  if (bare_model_name(*stated) == bare_model_name(*given)) return;
  notices.push_back({"adapter-of-other-model",
                     fmt::format("{} was trained on {}, but is merged into {}", adapter.string(), *stated, *given)});
}

void put_saved_tensor(const Adapter& adapter, const std::string& name, const View& saved, MergeTarget& target,
                      BasePlaces& places) {
  const auto wrong_shape = [&](const Shape& shape) {
    return saved.mismatch("the base model's has shape " + to_string(shape)).with(kWrongBase);
  };
  const Shape& shape = saved.shape();
  const std::optional<Place> place = shape.size() < 2 ? std::nullopt : places.find(name, matrix_rows(shape));
  const std::optional<std::string> whole = places.names().find(name);
  if (whole && !(place && place->matrices[0][0].is_interleaved)) {
    View& tensor = target.tensors.at(*whole);
    const std::string spelling = common_spelling(name);
    const bool is_resized = (spelling == kEmbeddingSpelling || spelling == kHeadSpelling) && shape.size() == 2 &&
                            shape[1] == row_length(tensor.shape());
    if (shape != tensor.shape() && !is_resized) throw wrong_shape(tensor.shape());
    tensor = saved;
    return;
  }
  if (!place) throw adapter.no_place_for(name);
  const Shape stack = {place->matrices.size(), place->rows, place->columns};
  if (shape != stack && shape != Shape{stack[1], stack[2]}) throw wrong_shape(stack);
  for (size_t matrix = 0; matrix < stack[0]; ++matrix) {
    places.change(place->matrices[matrix], place->columns, [&](const View& rows, uint64_t first) {
      return saved.reshape(stack).select(0, matrix).slice(0, first, rows.size(0));
    });
  }
}

// Tokens past the end lengthen the matrix.
View with_token_rows(const View& matrix, const TokenRows& trained) {
  const View& rows = trained.rows;
  if (rows.shape() != Shape{trained.tokens.size(), matrix.size(1)}) {
    throw rows.mismatch(fmt::format("there are {} trainable_token_indices, and the base model's rows are {} long",
                                    trained.tokens.size(), matrix.size(1)));
  }
  std::map<uint64_t, uint64_t> row_of_token;
  for (size_t row = 0; row < trained.tokens.size(); ++row) row_of_token[trained.tokens[row]] = row;
  std::vector<View> parts;
  uint64_t done = 0;
  for (auto run = row_of_token.begin(); run != row_of_token.end();) {
    const auto [token, row] = *run;
    if (token > std::max(done, matrix.size(0))) {
      throw rows.mismatch(
          fmt::format("is for token {}, and nothing has a row for token {}; save the adapter with "
                      "save_embedding_layers=True",
                      token, token - 1));
    }
    uint64_t count = 1;
    for (++run; run != row_of_token.end() && run->first == token + count && run->second == row + count; ++run) ++count;
    if (token > done) parts.push_back(matrix.slice(0, done, token - done));
    parts.push_back(rows.slice(0, row, count));
    done = token + count;
  }
  if (done < matrix.size(0)) parts.push_back(matrix.slice(0, done, matrix.size(0) - done));
  return View::concat(parts);
}

void notice_unscaled_parts(const Adapter& adapter, double scale, Notices& notices) {
  if (scale == 1 || (adapter.saved.empty() && adapter.token_rows.empty() && !adapter.config.flag("use_dora"))) return;
  notices.push_back({"adapter-partly-scaled",
                     fmt::format("{}: the scale of {} applies to the low-rank updates alone, as in PEFT; saved "
                                 "tensors, tokens' rows and DoRA's magnitudes are taken as they are",
                                 adapter.folder.string(), scale)});
}

void merge_adapter(const LoraMerge& merge, MergeTarget& target, Notices& notices) {
  if (!std::isfinite(static_cast<float>(merge.scale))) throw UsageError("an adapter's scale must be a finite number");
  if (!holds_adapter(merge.adapter)) {
    throw InputError(merge.adapter, "is no folder with an {}, as a trainer saves a LoRA adapter", kAdapterConfig);
  }
  Adapter adapter = read_adapter(merge.adapter, AdapterUse::merged);
  notice_other_base(merge.adapter, target.folder, notices);
  notice_unscaled_parts(adapter, merge.scale, notices);

  MergedVocabulary vocabulary(adapter, target);
  BasePlaces places(target.tensors);
  for (const auto& [name, saved] : adapter.saved) put_saved_tensor(adapter, name, saved, target, places);
  places.commit();
  for (const auto& [name, trained] : adapter.token_rows) {
    const std::optional<std::string> tensor = places.names().find(name);
    if (!tensor) throw adapter.no_place_for(name);
    target.tensors.at(*tensor) = with_token_rows(target.tensors.at(*tensor), trained);
  }
  merge_factors(adapter, merge.scale, target.keys.architecture(), places, notices);
  vocabulary.finish(notices);
}

}  // namespace

void merge_adapters(std::span<const LoraMerge> merges, MergeTarget& target, Notices& notices) {
  for (const LoraMerge& merge : merges) merge_adapter(merge, target, notices);
}

}  // namespace togguf::families
