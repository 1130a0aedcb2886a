#include "tests/unit/cuda/host_libraries.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "tests/unit/cuda/emulator/emulated_device.h"

namespace opserve::testing {
namespace {

using cuda::Algorithm;
using cuda::DnnAttention;
using cuda::DnnConv;
using cuda::DnnTensor;
using cuda::Gemm;
using Kind = Pointwise::Kind;
using Index = std::array<int64_t, 4>;

constexpr size_t kWorkspaceBytes = 512;

// A dimension of 1 broadcasts.
int64_t OffsetOf(const DnnTensor& tensor, const Index& index) {
  int64_t offset = 0;
  for (size_t i = 0; i < 4; ++i) offset += tensor.dims[i] == 1 ? 0 : index[i] * tensor.strides[i];
  return offset;
}

void ForEach(const Shape& dims, absl::FunctionRef<void(const Index&)> visit) {
  for (int64_t i = 0, count = Product(dims); i < count; ++i) {
    visit({i / (dims[1] * dims[2] * dims[3]), i / (dims[2] * dims[3]) % dims[1],
           i / dims[3] % dims[2], i % dims[3]});
  }
}

// Loads a factor of a product. TF32 has 10 bits of fraction.
double LoadFactor(const auto& spec, const void* data, int64_t index) {
  const double value = LoadFloat(spec.dtype, data, index);
  if (!spec.math.tf32 || !std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000) &
                              ~0x1FFFU);
}

double Apply(const Pointwise& op, double x, double operand) {
  switch (op.kind) {
    case Kind::kAdd:
      return x + operand;
    case Kind::kClip:
      return std::clamp(x, 0.0, op.beta);
    case Kind::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Kind::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Kind::kLeakyRelu:
      return x < 0 ? op.alpha * x : x;
    case Kind::kMul:
      return x * operand;
    case Kind::kRelu:
      return std::max(x, 0.0);
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kSwish:
      return x / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
    default:
      return std::nan("");
  }
}

absl::Status Convolve(const DnnConv& conv, const KernelArgs& args) {
  const DnnTensor& image = conv.transposed ? conv.y : conv.x;
  const DnnTensor& windows = conv.transposed ? conv.x : conv.y;
  const Shape& filter = conv.w.dims;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t room = image.dims[2 + i] + conv.pads_before[i] + conv.pads_after[i] -
                         (filter[2 + i] - 1) * conv.dilations[i] - 1;
    if (room < 0 || conv.pads_after[i] < 0 || room / conv.strides[i] + 1 != windows.dims[2 + i]) {
      return Internal("the convolution's dimensions do not agree");
    }
  }
  const int64_t group_filters = filter[0] / (image.dims[1] / filter[1]);
  const DnnTensor packed{conv.y.dims, RowMajorStrides(conv.y.dims)};
  std::vector<double> sums(Product(packed.dims));
  ForEach(windows.dims, [&](const Index& window) {
    ForEach({1, filter[1], filter[2], filter[3]}, [&](Index tap) {
      tap[0] = window[1];
      Index pixel = {window[0], window[1] / group_filters * filter[1] + tap[1]};
      for (size_t i = 0; i < 2; ++i) {
        pixel[2 + i] =
            window[2 + i] * conv.strides[i] + tap[2 + i] * conv.dilations[i] - conv.pads_before[i];
        if (pixel[2 + i] < 0 || pixel[2 + i] >= image.dims[2 + i]) return;
      }
      sums[OffsetOf(packed, conv.transposed ? pixel : window)] +=
          LoadFactor(conv, args.inputs[0], OffsetOf(conv.x, conv.transposed ? window : pixel)) *
          LoadFactor(conv, args.inputs[1], OffsetOf(conv.w, tap));
    });
  });
  ForEach(conv.y.dims, [&](const Index& at) {
    double value = sums[OffsetOf(packed, at)];
    size_t next = 2;
    for (const cuda::DnnStep& step : conv.steps) {
      const double operand =
          step.op.binary() ? LoadFloat(conv.dtype, args.inputs[next++], OffsetOf(step.operand, at))
                           : 0;
      value = Apply(step.op, value, operand);
    }
    StoreFloat(conv.dtype, args.outputs[0], OffsetOf(conv.y, at), value);
  });
  return absl::OkStatus();
}

