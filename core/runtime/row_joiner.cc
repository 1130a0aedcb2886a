#include "core/runtime/row_joiner.h"

#include <algorithm>
#include <array>

#include "core/base/fault_points.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/compiler/compiled_graph.h"

namespace opserve {
namespace {

// Padding may add this fraction of the rows.
constexpr int64_t kRowsPerPaddingRow = 16;

int64_t RowsOf(const JoiningRun& run, int64_t multiple) {
  return RoundUp(run.pending().rows, multiple);
}

int64_t RowsOf(RowJoiner::Group group, int64_t multiple) {
  int64_t rows = 0;
  for (const JoiningRun* const one : group) rows += RowsOf(*one, multiple);
  return rows;
}

}  // namespace

StorageId RowJoiner::Operand::In(const JoiningRun& run) const {
  return input ? run.pending_step().inputs[*input] : run.pending_step().outputs[0];
}

RowJoiner::Choice RowJoiner::Choose(Group group) {
  const JoiningRun& first = *group.front();
  const int64_t real_rows = RowsOf(group, 1);
  int64_t multiple = 1;
  while ((RowsOf(group, multiple) - real_rows) * kRowsPerPaddingRow <= real_rows) {
    const Stopwatch watch;
    auto tactic = choose_(first.plan, first.pending(), RowsOf(group, multiple));
    planning_seconds_ += watch.seconds();
    const int64_t mixed = tactic->candidate.tactic.mixed_rows;
    const auto is_whole = [&](const JoiningRun* one) {
      return RowsOf(*one, multiple) % mixed == 0;
    };
    if (std::ranges::all_of(group, is_whole)) return Choice{std::move(tactic), multiple};
    multiple *= mixed;
  }
  return Choice{nullptr, multiple};
}

absl::Status RowJoiner::PlaceInputs(Group group) {
  if (group.size() < 2) return absl::OkStatus();
  const Choice choice = Choose(group);
  if (choice.tactic == nullptr || choice.tactic->candidate.provider == nullptr)
    return absl::OkStatus();
  const std::vector<size_t>& row_bytes = group.front()->pending().form->input_row_bytes;
  for (size_t i = 0; i < row_bytes.size(); ++i) {
    if (row_bytes[i] == 0) continue;
    ABSL_RETURN_IF_ERROR(Place(group, {i, row_bytes[i]}, choice.multiple));
  }
  return absl::OkStatus();
}

absl::Status RowJoiner::Join(Group group) {
  if (group.size() < 2) return absl::OkStatus();
  const Choice choice = Choose(group);
  if (choice.tactic == nullptr) {
    // Fewer rows get a tactic that does not mix them, and the second half finds the weights cached.
    ABSL_RETURN_IF_ERROR(Join(group.first(group.size() / 2)));
    return Join(group.subspan(group.size() / 2));
  }
  if (choice.tactic->candidate.provider == nullptr) return absl::OkStatus();
  const JoiningRun& first = *group.front();
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const Kernel> kernel,
                        first.plan.graph->joined_kernels->Prepare(
                            first.plan, first.pending(), RowsOf(group, choice.multiple),
                            choice.tactic->candidate, worker_.site()));
  planning_seconds_ += watch.seconds();
  if (kernel == nullptr) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(RunJoined(group, choice.multiple, *kernel));
  // The cache may drop it while the device is still running it.
  kernels_.push_back(kernel);
  for (Block& block : blocks_) block.is_temporary = false;
  return absl::OkStatus();
}

