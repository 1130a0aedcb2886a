#include "core/compiler/joined_steps.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/compiler/candidate_set.h"
#include "core/compiler/compiled_graph.h"
#include "core/compiler/verified_selection.h"

namespace opserve {
namespace {

using Form = JoinableStep::Form;

// Smaller weights stay in a core's cache from one request to the next.
constexpr size_t kMinWeightBytes = 16 << 10;
constexpr size_t kBytesPerEntry = 512;

// The last of the axes that number an op's rows, if its rows are independent.
std::optional<size_t> RowAxisOf(const Problem& problem) {
  const std::string& op = problem.schema->name();
  if (op == "conv2d" || op == "quantized_conv2d") return 0;
  const bool transposes = problem.attrs.Find("trans_x") != nullptr && problem.attrs.Bool("trans_x");
  if (problem.schema->family() != "matmul" || transposes) return std::nullopt;
  const int64_t rank = problem.input(1).rank();
  const bool is_one_matrix = rank >= 2 && ProductBefore(problem.input(1).shape, rank - 2) == 1;
  if (!is_one_matrix || problem.output().rank() < 2) return std::nullopt;
  return problem.output().rank() - 2;
}

void SetRows(size_t axis, int64_t rows, TensorType& type) {
  std::fill_n(type.shape.begin(), axis, 1);
  type.shape[axis] = rows;
}

const Tensor& ConstantOf(const Plan& plan, const Step& step, size_t input) {
  return plan.graph->values[plan.graph->nodes[step.node].inputs[input]].constant;
}

int64_t RowsOf(const Problem& problem, size_t axis) {
  return ProductBefore(problem.output().shape, static_cast<int64_t>(axis) + 1);
}

// Returns null unless each input either has a row for each row of the output, or is the same
// constant for all rows and all requests.
std::shared_ptr<const Form> FormOf(const Plan& plan, const Step& step) {
  const Problem& problem = plan.kernels[step.node].op->query.problem;
  if (!problem.schema->tunable() || problem.inputs.size() < 2) return nullptr;
  const std::optional<size_t> axis = RowAxisOf(problem);
  if (!axis || !ConstantOf(plan, step, 1) || step.option->candidate.provider->is_reference()) {
    return nullptr;
  }
  const size_t weight_bytes = problem.input(1).bytes();
  if (weight_bytes <
      std::max(kMinWeightBytes, problem.input().bytes() + problem.output().bytes())) {
    return nullptr;
  }
  const Shape& output = problem.output().shape;
  Form form{.problem = problem, .axis = *axis};
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    Operand& input = form.problem.inputs[i];
    const Shape& shape = input.type.shape;
    const bool is_weight = i > 0 && input.slot != kEpilogueSlot;
    if (!is_weight && shape.size() != output.size()) return nullptr;
    if (ConstantOf(plan, step, i) && i > 0 &&
        (is_weight || ProductBefore(shape, static_cast<int64_t>(*axis) + 1) == 1)) {
      form.input_row_bytes.push_back(0);
      continue;
    }
    if (is_weight || step.inputs[i] == kNoStorage ||
        !std::equal(output.begin(), output.begin() + *axis + 1, shape.begin())) {
      return nullptr;
    }
    input.constant = {};
    SetRows(*axis, 1, input.type);
    form.input_row_bytes.push_back(input.type.bytes());
  }
  SetRows(*axis, 1, form.problem.outputs[0]);
  form.output_row_bytes = form.problem.output().bytes();
  form.text = ToString(form.problem);
  const Tactic& tactic = step.option->candidate.tactic;
  for (const Layout layout : tactic.inputs) absl::StrAppend(&form.text, " ", Name(layout));
  absl::StrAppend(&form.text, " ", Name(tactic.outputs[0]));
  return std::make_shared<Form>(std::move(form));
}

// The step's own problem, with another number of rows.
Problem JoinedProblem(const Plan& plan, const JoinableStep& step, int64_t rows) {
  const Form& form = *step.form;
  Problem problem = form.problem;
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    if (form.input_row_bytes[i] > 0) {
      SetRows(form.axis, rows, problem.inputs[i].type);
    } else {
      problem.inputs[i].constant = ConstantOf(plan, plan.steps[step.index], i);
    }
  }
  SetRows(form.axis, rows, problem.outputs[0]);
  return problem;
}

// The rows are free, so that an entry for a similar number of them applies.
FreeSizes FreeSizesOf(const Form& form) {
  FreeSizes free;
  const auto add = [&](const TensorType& type, bool has_rows) {
    for (size_t i = 0; i < type.shape.size(); ++i) free.push_back(has_rows && i == form.axis);
  };
  for (size_t i = 0; i < form.input_row_bytes.size(); ++i) {
    add(form.problem.input(i), form.input_row_bytes[i] > 0);
  }
  add(form.problem.output(), /*has_rows=*/true);
  return free;
}

// Nothing tunes a joined problem, so a guess from a request's own far smaller problem would stay
// for good. The default is better than that. Returns no options if the rules leave none.
KernelChoices ChooseJoined(const KernelQuery& query, const CompileContext& context) {
  KernelChoices choices = ChooseKernels(query, context).value_or(KernelChoices());
  const bool is_guess = choices.lookup && choices.lookup->outcome != LookupOutcome::kHit &&
                        !choices.estimated && !choices.any_failed;
  if (!is_guess) return choices;
  return ChooseKernels(query, WithoutTimings(context)).value_or(KernelChoices());
}

