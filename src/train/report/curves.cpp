#include "train/report/curves.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace shardwell::train {
namespace {

constexpr std::size_t kChartsInRow = 2;
constexpr std::size_t kChartWidth = 440;
constexpr std::size_t kChartHeight = 280;
// The plot within a chart.
constexpr double kLeft = 70;
constexpr double kRight = 420;
constexpr double kTop = 40;
constexpr double kBottom = 235;

struct Curve {
  std::string name;
  std::string_view colour;
  std::vector<std::pair<double, double>> points{};  // The finite ones.
};

Curve curve_of(const std::string& name, std::string_view colour,
               std::span<const RunState::Epoch> epochs) {
  Curve curve{name, colour};
  for (double number = 0; const RunState::Epoch& epoch : epochs) {
    ++number;
    const auto metric = std::ranges::find(epoch.metrics, name, &Metric::name);
    if (metric != epoch.metrics.end() && std::isfinite(metric->value))
      curve.points.emplace_back(number, metric->value);
  }
  return curve;
}

/// Round numbers, evenly spaced, from at most `low` to at least `high`. There are two or more.
std::vector<double> ticks_for(double low, double high, double least_step) {
  const double rough = std::max({(high - low) / 5, std::abs(high) / 1e4, least_step});
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough <= decade       ? 1
                                : rough <= 2 * decade ? 2
                                : rough <= 5 * decade ? 5
                                                      : 10);
  std::vector<double> ticks;
  for (double i = std::floor(low / step); ticks.size() < 2 || ticks.back() < high; ++i)
    ticks.push_back(i * step);
  return ticks;
}

std::string draw_chart(std::span<const Curve> curves, std::size_t epochs) {
  double low = std::numeric_limits<double>::max();
  double high = -low;
  for (const Curve& curve : curves) {
    for (const auto& [epoch, value] : curve.points) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  if (low > high) return {};
  const std::vector<double> xs = ticks_for(1, static_cast<double>(epochs), 1);
  const std::vector<double> ys = ticks_for(low, high, 1e-30);
  const auto x_of = [&](double x) {
    return std::lerp(kLeft, kRight, (x - xs[0]) / (xs.back() - xs[0]));
  };
  const auto y_of = [&](double y) {
    return std::lerp(kBottom, kTop, (y - ys[0]) / (ys.back() - ys[0]));
  };

  std::string svg = fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">epoch</text>)",
                                (kLeft + kRight) / 2, kBottom + 34);
  for (const double x : xs) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)", x_of(x),
                       kBottom + 17, x);
  }
  for (const double y : ys) {
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", kLeft, y_of(y), kRight);
    svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.5g}</text>)", kLeft - 6,
                       y_of(y) + 4, y);
  }
  for (double legend = kLeft; const auto& [name, colour, points] : curves) {
    if (points.empty()) continue;
    svg += fmt::format(R"(<text x="{}" y="25" fill="{}" font-weight="bold">{}</text>)", legend,
                       colour, name);
    legend += 130;
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)",
                       x_of(points.back().first), y_of(points.back().second), colour);
    svg += fmt::format(R"(<polyline fill="none" stroke="{}" stroke-width="2" points=")", colour);
    for (const auto& [x, y] : points) svg += fmt::format("{:.1f},{:.1f} ", x_of(x), y_of(y));
    svg += R"("/>)";
  }
  return svg;
}

}  // namespace

std::string draw_curves(std::span<const RunState::Epoch> epochs) {
  std::string charts;
  std::size_t count = 0;
  for (const Metric& metric : epochs.back().metrics) {
    if (metric.is_count || metric.name.starts_with("val_")) continue;
    const std::vector curves{curve_of(metric.name, "#0072b2", epochs),
                             curve_of("val_" + metric.name, "#d55e00", epochs)};
    charts += fmt::format("<g transform=\"translate({} {})\">{}</g>\n",
                          count % kChartsInRow * kChartWidth, count / kChartsInRow * kChartHeight,
                          draw_chart(curves, epochs.size()));
    ++count;
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" )"
      R"(font-size="12"><rect width="100%" height="100%" fill="white"/>{}</svg>)"
      "\n",
      kChartsInRow * kChartWidth, (count + kChartsInRow - 1) / kChartsInRow * kChartHeight, charts);
}

}  // namespace shardwell::train