absl::Status RowJoiner::RunJoined(Group group, int64_t multiple, const Kernel& kernel) {
  const JoiningRun& first = *group.front();
  const JoinableStep::Form& form = *first.pending().form;
  absl::InlinedVector<const void*, 8> inputs;
  for (size_t i = 0; i < form.input_row_bytes.size(); ++i) {
    const Operand input{i, form.input_row_bytes[i]};
    std::byte* address = first.run->address(input.In(first));
    if (input.row_bytes > 0) {
      ABSL_ASSIGN_OR_RETURN(address, Joined(group, input, multiple));
      ABSL_RETURN_IF_ERROR(Gather(group, input, multiple, address));
    }
    inputs.push_back(address);
  }
  const Operand output{std::nullopt, form.output_row_bytes};
  // The checks fill a step's own output before they let it be written.
  if (!ChecksMemory()) {
    ABSL_RETURN_IF_ERROR(Place(group, output, multiple));
  }
  ABSL_ASSIGN_OR_RETURN(std::byte * rows, Joined(group, output, multiple));
  ABSL_ASSIGN_OR_RETURN(std::byte* const scratch, Temporary(kernel.scratch_bytes()));
  const std::array<void*, 1> outputs = {rows};
  Stream& stream = worker_.site().stream;
  PausePoint("join");
  ABSL_RETURN_IF_ERROR(kernel.Run({inputs, outputs, scratch, stream}));
  for (JoiningRun* const one : group) {
    std::byte* const target = one->run->address(output.In(*one));
    ABSL_RETURN_IF_ERROR(one->run->ReplaceStep([&] {
      return target == rows ? absl::OkStatus()
                            : stream.Copy(rows, target, RowsOf(*one, 1) * output.row_bytes);
    }));
    rows += RowsOf(*one, multiple) * output.row_bytes;
  }
  return absl::OkStatus();
}

absl::StatusOr<RowJoiner::Block*> RowJoiner::FreeBlock(size_t bytes) {
  const auto still_needs = [](const auto& user) {
    return user.first->run && user.first->run->next_step() <= user.second;
  };
  auto block = std::ranges::find_if(blocks_, [&](const Block& each) {
    return !each.is_temporary && std::ranges::none_of(each.users, still_needs);
  });
  if (block == blocks_.end()) block = blocks_.emplace(block);
  *block = {};
  ABSL_ASSIGN_OR_RETURN(block->data, worker_.Block(block - blocks_.begin(), bytes));
  return &*block;
}

absl::StatusOr<std::byte*> RowJoiner::Temporary(size_t bytes) {
  if (bytes == 0) return nullptr;
  ABSL_ASSIGN_OR_RETURN(Block* const block, FreeBlock(bytes));
  block->is_temporary = true;
  return block->data;
}

absl::Status RowJoiner::Place(Group group, const Operand& operand, int64_t multiple) {
  const auto can_move = [&](const JoiningRun* one) {
    const auto lifetime = one->joinable.movable.find(operand.In(*one));
    return lifetime != one->joinable.movable.end() &&
           lifetime->second.first >= one->run->next_step();
  };
  if (operand.row_bytes % kAlignment != 0 || !std::ranges::all_of(group, can_move)) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(Block* const block, FreeBlock(RowsOf(group, multiple) * operand.row_bytes));
  block->row_bytes = operand.row_bytes;
  block->multiple = multiple;
  std::byte* next = block->data;
  for (JoiningRun* const one : group) {
    block->users.emplace_back(one, one->joinable.movable.at(operand.In(*one)).last);
    one->run->Move(operand.In(*one), next);
    next += RowsOf(*one, multiple) * operand.row_bytes;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> RowJoiner::Joined(Group group, const Operand& operand,
                                             int64_t multiple) {
  std::byte* const start = group.front()->run->address(operand.In(*group.front()));
  bool in_place = std::ranges::any_of(blocks_, [&](const Block& block) {
    return block.data == start && block.row_bytes == operand.row_bytes &&
           block.multiple == multiple;
  });
  size_t bytes = 0;
  for (const JoiningRun* const one : group) {
    in_place = in_place && one->run->address(operand.In(*one)) == start + bytes;
    bytes += RowsOf(*one, multiple) * operand.row_bytes;
  }
  return in_place ? start : Temporary(bytes);
}

// A run's padding repeats its own last row.
absl::Status RowJoiner::Gather(Group group, const Operand& operand, int64_t multiple,
                               std::byte* target) {
  Stream& stream = worker_.site().stream;
  const size_t row_bytes = operand.row_bytes;
  for (const JoiningRun* const one : group) {
    const int64_t rows = RowsOf(*one, 1);
    const std::byte* const source = one->run->address(operand.In(*one));
    if (source != target) {
      ABSL_RETURN_IF_ERROR(stream.Copy(source, target, rows * row_bytes));
    }
    target += rows * row_bytes;
    for (int64_t row = rows; row % multiple != 0; ++row, target += row_bytes) {
      ABSL_RETURN_IF_ERROR(stream.Copy(source + (rows - 1) * row_bytes, target, row_bytes));
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve
