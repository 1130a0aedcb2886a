#include "tests/fuzz/graph_mutator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "tests/fuzz/graph_text.h"
#include "tests/fuzz/runner.h"

namespace opserve::fuzz {
namespace {

constexpr size_t kMostOps = 10;

class GraphMutator {
 public:
  GraphMutator(std::vector<GraphLine>& lines, Rng& rng) : lines_(lines), rng_(rng) {}

  void Mutate() {
    std::erase_if(lines_, [](const GraphLine& line) { return !Schemas().contains(line.op); });
    if (lines_.empty() || rng_.OneIn(12)) return ChangeOps();
    GraphLine& line = rng_.Pick(lines_);
    const OpSchema& schema = Schemas().find(line.op)->second;
    const size_t choice = rng_.Below(16);
    if (choice < 4 && !schema.attrs().empty()) {
      const AttrSpec& spec = rng_.Pick(schema.attrs());
      line.settings[spec.name()] = DrawAttribute(spec, line);
    } else if (choice < 6 && !line.settings.empty()) {
      ChangeSetting(line);
    } else if (choice < 8 || line.inputs.empty()) {
      ChangeSlots(line, schema);
    } else if (choice < 11) {
      ChangeInput(rng_.Pick(line.inputs));
    } else {
      ChangeAllAlike(TensorType(rng_.Pick(line.inputs).type));
    }
  }

 private:
  static const OpRegistry::Map& Schemas() { return SmallPlatform().ops().schemas(); }

  Ints DrawInts(size_t count) {
    Ints values(count);
    const bool tame = !rng_.OneIn(3);
    for (int64_t& value : values) value = tame ? rng_.Below(4) : rng_.Integer();
    return values;
  }

  Floats DrawFloats(size_t count) {
    Floats values(count);
    for (double& value : values) value = rng_.Real();
    return values;
  }

  // The choices are quoted in the attribute's rules.
  std::string DrawWord(const AttrSpec& spec) {
    Strings words = {"relu", "none", "1e400", "ab,bc->ca", "...a,a...", "aab->b"};
    for (const std::string& rule : spec.rules()) {
      const Strings parts = absl::StrSplit(rule, '\'');
      if (parts.size() > 1) words.clear();
      for (size_t i = 1; i < parts.size(); i += 2) words.push_back(parts[i]);
    }
    return rng_.Pick(words);
  }

  Attribute DrawValue(const AttrSpec& spec, size_t length) {
    if (spec.type() == AttrType::kBool) return rng_.OneIn(2);
    if (spec.type() == AttrType::kInt) return rng_.Integer();
    if (spec.type() == AttrType::kFloat) return rng_.Real();
    if (spec.type() == AttrType::kInts) return DrawInts(length);
    if (spec.type() == AttrType::kFloats) return DrawFloats(length);
    if (spec.type() == AttrType::kString) return DrawWord(spec);
    return Strings(length, DrawWord(spec));
  }

  // Nearly always one that the schema accepts, since the shape rule lies behind it.
  Attribute DrawAttribute(const AttrSpec& spec, const GraphLine& line) {
    const size_t rank = line.inputs.empty() ? 4 : line.inputs[0].type.shape.size();
    const size_t spatial = std::max<size_t>(rank, 2) - 2;
    const std::array<size_t, 8> lengths = {rank,        2 * rank, spatial, spatial,
                                           2 * spatial, 1,        2,       rng_.Below(7)};
    Attribute value = DrawValue(spec, rng_.Pick(lengths));
    for (int tries = 0; tries < 12 && !spec.Accept(value).ok(); ++tries) {
      value = DrawValue(spec, rng_.Pick(lengths));
    }
    return value;
  }

  GraphLine::Input DrawInput(const std::string& slot, bool short_list, const GraphLine& line) {
    if (short_list) {
      const Ints values = DrawInts(rng_.OneIn(2) ? 1 : rng_.Below(5));
      return {slot, {DType::kInt64, {std::ssize(values)}}, rng_.OneIn(2), values};
    }
    TensorType type{DType::kFloat32, Shape(rng_.Below(6), 2 + rng_.Below(3))};
    if (!line.inputs.empty()) type = rng_.Pick(line.inputs).type;
    if (type.rank() > 0 && rng_.OneIn(3)) type.shape = {rng_.Pick(type.shape)};
    return {slot, type, !line.inputs.empty() && rng_.OneIn(2)};
  }

  GraphLine DrawOp(bool follows) {
    const OpSchema& schema = rng_.Pick(Schemas()).second;
    GraphLine line{schema.name()};
    for (const SlotSpec& slot : schema.inputs()) {
      if (slot.is(kOptional)) continue;
      if (follows && (line.settings.empty() || rng_.OneIn(2))) {
        line.settings[slot.name] = int64_t{1};
      } else {
        line.inputs.push_back(DrawInput(slot.name, slot.is(kPlanTime), line));
      }
    }
    for (const AttrSpec& spec : schema.attrs()) {
      if (!spec.default_value()) line.settings[spec.name()] = DrawAttribute(spec, line);
    }
    return line;
  }

  void ChangeOps() {
    if (lines_.empty() || rng_.OneIn(3)) {
      lines_ = {DrawOp(false)};
    } else if (lines_.size() >= kMostOps || (lines_.size() > 1 && rng_.OneIn(4))) {
      lines_.erase(lines_.begin() + rng_.Below(lines_.size()));
    } else {
      const GraphLine line = rng_.OneIn(5) ? rng_.Pick(lines_) : DrawOp(true);
      lines_.insert(lines_.begin() + 1 + rng_.Below(lines_.size()), line);
    }
  }

