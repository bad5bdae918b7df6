#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "togguf/delivery.h"
#include "togguf/error.h"

// Under --progress json, each line of standard error is one event: a JSON object with its time.
namespace togguf::cli {

// Looks ahead of the parser, so that bad usage is an event too.
void choose_progress(std::span<const std::string> arguments);
// "auto" or "json"
void set_progress(const std::string& mode);
bool wants_events();

// All are thread-safe.
void emit_step(std::string_view step);
void emit_progress(std::string_view step, uint64_t done, uint64_t total, double seconds);
void emit_notice(const Notice& notice);
void emit_message(std::string_view text);
void emit_file(const FinishedFile& file);
// The last event is one of these two.
void emit_error(const Failure& failure);
void emit_done();

}  // namespace togguf::cli
