#include "client/cpp/messages.h"

#include <algorithm>
#include <utility>

#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"

namespace opserve::client {
namespace {

void Fill(v1::OpDesc::Var& var, std::string_view slot, const std::vector<std::string>& variables) {
  var.set_parameter(slot);
  var.mutable_arguments()->Assign(variables.begin(), variables.end());
}

}  // namespace

Op& Op::Input(std::string_view slot, const std::vector<std::string>& variables) {
  Fill(*desc_.add_inputs(), slot, variables);
  return *this;
}

Op& Op::Output(std::string_view slot, const std::vector<std::string>& variables) {
  Fill(*desc_.add_outputs(), slot, variables);
  return *this;
}

Op& Op::Attr(std::string_view name, const AttrValue& value) {
  using Desc = v1::OpDesc;
  // In the order of AttrValue's alternatives.
  constexpr std::array kTypes = {Desc::BOOLEAN, Desc::LONG,     Desc::FLOAT64, Desc::STRING,
                                 Desc::LONGS,   Desc::FLOAT64S, Desc::STRINGS};
  Desc::Attr& attr = *desc_.add_attrs();
  attr.set_name(name);
  attr.set_type(kTypes[value.index()]);
  std::visit(
      absl::Overload{
          [&](bool x) { attr.set_b(x); },
          [&](int64_t x) { attr.set_l(x); },
          [&](double x) { attr.set_float64(x); },
          [&](const std::string& x) { attr.set_s(x); },
          [&](const std::vector<int64_t>& x) { attr.mutable_longs()->Add(x.begin(), x.end()); },
          [&](const std::vector<double>& x) { attr.mutable_float64s()->Add(x.begin(), x.end()); },
          [&](const std::vector<std::string>& x) {
            attr.mutable_strings()->Add(x.begin(), x.end());
          },
      },
      value);
  return *this;
}

v1::Tensor MakeTensor(std::string_view name, std::string_view dtype,
                      const std::vector<int64_t>& shape, std::string data) {
  v1::Tensor tensor;
  tensor.set_name(name);
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_data(absl::Cord(std::move(data)));
  return tensor;
}

absl::Status CopyData(const v1::Tensor& tensor, std::string_view dtype,
                      std::span<std::byte> target) {
  if (tensor.dtype() != dtype || tensor.data().size() != target.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("tensor '", tensor.name(), "' is ", tensor.data().size(), " bytes of ",
                     tensor.dtype(), ", not ", target.size(), " of ", dtype));
  }
  auto* out = reinterpret_cast<char*>(target.data());
  for (const std::string_view piece : tensor.data().Chunks())
    out = std::ranges::copy(piece, out).out;
  return absl::OkStatus();
}

}  // namespace opserve::client
