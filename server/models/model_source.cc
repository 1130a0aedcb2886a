#include "server/models/model_source.h"

#include <future>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/fault_points.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/formats/onnx/importer.h"
#include "core/formats/opdesc/op_desc.h"
#include "server/memory/parse_cost.h"

namespace opserve {
namespace {

absl::StatusOr<Graph> ImportGraph(const ModelSource& source, const Platform& platform) {
  PausePoint("import");
  Strings fetch(source.graph.fetch().begin(), source.graph.fetch().end());
  if (!source.files.empty()) {
    ABSL_ASSIGN_OR_RETURN(const Reservation reserved,
                          ReserveForParsing(source.files[0], platform.allocator()));
    return (IsOnnx(source.files) ? ImportOnnx : ImportPaddle)(source.files, fetch, platform.ops(),
                                                              platform.allocator());
  }
  if (source.graph.ops().empty() && fetch.empty()) return InvalidArgument("the graph has no ops");
  ABSL_RETURN_IF_ERROR(CheckOpCount(source.graph.ops_size()));
  GraphBuilder builder(platform.ops());
  for (const auto& [name, tensor] : source.constants) {
    ABSL_RETURN_IF_ERROR(builder.AddConstant(name, tensor));
  }
  std::multimap<int, std::string> fetched;
  for (int position = 0; position < source.graph.ops_size(); ++position) {
    const v1::OpDesc& op = source.graph.ops(position);
    // In Paddle's own programs, these two ops only mark the inputs and the outputs.
    if (op.type() == "fetch") {
      const auto column = std::ranges::find(op.attrs(), "col", &v1::OpDesc::Attr::name);
      for (const v1::OpDesc::Var& slot : op.inputs()) {
        for (const std::string& name : slot.arguments())
          fetched.emplace(column == op.attrs().end() ? 0 : column->i(), name);
      }
    } else if (op.type() != "feed") {
      ABSL_RETURN_IF_ERROR(AddOpDesc(op, position, builder));
    }
  }
  if (fetch.empty()) std::ranges::copy(std::views::values(fetched), std::back_inserter(fetch));
  return std::move(builder).Finish(fetch);
}

// The weights were counted when they were allocated, but a graph of many ops is large too.
absl::StatusOr<std::shared_ptr<const Model>> MakeModel(std::string handle, Graph graph,
                                                       bool strict_shapes,
                                                       HostAllocator& allocator) {
  auto model = std::make_unique<const Model>(std::move(handle), std::move(graph), strict_shapes);
  // The size is only an estimate, so smaller graphs are left to the memory governor's measurements.
  constexpr size_t kWorthReservingBytes = 16 << 20;
  if (model->graph_bytes() < kWorthReservingBytes) return model;
  ABSL_ASSIGN_OR_RETURN(Reservation reserved, allocator.Reserve(model->graph_bytes(), "the graph"));
  return std::shared_ptr<const Model>(model.release(),
                                      [reserved = std::move(reserved)](const Model* spent) mutable {
                                        delete spent;
                                        reserved.reset();
                                      });
}

}  // namespace

std::string ModelSource::Handle(bool strict_shapes) const {
  Sha256 hash;
  hash.Add(absl::StrCat(graph.ops_size(), " ops ", graph.fetch_size(), " outputs ",
                        constants.size(), " constants ", files.size(), " files"));
  // An OpDesc has no map, so its bytes depend on its content alone.
  for (const v1::OpDesc& op : graph.ops()) hash.Add(op.SerializeAsString());
  for (const std::string& name : graph.fetch()) hash.Add(name);
  for (const auto& [name, tensor] :
       std::multimap<std::string, Tensor>(constants.begin(), constants.end())) {
    hash.Add(name);
    hash.Add(ToString(tensor.type()));
    hash.Add(tensor.bytes());
  }
  for (const ModelFile& file : files) hash.Add(file.bytes);
  hash.Add(IsOnnx(files) ? "onnx" : "");
  // A program finds its weights by their files' names, unless they are all in Paddle's one file.
  const bool combined =
      !IsOnnx(files) && files.size() == 2 && absl::EndsWithIgnoreCase(files[1].name, ".pdiparams");
  for (size_t i = 1; !combined && i < files.size(); ++i) hash.Add(files[i].name);
  if (IsOnnx(files) && !strict_shapes) hash.Add("any shapes");
  return hash.FinishAsHex();
}

absl::StatusOr<std::shared_ptr<const Model>> ModelSource::Import(std::string handle,
                                                                 const Platform& platform,
                                                                 bool strict_shapes) const {
  ABSL_ASSIGN_OR_RETURN(Graph imported, ImportGraph(*this, platform));
  return MakeModel(std::move(handle), std::move(imported), strict_shapes && IsOnnx(files),
                   platform.allocator());
}

absl::StatusOr<std::shared_ptr<const ModelSummary>> ModelSource::Summarize(
    const Platform& platform) const {
  if (files.empty()) return nullptr;
  ABSL_ASSIGN_OR_RETURN(const Reservation reserved,
                        ReserveForParsing(files[0], platform.allocator()));
  ABSL_ASSIGN_OR_RETURN(ModelSummary summary,
                        (IsOnnx(files) ? SummarizeOnnx : SummarizePaddle)(files[0]));
  return std::make_shared<ModelSummary>(std::move(summary));
}

absl::StatusOr<std::shared_ptr<const Model>> ModelSource::HashAndImport(const Platform& platform,
                                                                        bool strict_shapes) const {
  std::future<std::string> handle =
      std::async(std::launch::async, [&] { return Handle(strict_shapes); });
  ABSL_ASSIGN_OR_RETURN(Graph imported, ImportGraph(*this, platform));
  return MakeModel(handle.get(), std::move(imported), strict_shapes && IsOnnx(files),
                   platform.allocator());
}

}  // namespace opserve
