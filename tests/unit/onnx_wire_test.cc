#include <sys/mman.h>

#include <limits>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "core/formats/onnx/wire.h"
#include "tests/unit/support.h"

namespace opserve::onnx_import {
namespace {

// Written out here, so that the test does not depend on the encoder that it checks.
std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// The tag and the length of a length-delimited field.
std::string Header(uint64_t field, uint64_t size) {
  return Varint((field << 3) | 2) + Varint(size);
}

std::string Delimited(uint64_t field, const std::string& payload) {
  return Header(field, payload.size()) + payload;
}

// A model whose graph holds these initializers.
std::string ModelWith(const std::string& initializers) { return Delimited(7, initializers); }

// An initializer whose elements were replaced by its position in the file.
std::string Stripped(uint64_t begin, uint64_t end) {
  return Delimited(5, Delimited(3, "\x08" + Varint(begin) + "\x10" + Varint(end)));
}

absl::Status ErrorOf(std::string_view bytes) { return TakeField(bytes).status(); }

TEST(OnnxWireTest, ReadsVarintsOfEveryLength) {
  for (int shift = 0; shift < 64; ++shift) {
    const uint64_t value = std::numeric_limits<uint64_t>::max() >> shift;
    for (const char* rest : {"", "\xFF", "more than ten bytes"}) {
      const std::string encoded = Varint(value) + rest;
      std::string_view bytes = encoded;
      EXPECT_THAT(TakeVarint(bytes), IsOkAndHolds(value));
      EXPECT_EQ(bytes, rest);
    }
  }
}

TEST(OnnxWireTest, SaysWhatIsWrongWithAField) {
  const auto invalid = [](const char* text) {
    return StatusIs(StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(ErrorOf(""), invalid("a number is cut short"));
  EXPECT_THAT(ErrorOf("\x08\x80"), invalid("a number is cut short"));
  EXPECT_THAT(ErrorOf(std::string(10, '\x80') + "\x01"), invalid("a number is cut short"));
  EXPECT_THAT(ErrorOf(Varint(uint64_t{1} << 32)), invalid("a field's number is too large"));
  EXPECT_THAT(ErrorOf("\x0B"), invalid("a field is of no known kind"));
  EXPECT_THAT(ErrorOf(Header(1, uint64_t{1} << 40) + "xy"),
              invalid("1099511627776 more bytes are needed, and 2 are left"));
}

TEST(OnnxWireTest, KeepsSmallTensors) {
  const std::string model = ModelWith(Delimited(5, Delimited(9, "elements")));
  EXPECT_THAT(WithoutLargeTensors(model), IsOkAndHolds(model));
}

TEST(OnnxWireTest, LocatesTensorsBeyond4GiB) {
  constexpr uint64_t kHugeBytes = uint64_t{5} << 30;
  const std::string raw_header = Header(9, kHugeBytes);
  const std::string first_header = Header(5, raw_header.size() + kHugeBytes) + raw_header;
  const std::string second_tensor = Delimited(9, std::string(1000, 'x'));
  const std::string tail = Delimited(5, second_tensor);
  const std::string head = Header(7, first_header.size() + kHugeBytes + tail.size()) + first_header;
  const size_t first_end = head.size() + kHugeBytes;
  const size_t size = first_end + tail.size();

  // Only the pages at either end are touched, so this takes no memory to speak of.
  void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "cannot map 5 GiB of address space";
  const absl::Cleanup unmap = [&] { munmap(memory, size); };
  char* const file = static_cast<char*>(memory);
  head.copy(file, head.size());
  tail.copy(file + first_end, tail.size());

  EXPECT_THAT(WithoutLargeTensors({file, size}),
              IsOkAndHolds(ModelWith(Stripped(head.size() - raw_header.size(), first_end) +
                                     Stripped(size - second_tensor.size(), size))));
}

}  // namespace
}  // namespace opserve::onnx_import
