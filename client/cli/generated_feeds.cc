#include "client/cli/generated_feeds.h"

#include <algorithm>
#include <map>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/suggest.h"
#include "core/tensor/tensor.h"

namespace opserve::cli {
namespace {

// Overrides an input's declared shape, and its dtype if `text` has one.
absl::Status ApplyShape(std::string_view text, v1::InputInfo& input) {
  if (const size_t open = text.find('['); open != text.npos && absl::ConsumeSuffix(&text, "]")) {
    if (open > 0) input.set_dtype(text.substr(0, open));
    text.remove_prefix(open + 1);
  }
  if (input.dtype().empty()) input.set_dtype("float32");
  input.clear_shape();
  for (const std::string_view item :
       absl::StrSplit(text, absl::ByAnyChar(",x"), absl::SkipEmpty())) {
    int64_t size = 0;
    if (!absl::SimpleAtoi(item, &size) || size < 0) {
      return InvalidArgument("dimension ", Quote(item), " is not a whole number from 0 up");
    }
    input.add_shape(size);
  }
  return absl::OkStatus();
}

absl::Status ApplyShapeArgument(std::string_view argument, v1::ModelInfo& model) {
  const size_t equals = argument.rfind('=');
  if (equals == argument.npos && model.inputs_size() == 1) {
    return ApplyShape(argument, *model.mutable_inputs(0));
  }
  const std::string_view name = argument.substr(0, equals);
  std::vector<std::string> names;
  for (v1::InputInfo& input : *model.mutable_inputs()) {
    if (input.name() == name) return ApplyShape(argument.substr(equals + 1), input);
    names.push_back(input.name());
  }
  return InvalidArgument("expected NAME=SHAPE with the name of an input", Suggest(name, names));
}

absl::StatusOr<v1::Tensor> GenerateInput(const v1::InputInfo& input) {
  constexpr size_t kMaxMessageBytes = size_t{1} << 31;
  Shape shape(input.shape().begin(), input.shape().end());
  if (!shape.empty() && shape[0] < 0) shape[0] = 1;  // The batch.
  if (input.dtype().empty() || std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return InvalidArgument("the model leaves its shape open",
                           input.dtype().empty() ? "" : " as " + ToString(shape), "; give --shape ",
                           input.name(), "=N,N,... or --input ", input.name(), "=FILE.npy");
  }
  const std::optional<DType> dtype = DTypeFromName(input.dtype());
  if (!dtype) return InvalidArgument("unknown dtype ", Quote(input.dtype()));
  const TensorType type{*dtype, shape};
  ABSL_RETURN_IF_ERROR(Validate(type));
  if (type.bytes() >= kMaxMessageBytes) {
    return ResourceExhausted(ToString(type), " does not fit in a message");
  }
  std::string data(type.bytes(), '\0');
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): every run gets the same.
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    StoreFloat(*dtype, data.data(), i,
               IsFloat(*dtype) ? static_cast<double>(random() % 256) / 256 : 1);
  }
  return client::MakeTensor(input.name(), input.dtype(), shape, std::move(data));
}

}  // namespace

Option ShapeOption(std::vector<std::string>& shapes) {
  return {"--shape", &shapes, "NAME=1,3,224,224 or NAME=int64[1,128], for an input without a file"};
}

absl::StatusOr<std::vector<v1::Tensor>> CompleteFeeds(const client::Client& client,
                                                      const std::string& model,
                                                      std::vector<v1::Tensor> feeds,
                                                      const std::vector<std::string>& shapes) {
  ABSL_ASSIGN_OR_RETURN(const v1::ListModelsResponse loaded, client.ListModels(model));
  // One model may be loaded both without a name and, with other inputs, under one.
  auto found = std::ranges::find_if(loaded.models(), [&](const v1::ModelInfo& info) {
    return (info.name().empty() ? info.handle() : info.name()) == model;
  });
  if (found == loaded.models().end()) {
    found = std::ranges::find(loaded.models(), model, &v1::ModelInfo::handle);
  }
  // Leave an unknown name to the server, which gives the better error.
  if (found == loaded.models().end()) return feeds;
  v1::ModelInfo info = *found;
  for (const std::string& shape : shapes) {
    ABSL_RETURN_IF_ERROR(WithContext(ApplyShapeArgument(shape, info), "--shape " + Quote(shape)));
  }
  for (const v1::InputInfo& input : info.inputs()) {
    const auto feeds_it = [&](const v1::Tensor& feed) {
      return feed.name() == input.name() || feed.name().empty();
    };
    if (std::ranges::any_of(feeds, feeds_it)) continue;
    absl::StatusOr<v1::Tensor> tensor = GenerateInput(input);
    if (!tensor.ok()) return WithContext(tensor.status(), "input " + Quote(input.name()));
    feeds.push_back(*std::move(tensor));
  }
  return feeds;
}

}  // namespace opserve::cli