absl::Status Attend(const DnnAttention& spec, const KernelArgs& args) {
  const auto load = [&](size_t input, const DnnTensor& tensor, const Index& at) {
    return LoadFloat(spec.dtype, args.inputs[input], OffsetOf(tensor, at));
  };
  ForEach(spec.out.dims, [&](const Index& at) {
    const auto [b, h, query, d] = at;
    const int64_t shared = h / (spec.q.dims[1] / spec.k.dims[1]);
    std::vector<double> scores;
    for (int64_t key = 0; key < spec.k.dims[2]; ++key) {
      double score = spec.mask ? load(3, *spec.mask, {b, h, query, key}) : 0;
      for (int64_t i = 0; i < spec.q.dims[3]; ++i) {
        score +=
            spec.scale * load(0, spec.q, {b, h, query, i}) * load(1, spec.k, {b, shared, key, i});
      }
      scores.push_back(score);
    }
    const double largest = std::ranges::max(scores);
    double total = 0;
    double mixed = 0;
    for (int64_t key = 0; key < spec.k.dims[2]; ++key) {
      total += std::exp(scores[key] - largest);
      mixed += std::exp(scores[key] - largest) * load(2, spec.v, {b, shared, key, d});
    }
    StoreFloat(spec.dtype, args.outputs[0], OffsetOf(spec.out, at), mixed / total);
  });
  return absl::OkStatus();
}

absl::Status Multiply(const Gemm& gemm, const KernelArgs& args) {
  // As [batch, 1, rows, columns], after any transposition.
  const auto view = [&](const Gemm::Matrix& m) {
    return m.transposed
               ? DnnTensor{{gemm.batch, 1, m.columns, m.rows}, {m.batch_stride, 0, m.leading, 1}}
               : DnnTensor{{gemm.batch, 1, m.rows, m.columns}, {m.batch_stride, 0, 1, m.leading}};
  };
  const DnnTensor a = view(gemm.a);
  const DnnTensor b = view(gemm.b);
  const DnnTensor d = view(gemm.d);
  if (a.dims[3] != b.dims[2] || a.dims[2] != d.dims[2] || b.dims[3] != d.dims[3] ||
      gemm.a.leading < gemm.a.rows || gemm.b.leading < gemm.b.rows ||
      gemm.d.leading < gemm.d.rows) {
    return Internal("the product's dimensions do not agree");
  }
  ForEach(d.dims, [&](const Index& at) {
    double value = 0;
    for (int64_t i = 0; i < a.dims[3]; ++i) {
      value += gemm.alpha * LoadFactor(gemm, args.inputs[0], OffsetOf(a, {at[0], 0, at[2], i})) *
               LoadFactor(gemm, args.inputs[1], OffsetOf(b, {at[0], 0, i, at[3]}));
    }
    if (gemm.has_bias) value += LoadFloat(gemm.dtype, args.inputs[2], at[2]);
    if (gemm.has_c) value += LoadFloat(gemm.dtype, args.inputs.back(), OffsetOf(d, at));
    if (gemm.activation == Gemm::Activation::kRelu) value = Apply({Kind::kRelu}, value, 0);
    if (gemm.activation == Gemm::Activation::kGeluTanh) value = Apply({Kind::kGeluTanh}, value, 0);
    StoreFloat(gemm.dtype, args.outputs[0], OffsetOf(d, at), value);
  });
  return absl::OkStatus();
}

using Compute = std::function<absl::Status(const KernelArgs&)>;

// The stream may run the kernel later, when it replays a recording.
std::shared_ptr<const Kernel> Queued(const Compute& compute, size_t scratch_bytes = 0) {
  const auto enqueue = [compute](const KernelArgs& args) {
    return static_cast<EmulatedStream&>(args.stream)
        .Enqueue([compute, inputs = std::vector(args.inputs.begin(), args.inputs.end()),
                  output = args.outputs[0], scratch = args.scratch, &stream = args.stream] {
          return compute({inputs, {&output, 1}, scratch, stream});
        });
  };
  return MakeKernel(enqueue, scratch_bytes);
}

