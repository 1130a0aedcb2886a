#include "server/api/opserve/describe.h"

#include "server/api/message_text.h"
#include "server/models/model_config.h"
#include "server/models/model_interface.h"

namespace opserve {
namespace {

v1::CacheCounts Describe(const LookupCounts& counts) {
  v1::CacheCounts proto;
  proto.set_hits(counts.hits());
  proto.set_misses(counts.misses());
  proto.set_hit_rate(counts.hit_rate());
  for (const LookupOutcome reason : kMissReasons) {
    if (counts[reason] > 0) (*proto.mutable_misses_by_reason())[Name(reason)] = counts[reason];
  }
  return proto;
}

v1::PlanCacheStats Describe(const PlanStats& stats) {
  v1::PlanCacheStats proto;
  proto.set_entries(stats.entries);
  proto.set_bytes(stats.bytes);
  proto.set_hits(stats.hits);
  proto.set_misses(stats.misses);
  proto.set_swaps(stats.swaps);
  proto.set_evictions(stats.evictions);
  proto.set_spilled_bytes(stats.spilled_bytes);
  return proto;
}

v1::ModelCacheStats DescribeCosts(const LoadedModel& loaded) {
  const ModelStats& stats = *loaded.model->stats();
  v1::ModelCacheStats proto;
  proto.set_name(loaded.name);
  proto.set_handle(loaded.model->handle());
  proto.set_hits(stats.hits);
  proto.set_misses(stats.misses);
  if (proto.hits() > 0) {
    proto.set_hit_rate(static_cast<double>(proto.hits()) /
                       static_cast<double>(proto.hits() + proto.misses()));
  }
  proto.set_compilations(stats.compilations);
  proto.set_recompilations(stats.recompilations);
  proto.set_compile_seconds(stats.compile_seconds);
  proto.set_bindings(stats.bindings);
  proto.set_bind_seconds(stats.bind_seconds);
  proto.set_rebuilds(stats.rebuilds);
  proto.set_tuning_seconds(stats.tuning_seconds);
  proto.set_seconds_before(stats.seconds_before);
  proto.set_seconds_after(stats.seconds_after);
  proto.set_plans_retuned(stats.plans_retuned);
  proto.set_error_checks(stats.error_checks);
  proto.set_observed_error(stats.observed_error);
  proto.set_budget_violations(stats.budget_violations);
  return proto;
}

v1::SharedCacheStats Describe(const SharingStats& stats) {
  v1::SharedCacheStats proto;
  proto.set_enabled(stats.enabled);
  proto.set_connected(stats.connected);
  proto.set_errors(stats.errors);
  proto.set_received(stats.received);
  proto.set_sent(stats.sent);
  proto.set_rejected(stats.rejected);
  proto.set_leases_won(stats.leases_won);
  proto.set_leases_lost(stats.leases_lost);
  return proto;
}

v1::InputInfo DescribeInput(const std::string& name, const std::optional<TensorType>& declared) {
  v1::InputInfo proto;
  proto.set_name(name);
  if (declared) {
    proto.set_dtype(Name(declared->dtype));
    proto.mutable_shape()->Assign(declared->shape.begin(), declared->shape.end());
  }
  return proto;
}

// The input's type from the configuration if that gives a shape, and otherwise from the graph.
std::optional<TensorType> TypeOfInput(const LoadedModel& loaded, const Value& input) {
  if (loaded.config == nullptr) return input.declared;
  const TensorSpec* const spec = loaded.config->inputs.Find(input.name).value_or(nullptr);
  if (spec == nullptr || !spec->configured || !spec->dtype) return input.declared;
  return TensorType{*spec->dtype, spec->shape_in_model().value_or(Shape())};
}

void AddDeclarations(const ModelSummary& summary, v1::ModelInfo& proto) {
  for (v1::InputInfo& output : *proto.mutable_output_types()) {
    const auto type = summary.output_types.find(output.name());
    if (type != summary.output_types.end()) output = DescribeInput(output.name(), type->second);
  }
  for (auto* const values : {proto.mutable_inputs(), proto.mutable_output_types()}) {
    for (v1::InputInfo& value : *values) {
      const auto names = summary.size_names.find(value.name());
      if (names == summary.size_names.end() || std::ssize(names->second) != value.shape_size())
        continue;
      for (const std::string& name : names->second) value.add_size_names(AsText(name));
    }
  }
  const ModelSummary::Metadata& known = summary.metadata;
  v1::ModelMetadata& metadata = *proto.mutable_metadata();
  metadata.set_producer_name(AsText(known.producer_name));
  metadata.set_graph_name(AsText(known.graph_name));
  metadata.set_domain(AsText(known.domain));
  metadata.set_description(AsText(known.description));
  metadata.set_graph_description(AsText(known.graph_description));
  metadata.set_version(known.version);
  for (const auto& [key, value] : known.custom)
    (*metadata.mutable_custom_metadata_map())[AsText(key)] = AsText(value);
}

v1::SlotInfo Describe(const SlotSpec& slot) {
  v1::SlotInfo proto;
  proto.set_name(slot.name);
  proto.set_doc(slot.doc);
  proto.set_optional(slot.is(kOptional));
  proto.set_duplicable(slot.is(kDuplicable));
  proto.set_intermediate(slot.is(kIntermediate));
  return proto;
}

v1::AttrInfo Describe(const AttrSpec& spec) {
  v1::AttrInfo proto;
  proto.set_name(spec.name());
  proto.set_doc(spec.doc());
  proto.set_type(Name(spec.type()));
  const std::optional<Attribute>& fallback = spec.default_value();
  proto.set_required(!fallback);
  if (fallback) proto.set_default_value(ToString(*fallback));
  proto.mutable_rules()->Assign(spec.rules().begin(), spec.rules().end());
  return proto;
}

}  // namespace

v1::RunReport Describe(const RunResult& result) {
  v1::RunReport proto;
  proto.set_device(result.device);
  *proto.mutable_cache() = Describe(Total(result.lookups));
  proto.mutable_tactics()->Assign(result.tactics.begin(), result.tactics.end());
  proto.mutable_fallbacks()->Assign(result.fallbacks.begin(), result.fallbacks.end());
  proto.mutable_slow_ops()->Assign(result.slow_ops.begin(), result.slow_ops.end());
  proto.set_plan_fingerprint(result.plan_fingerprint);
  proto.set_approximate(result.approximate);
  proto.set_replayed(result.replayed);
  proto.set_compute_seconds(result.compute_seconds);
  proto.set_plan_seconds(result.plan_seconds);
  proto.set_queue_seconds(result.queue_seconds);
  for (const StepTiming& timing : result.steps) {
    v1::StepTiming& step = *proto.add_steps();
    step.set_op(timing.label);
    step.set_problem(timing.problem);
    step.set_tactic(timing.tactic);
    step.set_seconds(timing.seconds);
    step.set_runner_up(timing.runner_up.tactic);
    step.set_runner_up_ratio(timing.runner_up.ratio);
  }
  return proto;
}

v1::ModelInfo Describe(const LoadedModel& loaded) {
  const Model& model = *loaded.model;
  const Graph& graph = model.graph();
  v1::ModelInfo proto;
  proto.set_handle(model.handle());
  proto.set_name(loaded.name);
  if (loaded.version) proto.set_version(*loaded.version);
  for (const ValueId id : model.required_inputs()) {
    *proto.add_inputs() =
        DescribeInput(graph.values[id].name, TypeOfInput(loaded, graph.values[id]));
  }
  for (const ValueId id : graph.outputs) {
    if (DeclaresOutput(loaded, graph.values[id].name)) proto.add_outputs(graph.values[id].name);
  }
  for (const std::string& output : proto.outputs()) proto.add_output_types()->set_name(output);
  if (loaded.summary != nullptr) AddDeclarations(*loaded.summary, proto);
  proto.set_ops(graph.nodes.size());
  proto.set_bytes(model.bytes());
  if (const BatchingOptions& options = loaded.batching; options.enabled()) {
    v1::Batching& batching = *proto.mutable_batching();
    batching.set_max_batch_size(options.max_batch_size);
    batching.set_max_delay_seconds(options.max_delay_seconds);
    batching.set_max_queue_size(options.max_queue_size);
    for (const int64_t size : options.preferred_batch_sizes)
      batching.add_preferred_batch_sizes(size);
  }
  return proto;
}

v1::ModelFailure Describe(const ModelRepository::Failure& failure) {
  v1::ModelFailure proto;
  proto.set_name(AsText(failure.name));
  if (failure.version) proto.set_version(*failure.version);
  proto.set_reason(AsText(failure.reason));
  return proto;
}

v1::InspectResponse Describe(const ModelSummary& summary) {
  v1::InspectResponse proto;
  proto.set_format(summary.format);
  for (const auto& [name, declared] : summary.inputs)
    *proto.add_inputs() = DescribeInput(name, declared);
  proto.mutable_outputs()->Assign(summary.outputs.begin(), summary.outputs.end());
  proto.mutable_op_counts()->insert(summary.op_counts.begin(), summary.op_counts.end());
  return proto;
}

v1::OpInfo Describe(const OpSchema& schema) {
  v1::OpInfo proto;
  proto.set_name(schema.name());
  proto.set_doc(schema.doc());
  proto.set_family(schema.family());
  for (const SlotSpec& slot : schema.inputs()) *proto.add_inputs() = Describe(slot);
  for (const SlotSpec& slot : schema.outputs()) *proto.add_outputs() = Describe(slot);
  for (const AttrSpec& spec : schema.attrs()) *proto.add_attrs() = Describe(spec);
  return proto;
}

v1::DeviceInfo Describe(const DeviceInfo& device, const BackendNames& backends, int workers) {
  v1::DeviceInfo proto;
  proto.set_name(device.name());
  proto.set_description(device.description);
  proto.set_fingerprint(device.fingerprint);
  for (const Backend backend : device.backends) {
    proto.add_backends(backends.Name(backend).value_or("Undefined"));
  }
  proto.set_memory_bytes(device.memory_bytes);
  proto.set_workers(workers);
  return proto;
}

v1::GetCacheStatsResponse DescribeTuning(const Engine& engine,
                                         std::span<const LoadedModel> models) {
  const CacheStats stats = engine.cache_stats();
  const TuningStats tuning = engine.tuning_stats();
  v1::GetCacheStatsResponse proto;
  v1::FamilyStats& total = *proto.mutable_total();
  *total.mutable_counts() = Describe(Total(stats.lookups));
  *total.mutable_recent() = Describe(Total(stats.recent));
  for (const auto& [name, counts] : stats.lookups) {
    v1::FamilyStats& family = (*proto.mutable_families())[name];
    family.set_size(stats.sizes.at(name));
    *family.mutable_counts() = Describe(counts);
    *family.mutable_recent() = Describe(stats.recent.at(name));
    total.set_size(total.size() + family.size());
  }
  proto.set_measurements(stats.measurements);
  proto.set_tuning_seconds(stats.tuning_seconds);
  proto.set_store_errors(stats.store_errors);
  proto.set_damaged_rows(stats.damaged_rows);
  proto.set_tuning(Name(engine.config().tuning));
  proto.set_recent_seconds(CacheStats::kRecentSeconds);
  proto.set_saved_seconds(stats.saved_seconds);
  proto.set_failed_tactics(stats.failed_tactics);
  proto.set_pending_problems(tuning.pending_problems);
  proto.set_discarded_samples(tuning.discarded_samples);
  proto.set_bytes(stats.bytes);
  proto.set_max_bytes(stats.max_bytes);
  proto.set_evictions(stats.evictions);
  *proto.mutable_plans() = Describe(engine.plan_stats());
  *proto.mutable_sharing() = Describe(stats.sharing);
  for (const LoadedModel& loaded : models) *proto.add_models() = DescribeCosts(loaded);
  return proto;
}

}  // namespace opserve
