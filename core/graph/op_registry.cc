#include "core/graph/op_registry.h"

#include <set>

#include "core/base/suggest.h"

namespace opserve {
namespace {

template <typename Spec, typename NameOf>
absl::Status CheckDistinct(const std::vector<Spec>& specs, NameOf name_of) {
  std::set<std::string_view> names;
  for (const Spec& spec : specs) {
    const std::string& name = std::invoke(name_of, spec);
    if (!names.insert(name).second) return InvalidArgument(Quote(name), " is declared twice");
  }
  return absl::OkStatus();
}

absl::Status CheckSchema(const OpSchema& schema) {
  ABSL_RETURN_IF_ERROR(CheckDistinct(schema.inputs(), &SlotSpec::name));
  ABSL_RETURN_IF_ERROR(CheckDistinct(schema.outputs(), &SlotSpec::name));
  ABSL_RETURN_IF_ERROR(CheckDistinct(schema.attrs(), &AttrSpec::name));
  for (const AttrSpec& spec : schema.attrs()) {
    const std::optional<Attribute>& fallback = spec.default_value();
    if (!fallback) continue;
    ABSL_RETURN_IF_ERROR(spec.Accept(*fallback).status());
  }
  if (!schema.outputs().empty() && !schema.shape_rule() && !schema.eager()) {
    return InvalidArgument("an op with outputs needs a shape rule");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status OpRegistry::Add(const OpSchema& schema) {
  ABSL_RETURN_IF_ERROR(WithContext(CheckSchema(schema), "schema of " + Quote(schema.name())));
  if (!schemas_.emplace(schema.name(), schema).second) {
    return absl::AlreadyExistsError("op " + Quote(schema.name()) + " is registered twice");
  }
  return absl::OkStatus();
}

absl::Status OpRegistry::AddAll(const std::vector<OpSchema>& schemas) {
  for (const OpSchema& schema : schemas) ABSL_RETURN_IF_ERROR(Add(schema));
  return absl::OkStatus();
}

absl::StatusOr<const OpSchema*> OpRegistry::Find(std::string_view name) const {
  if (const auto found = schemas_.find(name); found != schemas_.end()) return &found->second;
  Strings known;
  for (const auto& [other, schema] : schemas_) known.push_back(other);
  return NotFound("unknown op ", Quote(name), Suggest(name, known));
}

}  // namespace opserve
