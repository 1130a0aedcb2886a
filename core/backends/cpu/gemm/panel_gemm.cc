#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/panel_gemm.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/float_output-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

void PanelLoop(const PanelGemm& gemm) {
  if (gemm.weight_type == DType::kFloat32) return MultiplyColumns<float>(gemm);
  if (gemm.weight_type == DType::kFloat16) return MultiplyColumns<hwy::float16_t>(gemm);
  MultiplyColumns<hwy::bfloat16_t>(gemm);
}

int64_t LaneCount() { return kLanes; }

int RowCount(int vectors) { return MaxRows(vectors); }

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(PanelLoop);
HWY_EXPORT(LaneCount);
HWY_EXPORT(RowCount);

void MultiplyPanel(const PanelGemm& gemm) { HWY_DYNAMIC_DISPATCH(PanelLoop)(gemm); }

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(LaneCount)(); }

int TileRows(int vectors) { return HWY_DYNAMIC_DISPATCH(RowCount)(vectors); }

}  // namespace opserve::gemm
#endif  // HWY_ONCE
