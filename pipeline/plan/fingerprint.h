#pragma once

#include <span>
#include <string>
#include <string_view>

#include "pipeline/plan/plan.h"

// Hashes that tell one conversion from another. Each is 32 hexadecimal digits.
namespace togguf::pipeline {

std::string checksum(std::string_view bytes);

// Of a sample of every tensor and its importance: tells two fine-tunes of one model apart, wherever they are stored.
std::string content_id(const Plan& plan);

// Of what the splits of one model must agree on. Depends on no path, time or host.
std::string plan_id(std::string_view content_id, const Metadata& metadata, std::span<const io::GgufTensor> tensors,
                    const SplitOptions& splits);

// Of all that decides the bytes of one file: the version, the header, the views, and the inputs' sizes and times.
std::string resume_fingerprint(const Plan& plan, const PlannedFile& file);

}  // namespace togguf::pipeline
