#ifndef OPSERVE_CLIENT_CLI_BENCH_OUTPUT_H_
#define OPSERVE_CLIENT_CLI_BENCH_OUTPUT_H_

#include <string>
#include <vector>

#include "opserve/v1/bench.pb.h"

namespace opserve::cli {

// Formats the cases of `opserve bench` as they arrive, under a heading for each problem. Not
// thread-safe.
class CaseTable {
 public:
  // With `verbose`, every case shows the command that reproduces it, not only those that fail.
  CaseTable(const v1::BenchSettings& settings, bool verbose)
      : checks_(settings.mode() != "performance"),
        times_(settings.mode() != "correctness"),
        verbose_(verbose) {}

  std::string Add(const v1::BenchCase& result);

 private:
  const bool checks_;
  const bool times_;
  const bool verbose_;
  std::string problem_;  // Of the last case.
};

std::string CaseCsvHeader();
std::string CaseCsvLine(const v1::BenchCase& result);
std::string SummaryLine(const v1::BenchSummary& summary);

// One line of CSV, quoted as RFC 4180 says.
std::string CsvLine(const std::vector<std::string>& cells);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_BENCH_OUTPUT_H_
