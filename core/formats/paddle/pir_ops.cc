#include "core/formats/paddle/pir_ops.h"

#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace opserve::paddle {
namespace {

// These keep their names and attributes, and take X, or X and Y.
constexpr std::string_view kUnchanged =
    "abs acos acosh asin asinh assign atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor "
    "bmm "
    "ceil celu channel_shuffle cos cosh dot elementwise_pow elu equal erf exp expm1 floor gelu "
    "greater_equal greater_than less_equal less_than log log10 log1p log2 log_softmax logical_and "
    "logical_not logical_or logical_xor logsigmoid not_equal p_norm pixel_shuffle pixel_unshuffle "
    "reciprocal relu relu6 rsqrt selu sigmoid sign silu sin sinh softmax softplus softsign sqrt "
    "square "
    "swish tan tanh tanh_shrink";

constexpr std::string_view kResize = "X OutSize SizeTensor Scale";
constexpr std::string_view kLayout = "data_format=data_layout";
// Under a negative step, Paddle 2 takes an end of -1 to lie before the first element.
constexpr std::string_view kNumpySteps = "dialect:numpy";
constexpr std::string_view kReduce = "axis=dim keepdim=keep_dim dtype=out_dtype";

const std::initializer_list<PirOp> kChanged = {
    {"add", "elementwise_add", "X Y"},
    {"add_n", "sum", "X"},
    {"addmm", "addmm", "Input X Y", "alpha=Alpha beta=Beta"},
    {"affine_channel", "affine_channel", "X Scale Bias"},
    {"all", "reduce_all", "X @dim", kReduce},
    {"amax", "reduce_max", "X @dim", kReduce},
    {"amin", "reduce_min", "X @dim", kReduce},
    {"any", "reduce_any", "X @dim", kReduce},
    {"arange", "range", "Start End Step", "dtype="},
    {"argmax", "arg_max", "X @axis"},
    {"argmin", "arg_min", "X @axis"},
    {"argsort", "argsort", "X", "stable=", "Out Indices"},
    {"assign_value", "assign_value", "-"},
    {"batch_norm", "batch_norm", "X Mean Variance Scale Bias", kLayout, "Y"},
    {"bicubic_interp", "bicubic_interp_v2", kResize, kLayout},
    {"bilinear_interp", "bilinear_interp_v2", kResize, kLayout},
    {"bitwise_left_shift", "bitwise_left_shift", "X Y"},
    {"bitwise_right_shift", "bitwise_right_shift", "X Y"},
    {"box_coder", "box_coder", "PriorBox PriorBoxVar TargetBox", "", "OutputBox"},
    {"cast", "cast", "X", "dtype=out_dtype"},
    {"clip", "clip", "X @min|Min @max|Max"},
    {"concat", "concat", "X @axis"},
    {"conv2d", "conv2d", "Input Filter", "", "Output"},
    {"conv2d_transpose", "conv2d_transpose", "Input Filter @output_size", "", "Output"},
    {"conv3d", "conv3d", "Input Filter", "", "Output"},
    {"cumsum", "cumsum", "X @axis"},
    {"depthwise_conv2d", "conv2d", "Input Filter", "", "Output"},
    {"depthwise_conv2d_transpose", "conv2d_transpose", "Input Filter @output_size", "", "Output"},
    {"divide", "elementwise_div", "X Y"},
    {"dropout", "dropout", "X - @dropout_prob", "p=dropout_prob mode=dropout_implementation"},
    {"einsum", "einsum", "Operands"},
    {"embedding", "lookup_table_v2", "Ids W", "sparse="},
    {"expand", "expand_v2", "X @shape"},
    {"expand_as", "expand_as_v2", "X Y"},
    {"flatten", "flatten_contiguous_range", "X"},
    {"flip", "flip", "X"},
    {"floor_divide", "elementwise_floordiv", "X Y"},
    {"full", "fill_constant", ""},
    {"full_like", "fill_any_like", "X @value"},
    {"full_with_tensor", "fill_constant", "ValueTensor @shape"},
    {"gather", "gather", "X Index @axis"},
    {"gather_nd", "gather_nd", "X Index"},
    {"generate_proposals", "generate_proposals_v2", "Scores BboxDeltas ImShape Anchors Variances",
     "pre_nms_top_n=pre_nms_topN post_nms_top_n=post_nms_topN", "RpnRois RpnRoiProbs RpnRoisNum"},
    {"distribute_fpn_proposals", "distribute_fpn_proposals", "FpnRois RoisNum", "",
     "MultiFpnRois MultiLevelRoIsNum RestoreIndex"},
    {"deformable_conv", "deformable_conv", "Input Offset Filter Mask", "", "Output"},
    {"grid_sample", "grid_sampler", "X Grid", "", "Output"},
    {"group_norm", "group_norm", "X Scale Bias", kLayout, "Y"},
    {"hardshrink", "hard_shrink", "X"},
    {"hardsigmoid", "hard_sigmoid", "X"},
    {"hardswish", "hard_swish", "X"},
    {"hardtanh", "brelu", "X"},
    {"increment", "increment", "X", "value=step"},
    {"index_sample", "index_sample", "X Index"},
    {"index_select", "index_select", "X Index", "axis=dim"},
    {"instance_norm", "instance_norm", "X Scale Bias", "", "Y"},
    {"isfinite", "isfinite_v2", "X"},
    {"isinf", "isinf_v2", "X"},
    {"isnan", "isnan_v2", "X"},
    {"layer_norm", "layer_norm", "X Scale Bias", "", "Y"},
    {"leaky_relu", "leaky_relu", "X", "negative_slope=alpha"},
    {"linear_interp", "linear_interp_v2", kResize, kLayout},
    {"linspace", "linspace", "Start Stop Num"},
    {"logsumexp", "logsumexp", "X"},
    {"masked_select", "masked_select", "X Mask", "", "Y"},
    {"matmul", "matmul_v2", "X Y", "transpose_x=trans_x transpose_y=trans_y"},
    {"matrix_nms", "matrix_nms", "BBoxes Scores", "", "Out Index RoisNum"},
    {"max", "reduce_max", "X @dim", kReduce},
    {"max_pool2d_with_index", "max_pool2d_with_index", "X", "kernel_size=ksize", "Out Mask"},
    {"maximum", "elementwise_max", "X Y"},
    {"mean", "reduce_mean", "X @dim", kReduce},
    {"meshgrid", "meshgrid", "X"},
    {"min", "reduce_min", "X @dim", kReduce},
    {"minimum", "elementwise_min", "X Y"},
    {"mish", "mish", "X", "lambda=threshold"},
    {"multiclass_nms3", "multiclass_nms3", "BBoxes Scores RoisNum", "", "Out Index NmsRoisNum"},
    {"multiply", "elementwise_mul", "X Y"},
    {"nearest_interp", "nearest_interp_v2", kResize, kLayout},
    {"nms", "nms", "Boxes", "threshold=iou_threshold", "KeepBoxesIdxs"},
    {"nonzero", "where_index", "Condition"},
    {"numel", "size", "Input"},
    {"one_hot", "one_hot_v2", "X @depth"},
    {"pad", "pad", "X @pad_value"},
    {"pad3d", "pad3d", "X @paddings", "pad_value=value"},
    {"pool2d", "pool2d", "X @ksize"},
    {"pool3d", "pool3d", "X", "kernel_size=ksize"},
    {"pow", "pow", "X", "y=factor"},
    {"prelu", "prelu", "X Alpha"},
    {"prior_box", "prior_box", "Input Image", "", "Boxes Variances"},
    {"prod", "reduce_prod", "X @dim", kReduce},
    {"put_along_axis", "put_along_axis", "Input Index Value",
     "axis=Axis reduce=Reduce include_self=Include_self", "Result"},
    {"remainder", "elementwise_mod", "X Y"},
    {"reshape", "reshape2", "X @shape"},
    {"rnn", "rnn", "Input PreState WeightList SequenceLength -", "", "Out DropoutState State"},
    {"roi_align", "roi_align", "X ROIs RoisNum"},
    {"roll", "roll", "X @shifts"},
    {"round", "round", "X", "half_to_even:true"},
    {"scale", "scale", "X @scale|ScaleTensor"},
    {"scatter", "scatter", "X Ids Updates"},
    {"scatter_nd_add", "scatter_nd_add", "X Index Updates"},
    {"set_value", "set_value", "Input StartsTensorList EndsTensorList StepsTensorList",
     kNumpySteps},
    {"set_value_with_tensor", "set_value",
     "Input ValueTensor StartsTensorList EndsTensorList StepsTensorList", kNumpySteps},
    {"shape", "shape", "Input"},
    {"shape64", "shape", "Input", "dtype:3"},
    {"share_data", "assign", "X"},
    {"slice", "slice", "Input @starts @ends"},
    {"softshrink", "softshrink", "X", "threshold=lambda"},
    {"split", "split", "X @sections @axis"},
    {"split_with_num", "split", "X @axis"},
    {"squeeze", "squeeze2", "X @axes"},
    {"stack", "stack", "X", "", "Y"},
    {"strided_slice", "strided_slice", "Input @starts @ends @strides", kNumpySteps},
    {"subtract", "elementwise_sub", "X Y"},
    {"sum", "reduce_sum", "X @dim", kReduce},
    {"sync_batch_norm", "batch_norm", "X Mean Variance Scale Bias", kLayout, "Y"},
    {"take_along_axis", "take_along_axis", "Input Index", "axis=Axis", "Result"},
    {"tile", "tile", "X @repeat_times"},
    {"topk", "top_k_v2", "X @k", "", "Out Indices"},
    {"transpose", "transpose2", "X", "perm=axis"},
    {"tril", "tril_triu", "X", "lower:true"},
    {"triu", "tril_triu", "X", "lower:false"},
    {"unbind", "unbind", "X"},
    {"unfold", "unfold", "X", "", "Y"},
    {"unsqueeze", "unsqueeze2", "X @axes"},
    {"unstack", "unstack", "X", "", "Y"},
    {"where", "where", "Condition X Y"},
    {"yolo_box", "yolo_box", "X ImgSize", "", "Boxes Scores"},
};

using Table = absl::flat_hash_map<std::string_view, PirOp>;

Table MakeTable() {
  Table table;
  for (const std::string_view name : absl::StrSplit(kUnchanged, ' '))
    table[name] = {name, name, "X Y"};
  for (const PirOp& op : kChanged) table[op.name] = op;
  return table;
}

}  // namespace

const PirOp* FindPirOp(std::string_view name) {
  static const absl::NoDestructor<Table> table(MakeTable());
  const auto found = table->find(name);
  return found == table->end() ? nullptr : &found->second;
}

}  // namespace opserve::paddle