// Whether the kernel reads no input that the step's own has packed, and so has no address for.
bool FindsItsInputs(const Kernel& kernel, const Step& step) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] == kNoStorage && !kernel.has_packed(i)) return false;
  }
  return true;
}

void FindMovable(const Plan& plan, Storage::Kind arena, JoinableSteps& joinable) {
  const auto add = [&](StorageId id) {
    if (id == kNoStorage || plan.storages[id].kind != arena || plan.storages[id].nested) return;
    joinable.movable.try_emplace(id);
  };
  for (const JoinableStep& step : joinable.steps) {
    std::ranges::for_each(plan.steps[step.index].inputs, add);
    std::ranges::for_each(plan.steps[step.index].outputs, add);
  }
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for (const StorageId id : plan.steps[index].outputs) {
      if (joinable.movable.contains(id)) joinable.movable[id] = {index, index};
    }
    for (const StorageId id : plan.steps[index].inputs) {
      if (joinable.movable.contains(id)) joinable.movable[id].last = index;
    }
  }
}

}  // namespace

JoinableSteps FindJoinableSteps(const Plan& plan, const DeviceInfo& device) {
  const Step::Kind kind = device.is_host() ? Step::Kind::kHostKernel : Step::Kind::kDeviceKernel;
  absl::flat_hash_map<const KernelOption*, std::shared_ptr<const Form>> forms;
  JoinableSteps joinable;
  double bytes_used = 0;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.kind != kind || step.node >= plan.graph->nodes.size()) continue;
    const auto [known, is_new] = forms.try_emplace(step.option);
    if (is_new) known->second = FormOf(plan, step);
    if (known->second == nullptr) continue;
    const Form& form = *known->second;
    const Problem& problem = plan.kernels[step.node].op->query.problem;
    JoinableStep found{index, RowsOf(problem, form.axis), known->second};
    for (size_t i = 0; i < form.input_row_bytes.size(); ++i) {
      if (form.input_row_bytes[i] == 0) found.constants.push_back(ConstantOf(plan, step, i).data());
    }
    // In this node, such an input depends on the request's sizes.
    if (std::ranges::count(found.constants, nullptr) > 0) continue;
    const Shape& shape = problem.output().shape;
    const int64_t pixels = ProductAfter(shape, static_cast<int64_t>(form.axis) + 1);
    joinable.weight_bytes += problem.input(1).bytes();
    bytes_used += static_cast<double>(problem.input(1).bytes()) * found.rows * pixels;
    joinable.steps.push_back(std::move(found));
  }
  if (!joinable.steps.empty()) {
    FindMovable(plan, device.is_host() ? Storage::Kind::kHostArena : Storage::Kind::kDeviceArena,
                joinable);
    joinable.weight_uses = std::llround(bytes_used / static_cast<double>(joinable.weight_bytes));
  }
  return joinable;
}

std::shared_ptr<const JoinedKernels::Choice> JoinedKernels::Choose(const Plan& plan,
                                                                   const JoinableStep& step,
                                                                   int64_t rows,
                                                                   const CompileContext& context) {
  const Candidate& own = plan.steps[step.index].option->candidate;
  const uint64_t generation =
      context.timings == nullptr ? 0 : context.timings->state().cache.generation();
  // Layers that differ only in their weights share the choice.
  std::string key = absl::StrCat(rows, " ", absl::Hex(own.provider), " ", step.form->text);
  if (auto known = choices_.Find(key); known && known->cache_generation == generation) return known;
  const KernelQuery query(JoinedProblem(plan, step, rows), FreeSizesOf(*step.form));
  auto choice = std::make_shared<Choice>(Choice{.cache_generation = generation});
  const KernelChoices choices = ChooseJoined(query, context);
  for (const KernelOption& option : choices.options) {
    // A batch must not wait for a check, so the step is then not joined.
    if (option.candidate.provider == own.provider && SameLayouts(option.candidate, own) &&
        !NeedsCheck(query.problem, choices, option, context)) {
      choice->candidate = option.candidate;
    }
  }
  choices_.Insert(std::move(key), choice, kBytesPerEntry);
  return choice;
}

absl::StatusOr<std::shared_ptr<const Kernel>> JoinedKernels::Prepare(const Plan& plan,
                                                                     const JoinableStep& step,
                                                                     int64_t rows,
                                                                     const Candidate& candidate,
                                                                     ExecutionSite site) {
  const Step& own = plan.steps[step.index];
  std::string key =
      absl::StrCat(own.node, " ", rows, " ", candidate.tactic.id, " ", step.form->text);
  std::shared_ptr<const Kernel> kernel = kernels_.Find(key);
  if (kernel == nullptr) {
    ABSL_ASSIGN_OR_RETURN(
        kernel, candidate.provider->Prepare(JoinedProblem(plan, step, rows), candidate.tactic,
                                            {site.device, site.stream, *plan.graph->weights}));
    kernels_.Insert(std::move(key), kernel, kBytesPerEntry);
  }
  return FindsItsInputs(*kernel, own) ? kernel : nullptr;
}

}  // namespace opserve
