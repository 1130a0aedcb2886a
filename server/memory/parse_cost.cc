#include "server/memory/parse_cost.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <limits>
#include <string>

#include "core/base/limits.h"
#include "core/formats/onnx/importer.h"
#include "core/formats/paddle/importer.h"

namespace opserve {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::DescriptorPool;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

constexpr uint64_t kObjectBytes = 64;  // A string, or a message without its fields.
constexpr uint64_t kFieldBytes = 16;
constexpr int kDeepestParse = 500;  // Past every parser's own limit.

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

bool IsOp(const Descriptor& type) { return type.name() == "OpDesc" || type.name() == "NodeProto"; }

// The memory of one element of a packed list, or 0 if it is no larger than on the wire.
uint64_t VarintBytes(const FieldDescriptor& field) {
  switch (field.type()) {
    case FieldDescriptor::TYPE_INT64:
    case FieldDescriptor::TYPE_UINT64:
    case FieldDescriptor::TYPE_SINT64:
      return 8;
    case FieldDescriptor::TYPE_INT32:
    case FieldDescriptor::TYPE_UINT32:
    case FieldDescriptor::TYPE_SINT32:
    case FieldDescriptor::TYPE_ENUM:
      return 4;
    default:
      return 0;
  }
}

class CostEstimator {
 public:
  explicit CostEstimator(CodedInputStream& wire) : wire_(wire) {}

  absl::Status AddMessage(const Descriptor& type, int depth) {
    if (depth > kDeepestParse) return absl::OkStatus();
    size_t ops = 0;
    while (const uint32_t tag = wire_.ReadTag()) {
      const FieldDescriptor* const field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
      if ((tag & 7) != kBytes) {
        if (!AddScalar(tag & 7)) break;
        continue;
      }
      int size = 0;
      if (!wire_.ReadVarintSizeAsInt(&size)) break;
      const CodedInputStream::Limit outer = wire_.PushLimit(size);
      bytes_ += kObjectBytes;
      if (const Descriptor* const inner = field == nullptr ? nullptr : field->message_type()) {
        bytes_ += kFieldBytes * inner->field_count();
        ops += IsOp(*inner) ? 1 : 0;
        ABSL_RETURN_IF_ERROR(CheckOpCount(ops));
        ABSL_RETURN_IF_ERROR(AddMessage(*inner, depth + 1));
      } else if (field != nullptr && VarintBytes(*field) > 0) {
        bytes_ += VarintBytes(*field) * CountVarints();
      }
      const bool whole = wire_.Skip(wire_.BytesUntilLimit());
      wire_.PopLimit(outer);
      if (!whole) break;
    }
    return absl::OkStatus();
  }

  uint64_t bytes() const { return bytes_; }

 private:
  bool AddScalar(uint32_t wire_type) {
    bytes_ += kFieldBytes;
    uint64_t value = 0;
    if (wire_type == kVarint) return wire_.ReadVarint64(&value);
    if (wire_type == kFixed64 || wire_type == kFixed32) {
      return wire_.Skip(wire_type == kFixed64 ? 8 : 4);
    }
    bytes_ += kObjectBytes;  // A group's start or end. Its fields count as this message's.
    return true;
  }

  uint64_t CountVarints() {
    uint64_t count = 0;
    const void* data = nullptr;
    for (int size = 0; wire_.GetDirectBufferPointer(&data, &size) && wire_.Skip(size);) {
      const auto* const first = static_cast<const uint8_t*>(data);
      count += std::count_if(first, first + size, [](uint8_t byte) { return byte < 0x80; });
    }
    return count;
  }

  CodedInputStream& wire_;
  uint64_t bytes_ = 0;
};

uint64_t JsonCost(std::string_view text) {
  // Each value but the outermost follows one of these.
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == ':'; };
  return kObjectBytes * std::ranges::count_if(text, starts_value);
}

}  // namespace

absl::StatusOr<uint64_t> ProtobufCost(const Descriptor& type, CodedInputStream& wire) {
  CostEstimator estimator(wire);
  ABSL_RETURN_IF_ERROR(estimator.AddMessage(type, 0));
  return estimator.bytes();
}

absl::StatusOr<Reservation> ReserveForParsing(const ModelFile& program, HostAllocator& allocator) {
  const std::string_view bytes = program.bytes;
  if (bytes.size() < kMinEstimatedBytes) return Reservation();
  const std::string purpose = "parsing " + Quote(program.name);
  const bool onnx = IsOnnx({&program, 1});
  if (!onnx && IsPir(program)) return allocator.Reserve(JsonCost(bytes), purpose);
  const Descriptor& type = *DescriptorPool::generated_pool()->FindMessageTypeByName(
      onnx ? "onnx.ModelProto" : "opserve.paddle.ProgramDesc");
  CodedInputStream wire(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(std::min<size_t>(bytes.size(), std::numeric_limits<int>::max() - 1)));
  ABSL_ASSIGN_OR_RETURN(const uint64_t cost, ProtobufCost(type, wire));
  return allocator.Reserve(cost, purpose);
}

}  // namespace opserve
