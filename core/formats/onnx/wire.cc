#include "core/formats/onnx/wire.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

#include "core/base/limits.h"
#include "onnx/onnx_pb.h"

namespace opserve::onnx_import {
namespace {

constexpr size_t kLargeTensorBytes = 512;
constexpr uint64_t kSegmentField = onnx::TensorProto::kSegmentFieldNumber;
constexpr size_t kMaxVarintBytes = 10;

enum class Message : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kSparse, kTensor };

struct Child {
  Message parent;
  uint64_t field;
  Message type;
};

// The fields of onnx.proto that lead to tensors that we read.
constexpr auto kChildren = std::to_array<Child>({
    {Message::kModel, 7, Message::kGraph},
    {Message::kModel, 25, Message::kFunction},
    {Message::kFunction, 7, Message::kNode},
    {Message::kFunction, 11, Message::kAttribute},
    {Message::kGraph, 1, Message::kNode},
    {Message::kGraph, 5, Message::kTensor},
    {Message::kGraph, 15, Message::kSparse},
    {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 5, Message::kTensor},
    {Message::kAttribute, 6, Message::kGraph},
    {Message::kAttribute, 22, Message::kSparse},
    {Message::kSparse, 1, Message::kTensor},
    {Message::kSparse, 2, Message::kTensor},
});

// Appends a length-delimited field.
void AppendMessage(uint64_t field, std::string_view message, std::string& out) {
  using google::protobuf::io::CodedOutputStream;
  std::array<uint8_t, 2 * kMaxVarintBytes> header{};
  uint8_t* end =
      CodedOutputStream::WriteTagToArray((field << 3) | WireField::kBytes, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(message.size(), end);
  out.append(header.data(), end).append(message);
}

// Whether this field of a TensorProto holds elements: raw_data, or one of the typed lists.
bool HoldsElements(uint64_t field) { return field >= 4 && field <= 11 && field != 8; }

absl::StatusOr<std::string> StripTensor(std::string_view bytes, std::string_view model) {
  std::string out;
  const bool large = bytes.size() > kLargeTensorBytes;
  if (large) {
    onnx::TensorProto::Segment segment;
    segment.set_begin(bytes.data() - model.data());
    segment.set_end(segment.begin() + std::ssize(bytes));
    AppendMessage(kSegmentField, segment.SerializeAsString(), out);
  }
  while (!bytes.empty()) {
    ABSL_ASSIGN_OR_RETURN(const WireField field, TakeField(bytes));
    if (field.number == kSegmentField) return Unimplemented("a tensor is stored in segments");
    if (!large || !HoldsElements(field.number)) out.append(field.whole);
  }
  return out;
}

absl::StatusOr<std::string> Strip(Message type, std::string_view bytes, std::string_view model,
                                  int depth) {
  if (type == Message::kTensor) return StripTensor(bytes, model);
  // Each level of nesting takes three messages: a node, an attribute and a graph.
  if (type == Message::kGraph) {
    ABSL_RETURN_IF_ERROR(CheckNesting((depth - 1) / 3));
  }
  std::string out;
  while (!bytes.empty()) {
    ABSL_ASSIGN_OR_RETURN(const WireField field, TakeField(bytes));
    const auto* child = std::ranges::find_if(kChildren, [&](const Child& entry) {
      return entry.parent == type && entry.field == field.number;
    });
    if (child == kChildren.end() || field.kind != WireField::kBytes) {
      out.append(field.whole);
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const std::string inner,
                          Strip(child->type, field.payload, model, depth + 1));
    AppendMessage(field.number, inner, out);
  }
  return out;
}

}  // namespace

absl::StatusOr<uint64_t> TakeVarint(std::string_view& bytes) {
  // A coded stream counts in an int, and a model may exceed 2 GiB, so it sees only this number.
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(std::min(bytes.size(), kMaxVarintBytes)));
  uint64_t value = 0;
  if (!stream.ReadVarint64(&value)) return InvalidArgument("a number is cut short");
  bytes.remove_prefix(stream.CurrentPosition());
  return value;
}

absl::StatusOr<WireField> TakeField(std::string_view& bytes) {
  const std::string_view start = bytes;
  ABSL_ASSIGN_OR_RETURN(const uint64_t tag, TakeVarint(bytes));
  if (tag >> 32 != 0) return InvalidArgument("a field's number is too large");
  WireField field{.number = tag >> 3, .kind = static_cast<WireField::Kind>(tag & 7)};
  uint64_t size = 0;
  if (field.kind == WireField::kVarint) {
    std::string_view rest = bytes;
    ABSL_RETURN_IF_ERROR(TakeVarint(rest).status());
    size = bytes.size() - rest.size();
  } else if (field.kind == WireField::kBytes) {
    ABSL_ASSIGN_OR_RETURN(size, TakeVarint(bytes));
  } else if (field.kind == WireField::kFixed32 || field.kind == WireField::kFixed64) {
    size = field.kind == WireField::kFixed32 ? 4 : 8;
  } else {
    return InvalidArgument("a field is of no known kind");
  }
  if (size > bytes.size()) {
    return InvalidArgument(size, " more bytes are needed, and ", bytes.size(), " are left");
  }
  field.payload = bytes.substr(0, size);
  bytes.remove_prefix(size);
  field.whole = start.substr(0, start.size() - bytes.size());
  return field;
}

absl::StatusOr<std::string> WithoutLargeTensors(std::string_view model) {
  return Strip(Message::kModel, model, model, 0);
}

}  // namespace opserve::onnx_import
