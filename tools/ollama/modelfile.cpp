#include "tools/ollama/modelfile.h"

#include <pwd.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "base/utf8.h"
#include "io/os/file.h"
#include "io/store/named_text.h"

namespace togguf::tools {
namespace {

// The fields of Ollama's api.Options, by type.
constexpr std::string_view kWholeParameters[] = {"draft_num_predict", "main_gpu", "num_batch",   "num_ctx",
                                                 "num_gpu",           "num_keep", "num_predict", "num_thread",
                                                 "repeat_last_n",     "seed",     "top_k"};
constexpr std::string_view kRealParameters[] = {"frequency_penalty", "min_p", "presence_penalty", "repeat_penalty",
                                                "temperature",       "top_p", "typical_p"};
constexpr std::string_view kRetiredParameters[] = {"f16_kv",           "logits_all",   "low_vram",
                                                   "mirostat",         "mirostat_eta", "mirostat_tau",
                                                   "penalize_newline", "use_mlock",    "vocab_only"};

constexpr std::string_view kModelfileBlanks = " \t\r";

template <typename Number>
std::optional<Number> parameter_number(std::string_view text) {
  return parse_number<Number>(text.substr(text.starts_with('+') ? 1 : 0));
}

class ModelfileParser {
 public:
  ModelfileParser(std::string_view text, const Path& origin) : text_(text) { file_.path = origin; }

  Modelfile parse() {
    if (!is_utf8(text_)) throw InputError(file_.path, "is not UTF-8; save it in that encoding");
    while ((at_ = text_.find_first_not_of(" \t\r\n", at_)) != std::string_view::npos) {
      directive_start_ = at_;
      if (text_[at_] == '#') {
        at_ = line_end(at_);
      } else {
        read_directive();
      }
    }
    if (file_.from.empty()) throw InputError(file_.path, "has no FROM line; name a checkpoint or a GGUF in one");
    return std::move(file_);
  }

 private:
  InputError error(std::string_view problem) const {
    return {file_.path, "line {}: {:.400}", std::ranges::count(text_.substr(0, directive_start_), '\n') + 1, problem};
  }

  size_t line_end(size_t from) const { return std::min(text_.find('\n', from), text_.size()); }
  void skip_blanks() { at_ = std::min(text_.find_first_not_of(kModelfileBlanks, at_), text_.size()); }

  std::string word() {
    skip_blanks();
    const size_t start = std::exchange(at_, std::min(text_.find_first_of(" \t\r\n", at_), text_.size()));
    return std::string(text_.substr(start, at_ - start));
  }

