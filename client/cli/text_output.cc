#include "client/cli/text_output.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/npy.h"
#include "client/cli/table.h"
#include "core/base/numbers.h"

namespace opserve::cli {
namespace {

std::string SlowOpsLine(const google::protobuf::RepeatedPtrField<std::string>& ops) {
  return ops.empty() ? ""
                     : absl::StrCat("slow, on reference kernels: ", absl::StrJoin(ops, ", "), "\n");
}

template <typename Typed>
std::string TypeText(const Typed& typed) {
  if (typed.dtype().empty()) return "";
  return absl::StrCat(typed.dtype(), "[", absl::StrJoin(typed.shape(), ","), "]");
}

std::string FirstValues(const v1::Tensor& tensor) {
  constexpr size_t kShown = 8;
  const absl::StatusOr<TensorType> type = TypeOf(tensor);
  if (!type.ok()) return "";
  const size_t size = SizeOf(type->dtype);
  const std::string data(tensor.data().Subcord(0, kShown * size));
  std::string text;
  for (int64_t i = 0; std::cmp_less(i, data.size() / size); ++i) {
    absl::StrAppend(&text,
                    IsFloat(type->dtype) ? absl::StrCat(LoadFloat(type->dtype, data.data(), i))
                                         : IntegerText(type->dtype, data.data(), i),
                    " ");
  }
  return data.size() < tensor.data().size() ? text + "..." : text;
}

template <typename Model>
void AddInputsAndOutputs(const Model& model, Rows& rows) {
  for (const v1::InputInfo& input : model.inputs()) {
    rows.push_back({"input", input.name() + " " + TypeText(input)});
  }
  for (const std::string& output : model.outputs()) rows.push_back({"output", output});
}

std::string ToText(const v1::RunReport& report) {
  Rows steps;
  for (const v1::StepTiming& step : report.steps()) {
    steps.push_back({Milliseconds(step.seconds()), step.op(), step.tactic(),
                     step.runner_up().empty() ? ""
                                              : absl::StrFormat("next: %s, %.2fx", step.runner_up(),
                                                                step.runner_up_ratio())});
  }
  std::string text = absl::StrCat(
      Table(steps), Milliseconds(report.compute_seconds()), " on ", report.device(), ", of which ",
      Milliseconds(report.plan_seconds()), " planning and tuning; cache hits ",
      report.cache().hits(), ", misses ", report.cache().misses(),
      report.plan_fingerprint().empty() ? "" : "; plan ", report.plan_fingerprint(), "\n");
  if (report.batch_size() > 0) absl::StrAppend(&text, "batch size: ", report.batch_size(), "\n");
  if (report.approximate()) text += "approximate, within its error budget\n";
  text += SlowOpsLine(report.slow_ops());
  if (!report.fallbacks().empty()) {
    absl::StrAppend(&text, "ran elsewhere: ", absl::StrJoin(report.fallbacks(), ", "), "\n");
  }
  return text;
}

std::string ToText(const v1::OpInfo& op) {
  Rows rows;
  for (const auto* slots : {&op.inputs(), &op.outputs()}) {
    for (const v1::SlotInfo& slot : *slots) {
      rows.push_back({slots == &op.inputs() ? "  input" : "  output", slot.name(),
                      absl::StrCat(slot.optional() ? "optional" : "required",
                                   slot.duplicable() ? " list" : ""),
                      slot.doc()});
    }
  }
  for (const v1::AttrInfo& attr : op.attrs()) {
    rows.push_back(
        {"  attribute", attr.name(),
         absl::StrCat(attr.type(), attr.required() ? ", required" : " = ", attr.default_value()),
         attr.rules().empty()
             ? attr.doc()
             : absl::StrCat(attr.doc(), " (", absl::StrJoin(attr.rules(), "; "), ")")});
  }
  return absl::StrCat(op.name(), ": ", op.doc(), "\n", Table(rows));
}

}  // namespace

std::string ToText(const v1::RunResponse& response) {
  Rows rows;
  for (const v1::Tensor& output : response.outputs()) {
    rows.push_back({output.name(), TypeText(output), FirstValues(output)});
  }
  return Table(rows) + ToText(response.report());
}

std::string ToText(const v1::TuneResponse& response) {
  const auto& reasons = response.report().cache().misses_by_reason();
  std::string gain;
  if (response.seconds_after() > 0) {
    gain = absl::StrFormat(
        "%s before and %s after, %.2f times as fast; tuning took %.1f s\n",
        Milliseconds(response.seconds_before()), Milliseconds(response.seconds_after()),
        response.seconds_before() / response.seconds_after(), response.tuning_seconds());
  }
  if (response.report().approximate())
    absl::StrAppendFormat(&gain, "the largest error on the samples is %.2g\n", response.error());
  return ToText(response.report()) + gain +
         (response.tuned()          ? "tuned\n"
          : reasons.contains("off") ? "not tuned: the server runs with --tuning off\n"
          : !reasons.contains("unmeasured")
              ? "not tuned: the server runs with --tuning frozen\n"
              : "not wholly tuned: measuring needs more --max-memory\n");
}

std::string ToText(const v1::ModelInfo& model) {
  Rows rows = {{"handle", model.handle()}};
  if (!model.name().empty()) rows.insert(rows.begin(), {"name", model.name()});
  AddInputsAndOutputs(model, rows);
  rows.push_back({"size", absl::StrCat(model.ops(), " ops, ", FormatBytes(model.bytes()))});
  if (const v1::Batching& batching = model.batching(); batching.max_batch_size() > 0) {
    rows.push_back({"batching", absl::StrCat("up to ", batching.max_batch_size(), " rows, within ",
                                             Milliseconds(batching.max_delay_seconds()))});
  }
  return Table(rows);
}

std::string ToText(const v1::InspectResponse& model) {
  Rows rows = {{"format", model.format()}};
  AddInputsAndOutputs(model, rows);
  for (const auto& [op, count] :
       std::map<std::string, uint64_t>(model.op_counts().begin(), model.op_counts().end())) {
    rows.push_back({"op", absl::StrFormat("%4d %s", count, op)});
  }
  rows.push_back({"loads", model.problem().empty() ? "yes" : "no: " + model.problem()});
  return Table(rows) + SlowOpsLine(model.slow_ops());
}

std::string ToText(const v1::ListModelsResponse& response) {
  Rows rows = {{"NAME", "VERSION", "HANDLE", "OPS", "SIZE"}};
  for (const v1::ModelInfo& model : response.models()) {
    rows.push_back({model.name(), model.has_version() ? absl::StrCat(model.version()) : "",
                    model.handle(), absl::StrCat(model.ops()), FormatBytes(model.bytes())});
  }
  if (response.failures().empty()) return Table(rows);
  Rows failed = {{"FAILED", "VERSION", "REASON"}};
  for (const v1::ModelFailure& failure : response.failures()) {
    failed.push_back({failure.name(), failure.has_version() ? absl::StrCat(failure.version()) : "",
                      failure.reason()});
  }
  return absl::StrCat(Table(rows), "\n", Table(failed));
}

std::string ToText(const v1::ListOpsResponse& response) {
  if (response.ops_size() == 1) return ToText(response.ops(0));
  Rows rows;
  for (const v1::OpInfo& op : response.ops()) {
    rows.push_back({op.name(), op.doc().substr(0, op.doc().find(". "))});
  }
  return Table(rows);
}

std::string ToText(const v1::ListDevicesResponse& response) {
  Rows rows = {{"DEVICE", "BACKENDS", "WORKERS", "MEMORY", "FINGERPRINT"}};
  std::string failures;
  for (const v1::DeviceInfo& device : response.devices()) {
    for (const std::string& failure : device.failed_checks()) {
      absl::StrAppend(&failures, device.name(), " does not use ", failure, "\n");
    }
    rows.push_back({device.name(), absl::StrJoin(device.backends(), ","),
                    absl::StrCat(device.workers()), FormatBytes(device.memory_bytes()),
                    device.fingerprint()});
  }
  return Table(rows) + failures;
}

}  // namespace opserve::cli
