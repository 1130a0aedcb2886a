#include "server/telemetry/status_page.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/numbers.h"

namespace opserve {
namespace {

using prometheus::ClientMetric;
using Cells = std::vector<std::string>;

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="5">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>opserve</title>
<style>
:root{color-scheme:light dark;--line:#8884;--accent:#2a7de1}
body{font:15px system-ui,sans-serif;max-width:64rem;margin:1.5rem auto;padding:0 1rem}
h1{font-size:1.5rem}h2{font-size:1.05rem;margin:1.8rem 0 .6rem}small,dt,th{opacity:.7;font-weight:400}
dl{display:flex;flex-wrap:wrap;gap:.7rem}dl div{flex:1 0 9rem;border:1px solid var(--line);border-radius:8px;padding:.7rem}
dd{margin:.2rem 0 0;font-size:1.35rem}section{overflow-x:auto}
table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}
td,th{text-align:right;padding:.35rem .5rem;border-bottom:1px solid var(--line);white-space:nowrap}
td:first-child,th:first-child{text-align:left;white-space:normal;overflow-wrap:anywhere;min-width:8rem}
svg{width:100%}svg text{font-size:12px;fill:currentColor;opacity:.7}svg line{stroke:var(--line)}
svg path{fill:none;stroke:var(--accent);stroke-width:3;stroke-linecap:round;stroke-linejoin:round}
</style>
)";

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string LabelOf(const ClientMetric& sample, std::string_view name) {
  const auto found = std::ranges::find(sample.label, name, &ClientMetric::Label::name);
  return found == sample.label.end() ? "" : found->value;
}

std::string Count(double value) { return absl::StrFormat("%.0f", value); }
std::string Bytes(double value) { return FormatBytes(static_cast<uint64_t>(value)); }

std::string Time(double seconds) {
  if (!(seconds > 0) || std::isinf(seconds)) return "–";
  return seconds < 0.9995 ? absl::StrFormat("%.3g ms", seconds * 1e3)
                          : absl::StrFormat("%.1f s", seconds);
}

std::string Share(double part, double whole) {
  return whole > 0 ? absl::StrFormat("%.1f%%", 100 * part / whole) : "–";
}

std::string Row(const Cells& cells, std::string_view tag = "td") {
  std::string html = "<tr>";
  for (const std::string& cell : cells)
    absl::StrAppend(&html, "<", tag, ">", Escaped(cell), "</", tag, ">");
  return html + "</tr>\n";
}

std::string Table(std::string_view title, const Cells& head, const std::string& rows) {
  return absl::StrCat("<h2>", title, "</h2><section><table>", Row(head, "th"), rows,
                      "</table></section>\n");
}

// An interval without lookups leaves a gap.
std::string Chart(HitRateHistory history, HitRateHistory::Totals now) {
  constexpr double kLeft = 45;
  constexpr double kWidth = 945;
  constexpr size_t kMinIntervals = 12;
  history.Add(now.hits, now.misses);
  const size_t count = history.totals.size() - 1;
  const size_t shown = std::max(count, kMinIntervals);
  const auto height = [](double share) { return 130 - 120 * share; };
  std::string svg =
      R"(<h2>Hit rate over time</h2><svg viewBox="0 0 1000 160" role="img" aria-label="The hit rate over time">)";
  for (const double share : {0.0, 0.5, 1.0}) {
    absl::StrAppendFormat(&svg,
                          R"(<line x1="45" x2="990" y1="%g" y2="%g"/><text y="%g">%g%%</text>)",
                          height(share), height(share), height(share) + 4, 100 * share);
  }
  std::string path;
  bool joined = false;
  for (size_t i = 1; i <= count; ++i) {
    const auto hits = static_cast<double>(history.totals[i].hits - history.totals[i - 1].hits);
    const double lookups =
        hits + static_cast<double>(history.totals[i].misses - history.totals[i - 1].misses);
    if (lookups > 0) {
      const double x =
          kLeft + kWidth * static_cast<double>(shown - count + i) / static_cast<double>(shown);
      absl::StrAppendFormat(&path, "%s%.1f %.1fh0", joined ? "L" : "M", x, height(hits / lookups));
    }
    joined = lookups > 0;
  }
  absl::StrAppendFormat(
      &svg,
      R"(<path d="%s"/><text x="45" y="152">%.2g min ago</text><text x="990" y="152" text-anchor="end">now</text></svg>)",
      path, static_cast<double>(shown * HitRateHistory::kInterval.count()) / 60);
  return svg;
}

class Page {
 public:
  explicit Page(const std::vector<prometheus::MetricFamily>& metrics) {
    for (const prometheus::MetricFamily& family : metrics) families_[family.name] = family.metric;
  }

