#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "tensor/view.h"

namespace togguf::families {

// What the user chooses of a family's work.
struct FamilyOptions {
  bool prediction_layers = false;  // also where that narrows the builds of llama.cpp that load the file
};

// A checkpoint's tensors, seen from one prefix of their names, and a record of which have been used. Names match
// whole. Copies are cheap and share that record.
class Checkpoint {
 public:
  using Tensors = std::map<std::string, View, std::less<>>;

  // `notices` must outlive every copy.
  Checkpoint(Path folder, Json config, Tensors tensors, Notices& notices, FamilyOptions options = {});

  const Path& folder() const;
  const FamilyOptions& options() const;
  // The whole config.json.
  const Json& config() const;
  // The language model's part of it, which is all of it unless the model is multimodal.
  Json text_config() const;
  // The same notice is given once. "runtime-differs" is the code for what llama.cpp computes in another way.
  void notice(std::string code, std::string text) const;

  // `under("model").take("norm.weight")` takes "model.norm.weight".
  Checkpoint under(std::string_view prefix) const;
  // The first of the prefixes that has a tensor, or else the first. "" is this place itself.
  Checkpoint under_any(std::initializer_list<std::string_view> prefixes) const;
  // Where `layers` is, among the places where transformers 4 and 5 put a language model.
  Checkpoint language_model() const;

  bool has(std::string_view name) const;
  bool empty() const;
  // The first of the names that a tensor or a module has, or else the first.
  std::string spelling(std::initializer_list<std::string_view> names) const;
  // The name as the checkpoint's files have it.
  std::string full_name(std::string_view name) const;
  // What is neither taken nor dropped yet, sorted, without the prefix.
  std::vector<std::string> unused() const;

  // Refuses a missing tensor, one that does not hold weights, and any other shape. A tensor may be taken again.
  View take(std::string_view name, const Shape& shape) const;
  // For a caller that checks the shape itself.
  View take(std::string_view name) const;
  // A table of indices, to be added with the fixed type I32.
  View take_integers(std::string_view name, const Shape& shape) const;
  // The tensor need not exist.
  void drop(std::string_view name) const;
  void drop_all() const;

  // Refuses a tensor that was neither taken nor dropped. `family` is the name that the message gives the model.
  void require_all_used(std::string_view family) const;

 private:
  struct State;

  View take_any(std::string_view name) const;

  std::shared_ptr<State> state_;
  std::string prefix_;  // empty, or ends in a dot
};

}  // namespace togguf::families