  void ChangeNumbers(Attribute& value) {
    if (auto* const number = std::get_if<int64_t>(&value)) *number = rng_.Integer(*number);
    if (auto* const real = std::get_if<double>(&value)) *real = rng_.Real();
    if (auto* const reals = std::get_if<Floats>(&value); reals != nullptr && !reals->empty()) {
      rng_.Pick(*reals) = rng_.Real();
    }
    if (auto* const list = std::get_if<Ints>(&value)) ChangeList(*list);
  }

  void ChangeList(Ints& list) {
    if (list.empty() || rng_.OneIn(6)) {
      list.insert(list.begin() + rng_.Below(list.size() + 1), rng_.OneIn(2) ? 1 : rng_.Integer());
    } else if (rng_.OneIn(6)) {
      list.erase(list.begin() + rng_.Below(list.size()));
    } else if (rng_.OneIn(6)) {
      std::ranges::fill(list, rng_.Integer());
    } else {
      int64_t& number = rng_.Pick(list);
      number = rng_.Integer(number);
    }
  }

  void ChangeSetting(GraphLine& line) {
    auto& [name, value] = rng_.Pick(line.settings);
    if (rng_.OneIn(8)) {
      line.settings.erase(std::string(name));
    } else {
      ChangeNumbers(value);
    }
  }

  void ChangeSlots(GraphLine& line, const OpSchema& schema) {
    const size_t choice = rng_.Below(8);
    if (choice == 0 && !line.inputs.empty()) {
      line.inputs.erase(line.inputs.begin() + rng_.Below(line.inputs.size()));
    } else if (choice == 1 && !schema.attrs().empty()) {
      const std::string& name = rng_.Pick(schema.attrs()).name();
      line.settings.erase(name);
      line.inputs.push_back(DrawInput(name, true, line));
    } else if (choice < 4 || schema.inputs().empty()) {
      const SlotSpec& slot = rng_.Pick(schema.outputs());
      line.settings[slot.name] = static_cast<int64_t>(1 + rng_.Below(slot.is(kDuplicable) ? 4 : 1));
    } else {
      const SlotSpec& slot = rng_.Pick(schema.inputs());
      const GraphLine::Input input = DrawInput(slot.name, slot.is(kPlanTime), line);
      if (!slot.is(kDuplicable)) {
        line.settings.erase(slot.name);
        std::erase_if(line.inputs, [&](const auto& old) { return old.slot == slot.name; });
      }
      if (lines_.size() > 1 && rng_.OneIn(2)) {
        line.settings[slot.name] = static_cast<int64_t>(1 + rng_.Below(3));
      } else {
        line.inputs.push_back(input);
      }
    }
  }

  void ChangeInput(GraphLine::Input& input) {
    const size_t choice = rng_.Below(8);
    if (choice == 0) {
      input.constant = !input.constant;
    } else if (choice == 1) {
      input.type.dtype = rng_.Pick(kAllDTypes);
    } else if (choice < 5) {
      ChangeList(input.type.shape);
    } else if (input.values) {
      ChangeNumbers(*input.values);
    } else {
      const size_t count = 1 + rng_.Below(4);
      input.values = IsFloat(input.type.dtype) ? Attribute(DrawFloats(count)) : DrawInts(count);
    }
  }

  // Changes a dtype or a dimension wherever it occurs, so that the operands still agree.
  void ChangeAllAlike(const TensorType& model) {
    const bool retype = model.shape.empty() || rng_.OneIn(4);
    const DType dtype = rng_.Pick(kAllDTypes);
    const int64_t from = retype ? -1 : rng_.Pick(model.shape);
    const int64_t to = rng_.Integer(from);
    // Only an empty tensor can have huge dimensions.
    const int64_t emptied = !retype && to > 1024 && rng_.OneIn(2) ? rng_.Pick(model.shape) : -1;
    const bool settings_too = !retype && rng_.OneIn(3);
    const auto change = [&](Ints& sizes) {
      for (int64_t& size : sizes) size = size == from ? to : (size == emptied ? 0 : size);
    };
    for (GraphLine& line : lines_) {
      for (GraphLine::Input& input : line.inputs) {
        if (retype && input.type.dtype == model.dtype) input.type.dtype = dtype;
        change(input.type.shape);
      }
      if (!settings_too) continue;
      for (auto& [name, value] : line.settings) {
        if (value == Attribute(from)) value = to;
        if (auto* const list = std::get_if<Ints>(&value)) change(*list);
      }
    }
  }

  std::vector<GraphLine>& lines_;
  Rng& rng_;
};

bool HasValidTypes(const std::vector<GraphLine>& lines) {
  return std::ranges::all_of(lines, [](const GraphLine& line) {
    return std::ranges::all_of(line.inputs, [](const GraphLine::Input& input) {
      return Validate(input.type).ok() && input.type.elements() <= kMostFedElements;
    });
  });
}

}  // namespace

std::string MutateGraphText(std::string_view text, Rng& rng) {
  const std::vector<GraphLine> original = ParseGraphText(text);
  for (int tries = 0; tries < 8; ++tries) {
    std::vector<GraphLine> lines = original;
    GraphMutator(lines, rng).Mutate();
    if (HasValidTypes(lines)) return FormatGraphText(lines);
  }
  return "";
}

}  // namespace opserve::fuzz
