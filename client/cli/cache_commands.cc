#include <unistd.h>

#include <chrono>
#include <cmath>
#include <memory>
#include <thread>

#include "client/cli/json_output.h"
#include "client/cli/tuning_commands.h"
#include "client/cli/tuning_output.h"
#include "client/cpp/tuning_client.h"

namespace opserve::cli {
namespace {

using client::TuningClient;
using Text = absl::StatusOr<std::string>;

struct Arguments {
  v1::CacheFilter filter;
  double unused_days = 0;
  bool other_devices = false;
  std::string file;
  int limit = 100;
  bool watch = false;
  double interval_seconds = 1;
  int count = 0;
};

std::vector<Option> WithFilterOptions(Arguments& arguments, std::vector<Option> options = {}) {
  v1::CacheFilter& filter = arguments.filter;
  options.insert(
      options.end(),
      {{"--family", filter.mutable_family(), "Only this family, such as conv_forward"},
       {"--problem", filter.mutable_problem(), "Only problems whose text has this in it"},
       {"--fingerprint", filter.mutable_fingerprint(), "Only devices whose fingerprint has this"},
       {"--library-version", filter.mutable_version(), "Only measurements of this version"},
       {"--unused-days", &arguments.unused_days, "Only entries that no run has used for so long"},
       {"--other-devices", &arguments.other_devices, "Only devices that the server lacks"}});
  return options;
}

absl::StatusOr<v1::CacheFilter> FilterOf(const Arguments& arguments) {
  if (const double days = arguments.unused_days; std::isnan(days) || days < 0 || days > 1e6) {
    return InvalidArgument("--unused-days is ", days, ", and must be from 0 to 1000000");
  }
  v1::CacheFilter filter = arguments.filter;
  filter.set_unused_seconds(static_cast<int64_t>(std::ceil(arguments.unused_days * 86400)));
  filter.set_other_devices(arguments.other_devices);
  return filter;
}

std::string Entries(const GlobalOptions& global, std::string_view verb, uint64_t entries) {
  if (global.json) return absl::StrCat(R"({"entries": )", entries, "}\n");
  return absl::StrCat(verb, " ", entries, entries == 1 ? " entry\n" : " entries\n");
}

Text List(const GlobalOptions& global, const Arguments& arguments) {
  if (arguments.limit < 0) return InvalidArgument("--limit is ", arguments.limit, ", below 0");
  ABSL_ASSIGN_OR_RETURN(const v1::CacheFilter filter, FilterOf(arguments));
  ABSL_ASSIGN_OR_RETURN(const auto list,
                        TuningClient(Connect(global)).ListCacheEntries(filter, arguments.limit));
  return global.json ? ToJson(list) : ToText(list);
}

Text Export(const GlobalOptions& global, const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const v1::CacheFilter filter, FilterOf(arguments));
  const std::string file = arguments.file == "-" ? "/dev/stdout" : arguments.file;
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries,
                        TuningClient(Connect(global)).ExportCache(file, filter));
  return file == "/dev/stdout" ? "" : Entries(global, "exported", entries);
}

Text Import(const GlobalOptions& global, const Arguments& arguments) {
  const std::string file = arguments.file == "-" ? "/dev/stdin" : arguments.file;
  ABSL_ASSIGN_OR_RETURN(const auto counts, TuningClient(Connect(global)).ImportCache(file));
  return global.json ? ToJson(counts) : ToText(counts);
}

Text Prune(const GlobalOptions& global, const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const v1::CacheFilter filter, FilterOf(arguments));
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries, TuningClient(Connect(global)).PruneCache(filter));
  return Entries(global, "pruned", entries);
}

Text Clear(const GlobalOptions& global) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries, TuningClient(Connect(global)).ClearCache());
  return Entries(global, "removed", entries);
}

absl::StatusOr<int> Watch(const GlobalOptions& global, const Arguments& arguments) {
  const double interval = arguments.interval_seconds;
  if (std::isnan(interval) || interval < 0.01 || interval > 86400) {
    return InvalidArgument("--interval is ", interval, ", and must be from 0.01 to 86400");
  }
  if (arguments.count < 0) return InvalidArgument("--count is ", arguments.count, ", below 0");
  const client::Client client = Connect(global);
  for (int64_t shown = 0; arguments.count == 0 || shown < arguments.count; ++shown) {
    if (shown > 0) std::this_thread::sleep_for(std::chrono::duration<double>(interval));
    ABSL_ASSIGN_OR_RETURN(const v1::GetCacheStatsResponse stats, client.GetCacheStats());
    const char* const between = isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : shown > 0 ? "\n" : "";
    ABSL_RETURN_IF_ERROR(
        Print(global.json ? ToJson(stats, /*one_line=*/true) : between + ToText(stats)));
  }
  return 0;
}

absl::StatusOr<int> Stats(const GlobalOptions& global, const Arguments& arguments) {
  if (arguments.watch) return Watch(global, arguments);
  ABSL_ASSIGN_OR_RETURN(const v1::GetCacheStatsResponse stats, Connect(global).GetCacheStats());
  ABSL_RETURN_IF_ERROR(Print(global.json ? ToJson(stats) : ToText(stats)));
  return 0;
}

}  // namespace

Command CacheCommand() {
  const auto shared = std::make_shared<Arguments>();
  Arguments& arguments = *shared;
  const auto with_arguments = [&](auto command) {
    return [shared, command](const GlobalOptions& global) { return command(global, *shared); };
  };
  return {"cache",
          "The autotune cache",
          {},
          nullptr,
          {{"stats",
            "Show its size, hits and misses, and what tuning costs and saves",
            {{"-w,--watch", &arguments.watch, "Repeat; with --json, one line each time"},
             {"--interval", &arguments.interval_seconds, "Seconds between repeats"},
             {"--count", &arguments.count, "Stop after so many"}},
            with_arguments(Stats)},
           {"list", "List its entries, the most used first",
            WithFilterOptions(arguments, {{"--limit", &arguments.limit, "0 for all"}}),
            PrintResult(with_arguments(List))},
           {"export", "Write its entries, the added rules and the hot shapes to a file",
            WithFilterOptions(
                arguments, {{"file", &arguments.file, "On this machine, or - for a pipe", true}}),
            PrintResult(with_arguments(Export))},
           {"import",
            "Merge an export into it",
            {{"file", &arguments.file, "On this machine, or - for a pipe", true}},
            PrintResult(with_arguments(Import))},
           {"prune", "Remove some entries, from replicas too", WithFilterOptions(arguments),
            PrintResult(with_arguments(Prune))},
           {"clear", "Remove every entry, from replicas too", {}, PrintResult(Clear)}}};
}

}  // namespace opserve::cli
