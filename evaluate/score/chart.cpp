#include "evaluate/score/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "base/utf8.h"

namespace togguf::evaluate {
namespace {

// The plot's edges, in pixels.
constexpr double kLeft = 80;
constexpr double kRight = 740;
constexpr double kTop = 24;
constexpr double kBottom = 420;
// A logarithmic axis has no zero, and rounding alone gives about this much.
constexpr double kLeastDivergence = 1e-6;

std::string xml_text(std::string_view text) {
  const bool is_sound = is_utf8(text);
  std::string escaped;
  for (const unsigned char byte : text) {
    if (byte < ' ' || (byte > '~' && !is_sound)) {
      escaped += '?';
    } else if (byte == '&' || byte == '<' || byte == '>') {
      escaped += fmt::format("&#{};", int{byte});
    } else {
      escaped += static_cast<char>(byte);
    }
  }
  return escaped;
}

struct ChartAxis {
  double low = 0;
  double high = 1;
  double low_pixel = 0;
  double high_pixel = 0;

  double pixel(double value) const {
    return std::lerp(low_pixel, high_pixel, std::clamp((value - low) / (high - low), 0.0, 1.0));
  }
};

double height_of(double divergence) { return std::log10(std::clamp(divergence, kLeastDivergence, 1e3)); }

std::string grid_line(double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="#e4e4e4"/>)"
                     "\n",
                     x1, y1, x2, y2);
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)"
                     "\n",
                     x, y, anchor, xml_text(text));
}

std::string size_axis(const ChartAxis& axis) {
  const double rough = (axis.high - axis.low) / 8;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double step = power * (rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
  const double unit = axis.high >= 1e9 ? 1e9 : 1e6;
  std::string svg;
  for (auto tick = static_cast<int64_t>(std::ceil(axis.low / step)); static_cast<double>(tick) * step <= axis.high;
       ++tick) {
    const double bytes = static_cast<double>(tick) * step;
    const double x = axis.pixel(bytes);
    svg += grid_line(x, kTop, x, kBottom) + text_at(x, kBottom + 18, "middle", fmt::format("{:g}", bytes / unit));
  }
  return svg + text_at((kLeft + kRight) / 2, kBottom + 44, "middle", unit == 1e9 ? "Size (GB)" : "Size (MB)");
}

std::string divergence_axis(const ChartAxis& axis) {
  std::string svg;
  for (auto decade = static_cast<int>(std::floor(axis.low)); decade <= axis.high; ++decade) {
    for (const int digit : {1, 2, 5}) {
      const double height = decade + std::log10(digit);
      if (height < axis.low || height > axis.high || (digit > 1 && axis.high - axis.low > 4)) continue;
      const double y = axis.pixel(height);
      svg += grid_line(kLeft, y, kRight, y) +
             text_at(kLeft - 8, y + 4, "end", fmt::format("{:g}", digit * std::pow(10, decade)));
    }
  }
  return svg + fmt::format(R"x(<text transform="translate(18 {}) rotate(-90)" text-anchor="middle">{}</text>)x"
                           "\n",
                           (kTop + kBottom) / 2, "KL divergence (nats a token, lower is better)");
}

std::string label_of(const ScoredFile& file, const std::vector<ScoredFile>& files) {
  const bool is_unique = !file.type.empty() && std::ranges::count(files, file.type, &ScoredFile::type) == 1;
  return is_unique || file.path.empty() ? file.type : file.path.stem().string();
}

// `files` are sorted by size.
std::string chart_points(const std::vector<ScoredFile>& files, const ChartAxis& sizes, const ChartAxis& heights) {
  constexpr double kLineHeight = 14;
  constexpr double kLetterWidth = 7.5;
  std::string frontier;
  std::string points;
  double best = std::numeric_limits<double>::infinity();
  std::vector<std::pair<double, double>> label_ends;
  for (const ScoredFile& file : files) {
    const Divergence& divergence = file.divergence;
    const double x = sizes.pixel(static_cast<double>(file.bytes));
    const double y = heights.pixel(height_of(divergence.mean));
    if (divergence.mean < best) frontier += fmt::format("{:.1f},{:.1f} ", x, y);
    best = std::min(best, divergence.mean);
    const std::string label = label_of(file, files);
    points += fmt::format(R"(<path d="M{:.1f} {:.1f}V{:.1f}" stroke="#1f6fb5"/>)", x,
                          heights.pixel(height_of(divergence.mean - divergence.error)),
                          heights.pixel(height_of(divergence.mean + divergence.error)));
    points += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" fill="#1f6fb5"><title>{}: {}, {:.2f} bits a weight, {:.4g}</title></circle>)"
        "\n",
        x, y, xml_text(label), format_bytes(file.bytes), file.bits_per_weight, divergence.mean);
    double label_y = y - 6;
    const auto is_in_the_way = [&](const auto& end) {
      return end.first > x && std::abs(end.second - label_y) < kLineHeight - 1;
    };
    while (std::ranges::any_of(label_ends, is_in_the_way)) label_y += kLineHeight;
    const double end = x + 8 + kLetterWidth * static_cast<double>(label.size());
    label_ends.emplace_back(end, label_y);
    points += end > kRight + 20 ? text_at(x - 8, label_y, "end", label) : text_at(x + 8, label_y, "start", label);
  }
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="#9cc0e0" stroke-width="2"/>)"
                     "\n",
                     frontier) +
         points;
}

}  // namespace

std::string chart_svg(const ScoreReport& report) {
  std::vector<ScoredFile> files = report.files;
  std::erase_if(files,
                [](const ScoredFile& file) { return !std::isfinite(file.divergence.mean + file.divergence.error); });
  std::ranges::stable_sort(files, {}, &ScoredFile::bytes);
  std::string svg =
      std::string(kChartStart) +
      R"( viewBox="0 0 760 480" width="760" height="480" font-family="sans-serif" font-size="12" fill="#222">)"
      "\n"
      R"(<rect width="760" height="480" fill="#fff"/>)"
      "\n";
  if (files.empty()) return svg + "</svg>\n";
  const auto least = static_cast<double>(files.front().bytes);
  const auto most = static_cast<double>(files.back().bytes);
  const double margin = std::max({(most - least) / 12, most / 50, 1.0});
  const ChartAxis sizes = {std::max(0.0, least - margin), most + margin, kLeft, kRight};
  ChartAxis heights = {height_of(1e3), height_of(0), kBottom, kTop};
  for (const ScoredFile& file : files) {
    heights.low = std::min(heights.low, height_of(file.divergence.mean) - 0.25);
    heights.high = std::max(heights.high, height_of(file.divergence.mean) + 0.25);
  }
  return svg + size_axis(sizes) + divergence_axis(heights) + chart_points(files, sizes, heights) + "</svg>\n";
}

}  // namespace togguf::evaluate