Algorithm AlgorithmOf(std::string settings, const Compute& compute, size_t alignment) {
  const auto checked = [=](const KernelArgs& args) {
    auto bits = std::bit_cast<uintptr_t>(args.outputs[0]);
    for (const void* input : args.inputs) bits |= std::bit_cast<uintptr_t>(input);
    if (bits % alignment != 0 || std::bit_cast<uintptr_t>(args.scratch) % kAlignment != 0) {
      return Internal("an address is misaligned");
    }
    std::memset(args.scratch, 0xFF, kWorkspaceBytes);
    return compute(args);
  };
  return {std::move(settings), /*compiles=*/false,
          [kernel = Queued(checked, kWorkspaceBytes)] { return kernel; }};
}

class HostLibraries : public cuda::Libraries {
 public:
  explicit HostLibraries(LibrarySupport support)
      : support_(support), minimal_(support == LibrarySupport::kMinimal) {}

  std::string cudnn_version() const override { return "0"; }
  std::string cublas_version() const override { return "0"; }
  int current_gpu() const override { return 0; }

  std::vector<Algorithm> Algorithms(const DnnConv& conv, size_t /*limit*/) const override {
    const Shape none = {0, 0};
    if (minimal_ && (!conv.steps.empty() || conv.pads_before != none || conv.pads_after != none)) {
      return {};
    }
    return AlgorithmsOf(std::bind_front(Convolve, conv), {conv.dtype, conv.y.dims}, 32);
  }

  std::vector<Algorithm> Algorithms(const DnnAttention& attention,
                                    size_t /*limit*/) const override {
    return AlgorithmsOf(std::bind_front(Attend, attention), {attention.dtype, attention.out.dims},
                        16);
  }

  std::vector<Algorithm> Algorithms(const Gemm& gemm, size_t /*limit*/) const override {
    if (minimal_ && (gemm.has_bias || gemm.has_c || gemm.activation != Gemm::Activation::kNone)) {
      return {};
    }
    return AlgorithmsOf(std::bind_front(Multiply, gemm),
                        {gemm.dtype, {gemm.d.rows, gemm.d.columns}}, gemm.alignment);
  }

  std::shared_ptr<const Kernel> Pad(const cuda::ImagePadding& padding) const override {
    return Queued([padding](const KernelArgs& args) {
      cuda::PadOnHost(padding, args.inputs[0], args.outputs[0]);
      return absl::OkStatus();
    });
  }

  std::shared_ptr<const Kernel> ClearNans(const cuda::NanClearing& clearing) const override {
    return Queued([clearing](const KernelArgs& args) {
      const void* const values = args.inputs.empty() ? nullptr : args.inputs[0];
      for (int64_t i = 0; i < clearing.elements; ++i) clearing.Apply(values, args.outputs[0], i);
      return absl::OkStatus();
    });
  }

 private:
  std::vector<Algorithm> AlgorithmsOf(const Compute& right, const TensorType& result,
                                      size_t alignment) const {
    const Algorithm sound = AlgorithmOf("host=1", right, alignment);
    if (support_ != LibrarySupport::kWrongFirst && support_ != LibrarySupport::kRefusingFirst)
      return {sound};
    const auto faulty = [=, refuses = support_ ==
                                      LibrarySupport::kRefusingFirst](const KernelArgs& args) {
      if (refuses && result.elements() % 2 == 1) return Unimplemented("a scripted refusal");
      absl::Status status = right(args);
      if (!refuses) StoreFloat(result.dtype, args.outputs[0], 0, 1000);
      return status;
    };
    return {AlgorithmOf("host=0", faulty, alignment), sound};
  }

  LibrarySupport support_;
  bool minimal_;
};

}  // namespace

std::shared_ptr<const cuda::Libraries> MakeHostLibraries(LibrarySupport support) {
  return std::make_shared<HostLibraries>(support);
}

}  // namespace opserve::testing
