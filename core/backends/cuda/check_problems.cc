#include "core/backends/cuda/check_problems.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace opserve::cuda {
namespace {

void AddOwnKernels(std::vector<std::string>& texts) {
  texts.insert(
      texts.end(),
      {"elementwise_mul X=$T[3,40,264] Y=$T[1,1,264] | relu",
       "cast X=$T[70,33] out_dtype=5",
       "cast X=float32[70,33] out_dtype=4",
       "where Condition=bool[1,33] X=float32[70,33] Y=float32[70,33]",
       "softmax X=$T[5,1032]",
       "log_softmax X=$T[5,1032]",
       "layer_norm X=$T[5,768] Scale=const:$T[768] Bias=const:$T[768] begin_norm_axis=1",
       "pool2d X=$T[2,16,13,12] pooling_type='max' ksize=[3,3] strides=[2,2] paddings=[1,1]",
       "pool2d X=$T[2,40,7,7] pooling_type='avg' global_pooling=true",
       "nearest_interp_v2 X=$T[1,8,5,6] out_h=10 out_w=12 align_corners=false",
       "bilinear_interp_v2 X=$T[1,8,6,8] out_h=3 out_w=4 align_corners=false align_mode=0",
       "resize X=$T[1,8,5,6] mode='linear' axes=[2,3] sizes=[9,11]",
       "resize X=$T[1,8,5,6] mode='nearest' axes=[2,3] sizes=[9,11]",
       "take X=$T[4,9,16] Index=int64[7] axis=1",
       "lookup_table_v2 W=const:$T[20,24] Ids=int64[3,11]",
       "gather_nd X=$T[3,4,8] Index=int64[5,2]",
       "take_along_axis Input=$T[6,9] Index=int64[6,4] Axis=1",
       "expand_v2 X=$T[3,1,8] shape=[3,5,8]",
       "slice Input=$T[4,5,9] axes=[2] starts=[1] ends=[7]",
       "strided_slice Input=$T[4,5,9] axes=[2] starts=[8] ends=[0] strides=[-3]",
       "tile X=$T[3,1,8] repeat_times=[2,3,2]",
       "transpose2 X=$T[3,45,70] axis=[0,2,1]",
       "shuffle X=$T[2,24,5,3] axis=1 group=3",
       "reorder X=$T[2,24,9,11] -> $T[2,24,9,11]:nhwc",
       "concat X=$T[2,8,4,3] X=$T[2,11,4,3] axis=1",
       "split X=$T[2,11,4,3] axis=1 sections=[3,8]"});
  for (const char* op :
       {"equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal",
        "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift"}) {
    texts.push_back(absl::StrCat(op, " X=$T[70,33] Y=$T[1,33]"));
  }
  // Two dtypes of each width, by Paddle's numbers.
  for (const int dtype : {20, 21, 1, 4, 2, 5, 3, 6}) {
    texts.push_back(absl::StrCat("reinterpret_bits X=$T[70] dtype=", dtype));
  }
  texts.insert(texts.end(), {"reduce_mean X=$T[5,1031] dim=[1]", "reduce_max X=$T[5,1031] dim=[1]",
                             "reduce_sum X=$T[5,1031] dim=[1] keep_dtype=true",
                             "reduce_min X=$T[70,3] dim=[1]", "reduce_prod X=$T[70,3] dim=[1]",
                             "arg_max X=$T[5,300] axis=1", "arg_min X=$T[5,300] axis=1",
                             "cumsum X=$T[3,150] axis=1", "cumprod X=$T[70,3] dim=1"});
}

void AddProducts(std::vector<std::string>& texts) {
  struct Sample {
    const char* op;
    const char* epilogue;
  };
  for (const auto& [op, epilogue] : {
           Sample{"conv2d Input=$T[2,16,8,8] Filter=const:$T[16,16,3,3] Bias=const:$T[16] "
                  "paddings=[1,1]",
                  " | relu"},
           Sample{"conv2d Input=$T[2,32,8,8] Filter=const:$T[32,32,1,1] Bias=const:$T[32]", ""},
           Sample{"conv2d_transpose Input=$T[1,16,6,7] Filter=const:$T[16,8,2,2] strides=[2,2]",
                  ""},
           Sample{"matmul_v2 X=$T[32,64] Y=const:$T[64,64] Epilogue=const:$T[1,64]", " | add(#2)"},
           Sample{"attention Q=$T[1,8,2,64] K=$T[1,8,2,64] V=$T[1,8,2,64] Mask=$T[1,1,1,8] "
                  "scale=0.125",
                  ""},
       }) {
    texts.push_back(absl::StrCat(op, epilogue));
    texts.push_back(absl::StrReplaceAll(absl::StrCat(op, " tf32", epilogue), {{"$T", "float32"}}));
  }
}

}  // namespace

std::vector<std::string> CheckProblems() {
  std::vector<std::string> texts;
  // Ours come first, because a library's tactics use them for their epilogues.
  AddOwnKernels(texts);
  AddProducts(texts);
  return texts;
}

}  // namespace opserve::cuda