  std::string Render(const HitRateHistory& history) const {
    const std::span<const ClientMetric> build = Samples("build_info");
    return absl::StrCat(
        kHead, "<h1>opserve <small>", build.empty() ? "" : Escaped(LabelOf(build[0], "version")),
        "</small></h1>\n", Cards(),
        Chart(history, {static_cast<uint64_t>(Sum("autotune_cache_hits_total")),
                        static_cast<uint64_t>(Sum("autotune_cache_misses_total"))}),
        Models(), Tuning(), Devices(),
        R"(<p><small>The same figures are in <a href="metrics">metrics</a>.</small></html>)");
  }

 private:
  std::span<const ClientMetric> Samples(std::string_view name) const {
    const auto found = families_.find(absl::StrCat("opserve_", name));
    return found == families_.end() ? std::span<const ClientMetric>() : found->second;
  }

  // Of all samples, or of one model's.
  double Sum(std::string_view name, std::string_view model = "") const {
    double sum = 0;
    for (const ClientMetric& sample : Samples(name)) {
      if (model.empty() || LabelOf(sample, "model") == model) sum += sample.gauge.value;
    }
    return sum;
  }

  std::string Cards() const {
    const double hits = Sum("autotune_cache_hits_total");
    std::string html;
    const auto add = [&](std::string_view title, const std::string& value) {
      absl::StrAppend(&html, "<div><dt>", title, "</dt><dd>", value, "</dd></div>");
    };
    add("Hit rate", Share(hits, hits + Sum("autotune_cache_misses_total")));
    add("Cache entries", Count(Sum("autotune_cache_entries")));
    add("Runs", Count(Sum("runs_total")));
    add("Running and waiting",
        absl::StrCat(Count(Sum("requests_running")), " and ", Count(Sum("requests_queued"))));
    add("Memory of " + Bytes(Sum("memory_limit_bytes")), Bytes(Sum("memory_used_bytes")));
    return absl::StrCat("<dl>", html, "</dl>\n");
  }

  std::string Models() const {
    std::map<std::string, ClientMetric::Histogram> models;
    for (const ClientMetric& sample : Samples("model_cache_hits_total"))
      models[LabelOf(sample, "model")];
    for (const ClientMetric& sample : Samples("run_seconds"))
      models[LabelOf(sample, "model")] = sample.histogram;
    std::string rows;
    for (const auto& [model, times] : models) {
      const double runs = Sum("runs_total", model);
      if (model.starts_with('/') && runs == 0) continue;
      const auto good = static_cast<double>(times.sample_count);
      const auto tail = std::ranges::find_if(times.bucket, [&](const auto& bucket) {
        return static_cast<double>(bucket.cumulative_count) >= 0.99 * good;
      });
      const double hits = Sum("model_cache_hits_total", model);
      const double before = Sum("model_before_tuning_seconds", model);
      const double after = Sum("model_after_tuning_seconds", model);
      rows += Row({model, Count(runs), Count(runs - good), Time(times.sample_sum / good),
                   good > 0 ? Time(tail->upper_bound) : "–",
                   Share(hits, hits + Sum("model_cache_misses_total", model)), Time(before),
                   Time(after), after > 0 ? absl::StrFormat("%.2f×", before / after) : "–",
                   Time(Sum("model_tuning_seconds_total", model))});
    }
    if (rows.empty())
      return "<h2>Models</h2><p>No model is loaded under a name, and nothing has run.\n";
    return Table("Models",
                 {"Model", "Runs", "Failed", "Mean", "99% within", "Hit rate", "Before", "After",
                  "Gain", "Tuning"},
                 rows);
  }

  std::string Tuning() const {
    Cells models;
    for (const ClientMetric& sample : Samples("model_tuning")) {
      if (sample.gauge.value > 0) models.push_back(Escaped(LabelOf(sample, "model")));
    }
    return absl::StrCat(
        "<h2>Tuning</h2><p>",
        models.empty() ? "Nothing is being tuned" : "Being tuned: " + absl::StrJoin(models, ", "),
        ". Problems waiting: ", Count(Sum("autotune_pending_problems")),
        ". Tactics measured: ", Count(Sum("autotune_measurements_total")), ".\n");
  }

  std::string Devices() const {
    std::string rows;
    for (const ClientMetric& sample : Samples("device_memory_bytes")) {
      rows += Row(
          {LabelOf(sample, "device"), LabelOf(sample, "description"), Bytes(sample.gauge.value)});
    }
    return Table("Devices", {"Device", "Description", "Memory"}, rows);
  }

  std::map<std::string, std::span<const ClientMetric>> families_;
};

}  // namespace

std::string RenderStatusPage(const std::vector<prometheus::MetricFamily>& metrics,
                             const HitRateHistory& history) {
  return Page(metrics).Render(history);
}

}  // namespace opserve
