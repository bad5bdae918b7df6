#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace togguf::pipeline {

// The notices of one or more outputs of a model. With several, each is given once, after the files that it concerns.
class LadderNotices {
 public:
  void add(const Path& output, const Notices& notices);
  void report(Notices& notices) const;

 private:
  struct Shared {
    Notice notice;
    std::vector<std::string> outputs;
  };

  std::vector<Shared> shared_;
  size_t output_count_ = 0;
};

}  // namespace togguf::pipeline
