#pragma once

#include <optional>
#include <string>

#include "families/lora/adapter.h"
#include "families/lora/merge.h"

namespace togguf::families {

// The embedding and the head during one merge. Where the base ties them, the result computes what the adapted model
// did: they stay one tensor only if the adapter changes both alike.
class MergedVocabulary {
 public:
  // Gives a tied base a head of its own if the adapter needs one, or else takes the head's parts out of the adapter.
  MergedVocabulary(Adapter& adapter, MergeTarget& target);

  // After the merge: makes the config say how many tokens there are now, and whether the two are still tied.
  void finish(Notices& notices);

 private:
  bool is_tied() const;
  void untie(Adapter& adapter);

  Path folder_;
  MergeTarget& target_;
  std::string embedding_;  // the tensors' names, or empty
  std::string head_;
  uint64_t tokens_before_ = 0;
  bool was_untied_ = false;
};

}  // namespace togguf::families
