#pragma once

#include "togguf/bench.h"
#include "togguf/container.h"
#include "togguf/edit.h"
#include "togguf/families.h"
#include "togguf/inspect.h"
#include "togguf/ollama.h"

namespace togguf::tools {

std::string report_json(const BenchReport& report);
std::string report_json(const ContainerReport& report);
std::string report_json(const CreateReport& report);
std::string report_json(const EditReport& report);
std::string report_json(const Inspection& inspection);
std::string report_json(const SynthReport& report);
std::string report_json(const std::vector<ModelFamily>& list);

}  // namespace togguf::tools
