#include "families/tokenizer/chat_templates.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/jinja.h"
#include "io/store/failed_download.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

constexpr uint64_t kMaxTemplateBytes = uint64_t{4} << 20;
constexpr size_t kMaxTemplates = 64;

using NamedTemplates = std::map<std::string, std::string>;

void add_named_template(NamedTemplates& templates, std::string name, std::string text, const Path& origin) {
  if (templates.size() == kMaxTemplates || text.size() > kMaxTemplateBytes) {
    throw InputError(origin, "is past the limit of {} chat templates of {} bytes", kMaxTemplates, kMaxTemplateBytes);
  }
  // The name becomes part of a key.
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  if (!name.empty() && !text.empty()) templates[name] = std::move(text);
}

NamedTemplates templates_in_files(const Path& folder, Notices& notices) {
  NamedTemplates templates;
  const auto add = [&](std::string name, const Path& file) {
    std::string text = io::read_downloaded_text(file, kMaxTemplateBytes);
    if (text.empty())
      notices.push_back(
          {"empty-chat-template", fmt::format("{} is empty, and is ignored; did its download fail?", file.string())});
    add_named_template(templates, std::move(name), std::move(text), file);
  };
  if (io::is_present(folder / "chat_template.jinja")) add("default", folder / "chat_template.jinja");
  const Path more = folder / "additional_chat_templates";
  if (!io::is_folder(more)) return templates;
  for (const std::string& name : io::names_in_folder(more)) {
    const Path file = more / name;
    if (file.extension() == ".jinja" && !file.filename().string().starts_with('.')) add(file.stem(), file);
  }
  return templates;
}

NamedTemplates templates_in_json(const Json& file) {
  NamedTemplates templates;
  const auto add = [&](std::string_view name, const Json& text) {
    add_named_template(templates, std::string(name), text.as<std::string>(), file.file());
  };
  const auto value = file.find("chat_template");
  if (!value) return templates;
  if (value->is_array()) {
    for (const Json& entry : value->elements()) add(entry.get<std::string_view>("name"), entry.at("template"));
  } else if (value->is_object()) {
    for (const auto& [name, text] : value->members()) add(name, text);
  } else {
    add("default", *value);
  }
  return templates;
}

NamedTemplates templates_in_folder(const Path& folder, const Json& settings, Notices& notices) {
  NamedTemplates templates = templates_in_files(folder, notices);
  if (!templates.contains("default")) templates.merge(templates_in_json(settings));
  for (const char* processor_file : {"chat_template.json", "processor_config.json"}) {
    if (templates.empty()) templates = templates_in_json(io::load_json_if_present(folder / processor_file));
  }
  return templates;
}

}  // namespace

void add_chat_templates(const TokenizerFiles& files, Metadata& keys, Notices& notices) {
  Path folder = files.request.folder;
  NamedTemplates templates;
  if (files.request.search_folders.empty()) templates = templates_in_folder(folder, files.settings, notices);
  for (const Path& each : files.request.search_folders) {
    if (!templates.empty()) break;
    folder = each;
    templates = templates_in_folder(folder, io::load_json_if_present(folder / "tokenizer_config.json"), notices);
  }
  if (templates.empty() && files.quirks.chats_by_code) {
    notices.push_back(
        {"no-chat-template", fmt::format("the checkpoint has no chat template, so {}",
                                         files.quirks.chat_template.empty()
                                             ? "llama.cpp will format chats wrongly until it is given one"
                                             : "the file gets one for plain turns, which cannot offer tools")});
  }
  if (!files.quirks.chat_template.empty()) templates.emplace("default", files.quirks.chat_template);

  std::vector<std::string> names;
  for (const auto& [name, text] : templates) {
    keys.set(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, text);
    if (const auto fault = jinja_fault(text)) {
      notices.push_back(
          {"broken-chat-template",
           fmt::format("{}: its {} chat template is not whole, so llama-server will refuse it: {}; download it again",
                       folder.string(), name, *fault)});
    }
    if (name != "default") names.push_back(name);
  }
  if (!names.empty()) keys.set("tokenizer.chat_templates", names);
}

}  // namespace togguf::families
