#include "verify/html_report.h"

#include <map>

#include "quant/recipe/tensor_roles.h"

namespace togguf::verify {
namespace {

constexpr std::string_view kPageHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>togguf verify</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin-top: 2rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .25rem .75rem .25rem 0; font-variant-numeric: tabular-nums }
th { white-space: nowrap } td:last-child { overflow-wrap: anywhere }
tbody { border-top: 1px solid #d5dae1 }
.passed { color: #14683a } .failed { color: #b3201a; font-weight: 600 } .skipped { color: #6b5a12 }
.map { overflow-x: auto } svg text { font-size: 11px; fill: #4a5565 }
</style>
)";

std::string html_text(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

std::string status_cell(Status status) { return fmt::format(R"(<td class="{0}">{0}</td>)", name_of(status)); }

std::string layers_table(const FileReport& report) {
  std::string html = "<table>\n";
  for (const Layer* layer : report.layers()) {
    html += "<tbody>";
    for (const Check& check : layer->checks) {
      html += "<tr>";
      if (&check == layer->checks.data()) {
        html += fmt::format(R"(<th rowspan="{0}">{1} <span class="{2}">{2}</span></th>)", layer->checks.size(),
                            layer->name, name_of(layer->status()));
      }
      html += fmt::format("<td>{}</td>{}<td>{}</td></tr>\n", html_text(check.name), status_cell(check.status),
                          html_text(check.detail));
    }
    html += "</tbody>\n";
  }
  html += "</table>\n";
  for (const Notice& notice : report.notices) html += fmt::format("<p>Note: {}</p>\n", html_text(notice.text));
  return html;
}

std::string cross_load_table(std::span<const FileReport> reports) {
  std::string rows;
  size_t count = 0;
  for (const FileReport& report : reports) {
    for (const RuntimeAttempt& attempt : report.attempts) {
      ++count;
      rows += fmt::format("<tr><td>{}</td>{}{}{}<td>{}</td></tr>\n", html_text(report.file.string()),
                          status_cell(attempt.parses), status_cell(attempt.loads), status_cell(attempt.runs),
                          html_text(attempt.runtime.string()));
    }
  }
  if (count < 2) return "";
  return "<h1>Cross-load</h1>\n<table><thead><tr><th>file<th>parses<th>loads<th>runs<th>runtime</thead>\n" + rows +
         "</table>\n";
}

struct HeatCell {
  const TensorComparison* tensor = nullptr;
  double error = 0;
  double share = -1;  // of the limit
  bool failed = false;
};

// By layer, then by expert: the worst of its tensors. A model without experts has one cell a layer.
std::map<uint32_t, std::vector<HeatCell>> heat_cells(const SourceComparison& comparison, bool by_expert) {
  std::map<uint32_t, std::vector<HeatCell>> layers;
  for (const TensorComparison& tensor : comparison.tensors) {
    const std::optional<uint32_t> layer = quant::layer_of(tensor.name);
    if (!layer || tensor.status == Status::skipped) continue;
    if (by_expert && (tensor.expert_errors.empty() || tensor.name.find("_exps") == std::string::npos)) continue;
    const std::vector<double> errors = by_expert ? tensor.expert_errors : std::vector{tensor.error};
    std::vector<HeatCell>& cells = layers[*layer];
    cells.resize(std::max(cells.size(), errors.size()));
    for (size_t i = 0; i < errors.size(); ++i) {
      const bool failed =
          by_expert ? std::ranges::count(tensor.failed_experts, i) > 0 : tensor.status == Status::failed;
      const HeatCell cell{&tensor, errors[i], tensor.limit > 0 ? errors[i] / tensor.limit : 0, failed};
      if (std::pair(cell.failed, cell.share) > std::pair(cells[i].failed, cells[i].share)) cells[i] = cell;
    }
  }
  return layers;
}

std::string heat_map(const SourceComparison& comparison) {
  constexpr size_t kLeft = 64;
  constexpr size_t kTop = 18;
  constexpr size_t kRow = 16;
  auto layers = heat_cells(comparison, true);
  const bool by_expert = !layers.empty();
  if (!by_expert) layers = heat_cells(comparison, false);
  if (layers.empty()) return "";
  size_t columns = 1;
  for (const auto& [layer, cells] : layers) columns = std::max(columns, cells.size());
  const size_t width = std::clamp<size_t>(1060 / columns, 4, 32);

  std::string svg;
  for (size_t column = 0; by_expert && column < columns; column += divide_up(32, width)) {
    svg += fmt::format(R"(<text x="{}" y="12">{}</text>)", kLeft + column * width, column);
  }
  size_t top = kTop;
  for (const auto& [layer, cells] : layers) {
    svg += fmt::format("\n<text y=\"{}\">layer {}</text>", top + 12, layer);
    for (size_t i = 0; i < cells.size(); ++i) {
      const HeatCell& cell = cells[i];
      if (cell.tensor == nullptr) continue;
      const std::string colour =
          cell.failed ? "#e0261c" : fmt::format("hsl(212,60%,{:.0f}%)", 95 - 65 * std::min(1.0, cell.share));
      svg += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}"><title>{}{}: {:.4f}</title></rect>)",
                         kLeft + i * width, top, width - 1, kRow - 1, colour, html_text(cell.tensor->name),
                         by_expert ? fmt::format(", expert {}", i) : "", cell.error);
    }
    top += kRow;
  }
  return fmt::format(R"(<h2>Error by layer{}</h2>
<p>Each cell shows its worst tensor, from pale for no error to dark for the most that its type should lose. Red has failed.</p>
<div class="map"><svg width="{}" height="{}" role="img" aria-label="Heat map of errors">{}</svg></div>
)",
                     by_expert ? " and expert" : "", kLeft + columns * width + 24, top, svg);
}

std::string tensors_table(const SourceComparison& comparison) {
  std::string html =
      "<h2>Tensors, worst first</h2>\n<table><thead><tr><th>tensor<th>type<th>error<th>limit<th>result<th></thead>\n";
  for (const TensorComparison& tensor : comparison.tensors) {
    const std::string figures =
        tensor.status == Status::skipped ? "<td><td>" : fmt::format("<td>{:.4f}<td>{:.4f}", tensor.error, tensor.limit);
    html += fmt::format("<tr><td>{}<td>{}{}{}<td>{}</tr>\n", html_text(tensor.name), name_of(tensor.type), figures,
                        status_cell(tensor.status), html_text(tensor.cause));
  }
  return html + "</table>\n";
}

}  // namespace

std::string html_report(std::span<const FileReport> reports) {
  std::string html = std::string(kPageHead) + cross_load_table(reports);
  for (const FileReport& report : reports) {
    html += fmt::format("<h1>{}</h1>\n{}", html_text(report.file.string()), layers_table(report));
    if (report.comparison) html += heat_map(*report.comparison) + tensors_table(*report.comparison);
  }
  return html + "</html>\n";
}

}  // namespace togguf::verify