  // The rest of the line. Quotes have no escapes, and close only at the end of a line.
  std::string value() {
    skip_blanks();
    const size_t start = at_;
    const std::string_view quote = text_.substr(start).starts_with(R"(""")") ? R"(""")"
                                   : text_.substr(start).starts_with('"')    ? "\""
                                                                             : "";
    for (;; ++at_) {
      at_ = line_end(at_);
      std::string_view text = text_.substr(start, at_ - start);
      text = text.substr(0, text.find_last_not_of(kModelfileBlanks) + 1);
      if (text.empty()) throw error("a value is missing");
      if (text.size() >= 2 * quote.size() && text.ends_with(quote)) {
        return std::string(text.substr(quote.size(), text.size() - 2 * quote.size()));
      }
      if (at_ == text_.size()) throw error(fmt::format("no line ends with the {} that would close this text", quote));
    }
  }

  std::string path_value() {
    std::string path = value();
    if (path.empty() || path.find('\0') != std::string::npos) throw error("this is no path");
    return path;
  }

  void read_directive() {
    const std::string name = upper_case(word());
    const std::map<std::string_view, std::optional<std::string>*> texts = {
        {"SYSTEM", &file_.system}, {"RENDERER", &file_.renderer}, {"PARSER", &file_.parser}};
    if (texts.contains(name)) {
      *texts.at(name) = value();
    } else if (name == "FROM") {
      file_.from.push_back(path_value());
    } else if (name == "ADAPTER" || name == "DRAFT") {
      (name == "DRAFT" ? file_.draft : file_.adapter) = path_value();
    } else if (name == "LICENSE") {
      file_.licenses.push_back(value());
    } else if (name == "TEMPLATE") {
      read_template();
    } else if (name == "PARAMETER") {
      read_parameter();
    } else if (name == "MESSAGE") {
      const std::string role = word();
      if (role != "system" && role != "user" && role != "assistant") {
        throw error(fmt::format("a MESSAGE's role is system, user or assistant, not '{}'", role));
      }
      file_.messages.push_back({role, value()});
    } else if (name == "REQUIRES") {
      read_required_version();
    } else {
      throw error(
          fmt::format("'{:.60}' is none of FROM, ADAPTER, DRAFT, TEMPLATE, SYSTEM, LICENSE, PARAMETER, "
                      "MESSAGE, RENDERER, PARSER and REQUIRES",
                      name));
    }
  }

  void read_template() {
    const std::string& text = file_.chat_template.emplace(value());
    if (text.find("{%") != std::string::npos && text.find("endfor") != std::string::npos) {
      throw error("this TEMPLATE is Jinja, but Ollama takes Go templates; leave it out to get one for the model");
    }
  }

  void read_required_version() {
    std::string version = value();
    if (version.starts_with('v')) version.erase(0, 1);
    const std::vector<std::string> numbers = split(version.substr(0, version.find_first_of("-+")), '.');
    if (numbers.empty() || numbers.size() > 3 ||
        !std::ranges::all_of(numbers, [](const std::string& part) { return parse_whole_number(part).has_value(); })) {
      throw error(fmt::format("REQUIRES takes a version such as 0.14.0, not '{}'", version));
    }
    file_.required_version = version;
  }

  void read_parameter() {
    const std::string name = word();
    const std::string text = value();
    const auto wrong = [&](std::string_view kind) {
      return error(fmt::format("{} takes {}, not '{}'", name, kind, text));
    };
    if (name == "stop") {
      file_.stops.push_back(text);
    } else if (name == "use_mmap") {
      const std::string answer = lower_case(text);
      const bool yes = answer == "true" || answer == "t" || answer == "1";
      if (!yes && answer != "false" && answer != "f" && answer != "0") throw wrong("true or false");
      file_.parameters[name] = yes;
    } else if (std::ranges::count(kWholeParameters, name) > 0) {
      const auto number = parameter_number<int64_t>(text);
      if (!number) throw wrong("a whole number");
      file_.parameters[name] = *number;
    } else if (std::ranges::count(kRealParameters, name) > 0) {
      const auto number = parameter_number<double>(text);
      if (!number || !(std::abs(*number) <= std::numeric_limits<float>::max())) throw wrong("a number");
      file_.parameters[name] = *number;
    } else if (std::ranges::count(kRetiredParameters, name) > 0) {
      file_.notices.push_back(
          {"ollama-dropped-parameter", fmt::format("Ollama no longer has the parameter {}, so it is left out", name)});
    } else {
      throw error(fmt::format("Ollama has no parameter '{}'", name));
    }
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t directive_start_ = 0;
  Modelfile file_;
};

}  // namespace

Error Modelfile::error(std::string_view problem) const {
  return path.empty() ? Error("{}", problem) : Error("{}: {}", path.string(), problem);
}

Path Modelfile::resolve(const std::string& written) const {
  if (io::is_remote(written)) return written;
  // A pipe or standard input has no folder of its own.
  const bool is_descriptor =
      path == "/dev/stdin" || path.parent_path() == "/dev/fd" || path.parent_path() == "/proc/self/fd";
  if (!written.starts_with('~')) return is_descriptor ? Path(written) : path.parent_path() / written;
  const size_t slash = std::min(written.find('/'), written.size());
  const std::string user = written.substr(1, slash - 1);
  const passwd* account = user.empty() ? nullptr : getpwnam(user.c_str());
  const char* home = user.empty() ? std::getenv("HOME") : account != nullptr ? account->pw_dir : nullptr;
  if (home == nullptr) throw error(fmt::format("the home folder in {} is not known", written));
  return home + written.substr(slash);
}

Modelfile parse_modelfile(std::string_view text, const Path& origin) { return ModelfileParser(text, origin).parse(); }

Modelfile read_modelfile(const Path& path) {
  return parse_modelfile(io::read_named_text(path, kMaxModelfileBytes), path);
}

}  // namespace togguf::tools
