# scripts/generate writes this file from the op registry.
"""The methods of `Graph` that add an op. An attribute that is None has its default."""

from collections.abc import Mapping, Sequence
from typing import Any

from opserve._variable import Operand, Variable


class OpMethods:
    def _add(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[tuple[str, bool, bool]],
        attrs: Mapping[str, object],
        list_length: int | None = None,
    ) -> Any:
        """Each of `outputs` is a slot, whether it is optional, and whether it is a list."""
        raise NotImplementedError

    def abs(self, x: Operand) -> Variable:
        """The absolute value.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('abs', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def acos(self, x: Operand) -> Variable:
        """The inverse cosine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('acos', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def acosh(self, x: Operand) -> Variable:
        """The inverse hyperbolic cosine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('acosh', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def addmm(self, x: Operand, y: Operand, input: "Operand | None" = None, *, alpha: float | None = None, beta: float | None = None, trans_x: bool | None = None, trans_y: bool | None = None) -> Variable:
        """Alpha * X Y + Beta * Input.

        x: A matrix.
        y: A matrix.
        input: Broadcasts to the product's shape.
        alpha: Multiplies the product. Default: 1.
        beta: Multiplies Input. Default: 1.
        trans_x: Transpose X first, as ONNX's Gemm can. Default: false.
        trans_y: Transpose Y first, likewise. Default: false.
        Returns Out: The result, of X's dtype.
        """
        return self._add('addmm', {'X': [x], 'Y': [y], 'Input': [input]}, [('Out', False, False)], {'Alpha': alpha, 'Beta': beta, 'trans_x': trans_x, 'trans_y': trans_y})  # type: ignore[no-any-return]

    def affine_channel(self, x: Operand, scale: Operand, bias: Operand, *, data_layout: str | None = None) -> Variable:
        """Scale * x + Bias, by channel.

        x: A tensor of at least 2 dimensions.
        scale: One factor per channel.
        bias: One offset per channel.
        data_layout: Whether the channels come second or last. Default: 'NCHW'.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('affine_channel', {'X': [x], 'Scale': [scale], 'Bias': [bias]}, [('Out', False, False)], {'data_layout': data_layout})  # type: ignore[no-any-return]

    def affine_grid_nd(self, theta: Operand, *, size: Sequence[int], align_corners: bool | None = None) -> Variable:
        """A Grid for grid_sampler: each cell's centre under an affine map, as in ONNX.

        theta: [batch, 2, 3] for images, or [batch, 3, 4] for volumes.
        size: [batch, channels, spatial dimensions...].
        align_corners: -1 and 1 are the centres of the corner cells. Default: false.
        Returns Out: [batch, spatial dimensions..., coordinates].
        """
        return self._add('affine_grid_nd', {'Theta': [theta]}, [('Out', False, False)], {'size': size, 'align_corners': align_corners})  # type: ignore[no-any-return]

    def arg_max(self, x: Operand, *, axis: int | None = None, keepdims: bool | None = None, flatten: bool | None = None, dtype: int | str | None = None, select_last_index: bool | None = None) -> Variable:
        """The position of the first largest element along an axis, or of the first NaN.

        x: Any tensor.
        axis: The axis. Default: -1.
        keepdims: Keep the axis, with size 1. Default: false.
        flatten: Treat X as one long line. Default: false.
        dtype: Out's dtype: 2 for int32, and 3 or -1 for int64. Default: 3.
        select_last_index: For ONNX: the last, not the first. Default: false.
        Returns Out: The positions.
        """
        return self._add('arg_max', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'keepdims': keepdims, 'flatten': flatten, 'dtype': dtype, 'select_last_index': select_last_index})  # type: ignore[no-any-return]

    def arg_min(self, x: Operand, *, axis: int | None = None, keepdims: bool | None = None, flatten: bool | None = None, dtype: int | str | None = None, select_last_index: bool | None = None) -> Variable:
        """The position of the first smallest element along an axis, or of the first NaN.

        x: Any tensor.
        axis: The axis. Default: -1.
        keepdims: Keep the axis, with size 1. Default: false.
        flatten: Treat X as one long line. Default: false.
        dtype: Out's dtype: 2 for int32, and 3 or -1 for int64. Default: 3.
        select_last_index: For ONNX: the last, not the first. Default: false.
        Returns Out: The positions.
        """
        return self._add('arg_min', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'keepdims': keepdims, 'flatten': flatten, 'dtype': dtype, 'select_last_index': select_last_index})  # type: ignore[no-any-return]

    def argsort(self, x: Operand, *, axis: int | None = None, descending: bool | None = None, stable: bool | None = None) -> tuple[Variable, Variable]:
        """Sorts along an axis. Equal elements keep their order, and NaN counts as the largest.

        x: Any tensor.
        axis: The axis. Default: -1.
        descending: Put the largest first. Default: false.
        stable: Has no effect: the sort is always stable. Default: false.
        Returns Out: The elements.
        Returns Indices: Their positions along the axis, as int64.
        """
        return self._add('argsort', {'X': [x]}, [('Out', False, False), ('Indices', True, False)], {'axis': axis, 'descending': descending, 'stable': stable})  # type: ignore[no-any-return]

    def asin(self, x: Operand) -> Variable:
        """The inverse sine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('asin', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def asinh(self, x: Operand) -> Variable:
        """The inverse hyperbolic sine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('asinh', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def assign(self, x: Operand) -> Variable:
        """Gives a tensor another name.

        x: Any tensor.
        Returns Out: The same.
        """
        return self._add('assign', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def assign_value(self, *, shape: Sequence[int] | None = None, values: Sequence[float] | None = None, fp16_values: Sequence[float] | None = None, fp32_values: Sequence[float] | None = None, fp64_values: Sequence[float] | None = None, bool_values: Sequence[int] | None = None, int32_values: Sequence[int] | None = None, int64_values: Sequence[int] | None = None, dtype: int | str) -> Variable:
        """A tensor whose elements are listed in an attribute.

        shape: The shape of the listed values. Default: [].
        values: The values, row-major. The first list that has any counts. Default: [].
        fp16_values: The values, row-major. The first list that has any counts. Default: [].
        fp32_values: The values, row-major. The first list that has any counts. Default: [].
        fp64_values: The values, row-major. The first list that has any counts. Default: [].
        bool_values: The values, row-major. The first list that has any counts. Default: [].
        int32_values: The values, row-major. The first list that has any counts. Default: [].
        int64_values: The values, row-major. The first list that has any counts. Default: [].
        dtype: Its dtype.
        Returns Out: The tensor.
        """
        return self._add('assign_value', {}, [('Out', False, False)], {'shape': shape, 'values': values, 'fp16_values': fp16_values, 'fp32_values': fp32_values, 'fp64_values': fp64_values, 'bool_values': bool_values, 'int32_values': int32_values, 'int64_values': int64_values, 'dtype': dtype})  # type: ignore[no-any-return]

    def atan(self, x: Operand) -> Variable:
        """The inverse tangent. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('atan', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def atanh(self, x: Operand) -> Variable:
        """The inverse hyperbolic tangent. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('atanh', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def attention(self, q: Operand, k: "Operand | None" = None, v: "Operand | None" = None, mask: "Operand | None" = None, keep: "Operand | None" = None, lengths: "Operand | None" = None, *, scale: float | None = None, zero_nan_rows: bool | None = None, kv_order: str | None = None, causal: bool | None = None) -> Variable:
        """softmax(scale * Q K^T + Mask) V, for each sample and head.

        q: [batch, queries, heads, depth]; without K and V, all three as [batch, positions, 3,
            heads, depth].
        k: [batch, keys, heads, depth]. With fewer heads than Q, each serves that many consecutive
            heads of Q.
        v: [batch, keys, heads, value depth].
        mask: Broadcasts to [batch, heads, queries, keys].
        keep: Broadcasts as Mask does, and has its dtype. Where it is 0 the score is Mask alone,
            whatever Q and K hold.
        lengths: int32 [batch]: how many keys of each sample are valid. The rest have no effect, and
            a query that sees no key gives zeros.
        scale: Multiplies the products of Q and K. Default: 1.
        zero_nan_rows: A query whose softmax is NaN, as when every key is masked by -infinity, gives
            zeros. Default: false.
        kv_order: The order of the axes of K and V: b for the batch, s for the keys, h for the heads
            and d for the depth. Default: 'bshd'.
        causal: The last query sees all valid keys, and each query before it one fewer. Default:
            false.
        Returns Out: [batch, queries, heads, value depth].
        """
        return self._add('attention', {'Q': [q], 'K': [k], 'V': [v], 'Mask': [mask], 'Keep': [keep], 'Lengths': [lengths]}, [('Out', False, False)], {'scale': scale, 'zero_nan_rows': zero_nan_rows, 'kv_order': kv_order, 'causal': causal})  # type: ignore[no-any-return]

    def average_pool_nd(self, x: Operand, *, global_pooling: bool | None = None, adaptive: bool | None = None, ceil_mode: bool | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None, count_include_pad: bool | None = None, count_overhang: bool | None = None) -> Variable:
        """The average of each window, as in ONNX.

        x: [batch, channels, spatial dimensions...].
        global_pooling: The window is the whole image. Default: false.
        adaptive: The window's size gives that of the output. Default: false.
        ceil_mode: Keep a last window that overhangs. Default: false.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        count_include_pad: The padding counts as zeros. Default: false.
        count_overhang: What a window covers past the padding is padding too. Default: false.
        Returns Out: In X's format.
        """
        return self._add('average_pool_nd', {'X': [x]}, [('Out', False, False)], {'global_pooling': global_pooling, 'adaptive': adaptive, 'ceil_mode': ceil_mode, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad, 'count_include_pad': count_include_pad, 'count_overhang': count_overhang})  # type: ignore[no-any-return]

    def batch_norm(self, x: Operand, scale: "Operand | None", bias: "Operand | None", mean: Operand, variance: Operand, momentum_tensor: "Operand | None" = None, *, epsilon: float | None = None, data_layout: str | None = None, momentum: float | None = None, is_test: bool | None = None, trainable_statistics: bool | None = None, use_global_stats: bool | None = None) -> Variable:
        """Normalises each channel by stored statistics.

        x: A tensor of at least 2 dimensions.
        scale: One factor per channel.
        bias: One offset per channel.
        mean: The mean of each channel.
        variance: The variance of each channel.
        momentum_tensor: Unused.
        epsilon: Added to the variance. Default: 1e-05.
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        momentum: Unused. Default: 0.9.
        is_test: Must be true, unless use_global_stats is. Default: true.
        trainable_statistics: Must be false, unless use_global_stats is true. Default: false.
        use_global_stats: Use the stored statistics always. Default: false.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('batch_norm', {'X': [x], 'Scale': [scale], 'Bias': [bias], 'Mean': [mean], 'Variance': [variance], 'MomentumTensor': [momentum_tensor]}, [('Y', False, False)], {'epsilon': epsilon, 'data_layout': data_layout, 'momentum': momentum, 'is_test': is_test, 'trainable_statistics': trainable_statistics, 'use_global_stats': use_global_stats})  # type: ignore[no-any-return]

    def bicubic_interp_v2(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: Sequence[float] | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by bicubic interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'bicubic'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: One factor, or one for each axis. Default: [].
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('bicubic_interp_v2', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def bilinear_interp(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: float | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by bilinear interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'bilinear'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: The factor for both axes, if positive. Default: 0.
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('bilinear_interp', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def bilinear_interp_v2(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: Sequence[float] | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by bilinear interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'bilinear'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: One factor, or one for each axis. Default: [].
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('bilinear_interp_v2', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def bitwise_and(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X & Y, for integers and bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('bitwise_and', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def bitwise_left_shift(self, x: Operand, y: Operand, *, axis: int | None = None, is_arithmetic: bool | None = None) -> Variable:
        """X << Y. A Y outside X's width shifts every bit out.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        is_arithmetic: Has no effect on a left shift. Default: true.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('bitwise_left_shift', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis, 'is_arithmetic': is_arithmetic})  # type: ignore[no-any-return]

    def bitwise_not(self, x: Operand) -> Variable:
        """~x, for integers and bool.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('bitwise_not', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def bitwise_or(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """The bits set in X or Y, for integers and bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('bitwise_or', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def bitwise_right_shift(self, x: Operand, y: Operand, *, axis: int | None = None, is_arithmetic: bool | None = None) -> Variable:
        """X >> Y. A Y outside X's width shifts every bit out.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        is_arithmetic: Shift in the sign, and not zeros. Default: true.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('bitwise_right_shift', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis, 'is_arithmetic': is_arithmetic})  # type: ignore[no-any-return]

    def bitwise_xor(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X ^ Y, for integers and bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('bitwise_xor', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def blockwise_matmul(self, x: Operand, y: Operand, scale: Operand, zero_point: Operand, *, block_size: int, bits: int | None = None, packed: bool | None = None, trans_y: bool | None = None) -> Variable:
        """X times the weights (Y - ZeroPoint) * Scale, in float32. The weights stay narrow.

        x: Floats.
        y: int8 or uint8 [depth, columns]. The depth may be padded to whole blocks.
        scale: [blocks, columns].
        zero_point: A scalar, or [blocks, columns], of any dtype.
        block_size: How many rows of Y share a scale.
        bits: How many low bits of each weight count: 4 or 8. Default: 8.
        packed: Each byte holds two weights of Y's last dimension, the first in its low bits.
            Default: false.
        trans_y: Y is [columns, depth]. Default: false.
        Returns Out: Of X's dtype.
        """
        return self._add('blockwise_matmul', {'X': [x], 'Y': [y], 'Scale': [scale], 'ZeroPoint': [zero_point]}, [('Out', False, False)], {'block_size': block_size, 'bits': bits, 'packed': packed, 'trans_y': trans_y})  # type: ignore[no-any-return]

    def bmm(self, x: Operand, y: Operand) -> Variable:
        """The products of two batches of matrices.

        x: [batch, M, K].
        y: [batch, K, N].
        Returns Out: The result, of X's dtype.
        """
        return self._add('bmm', {'X': [x], 'Y': [y]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def box_coder(self, prior_box: Operand, prior_box_var: "Operand | None", target_box: Operand, *, code_type: str | None = None, box_normalized: bool | None = None, axis: int | None = None, variance: Sequence[float] | None = None) -> Variable:
        """Turns boxes into offsets from prior boxes, or back.

        prior_box: [M, 4] corners.
        prior_box_var: [M, 4]; replaces `variance`.
        target_box: [N, 4] corners to encode, or [N, M, 4] offsets to decode.
        code_type: The direction. Default: 'encode_center_size'.
        box_normalized: If false, a box includes its last pixel. Default: true.
        axis: In decoding, the axis of TargetBox that shares one prior. Default: 0.
        variance: The unit of each offset. Default: [].
        Returns OutputBox: [N, M, 4].
        """
        return self._add('box_coder', {'PriorBox': [prior_box], 'PriorBoxVar': [prior_box_var], 'TargetBox': [target_box]}, [('OutputBox', False, False)], {'code_type': code_type, 'box_normalized': box_normalized, 'axis': axis, 'variance': variance})  # type: ignore[no-any-return]

    def brelu(self, x: Operand, *, t_min: float | None = None, t_max: float | None = None) -> Variable:
        """clip(x, t_min, t_max).

        x: Any tensor.
        t_min: The lower limit. Default: 0.
        t_max: The upper limit. Default: 24.
        Returns Out: Of X's shape.
        """
        return self._add('brelu', {'X': [x]}, [('Out', False, False)], {'t_min': t_min, 't_max': t_max})  # type: ignore[no-any-return]

    def cast(self, x: Operand, *, in_dtype: int | str | None = None, out_dtype: int | str) -> Variable:
        """Converts to another dtype. A float becomes an integer by truncation and saturates, with
        NaN as 0; an integer wraps.

        x: Any tensor.
        in_dtype: Unused. Default: -1.
        out_dtype: The dtype of Out.
        Returns Out: Of X's shape.
        """
        return self._add('cast', {'X': [x]}, [('Out', False, False)], {'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def cast_like(self, x: Operand, y: Operand) -> Variable:
        """Converts to another tensor's dtype, as `cast` does.

        x: Any tensor.
        y: Any tensor.
        Returns Out: X, in Y's dtype.
        """
        return self._add('cast_like', {'X': [x], 'Y': [y]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def ceil(self, x: Operand) -> Variable:
        """Rounds up to a whole number.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('ceil', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def celu(self, x: Operand, *, alpha: float | None = None) -> Variable:
        """x where it is positive, alpha * (exp(x / alpha) - 1) elsewhere.

        x: Any tensor.
        alpha: The scale of the curved part. Default: 1.
        Returns Out: Of X's shape.
        """
        return self._add('celu', {'X': [x]}, [('Out', False, False)], {'alpha': alpha})  # type: ignore[no-any-return]

    def channel_gate(self, x: Operand, squeeze_filter: Operand, squeeze_bias: Operand, excite_filter: Operand, excite_bias: Operand, *, activation: str | None = None) -> Variable:
        """Squeeze-and-excite up to its last activation: each channel's mean, through two 1x1
        convolutions.

        x: [N, C, H, W].
        squeeze_filter: [hidden, C, 1, 1].
        squeeze_bias: [hidden].
        excite_filter: [C, hidden, 1, 1].
        excite_bias: [C].
        activation: Between the convolutions. Default: 'relu'.
        Returns Out: [N, C, 1, 1].
        """
        return self._add('channel_gate', {'X': [x], 'SqueezeFilter': [squeeze_filter], 'SqueezeBias': [squeeze_bias], 'ExciteFilter': [excite_filter], 'ExciteBias': [excite_bias]}, [('Out', False, False)], {'activation': activation})  # type: ignore[no-any-return]

    def channel_shuffle(self, x: Operand, *, groups: int | None = None, data_format: str | None = None) -> Variable:
        """Interleaves the channels of `groups` equal groups.

        x: The tensor to shuffle.
        groups: The number of groups. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('channel_shuffle', {'X': [x]}, [('Out', False, False)], {'groups': groups, 'data_format': data_format})  # type: ignore[no-any-return]

    def channels_to_space(self, x: Operand, *, block_size: int, mode: str | None = None) -> Variable:
        """ONNX's DepthToSpace: spreads channels over blocks of pixels.

        x: [batch, channels, height, width].
        block_size: The side of a block.
        mode: Among the channels, the block's axes come first (DCR) or last. Default: 'DCR'.
        Returns Out: The same elements, rearranged.
        """
        return self._add('channels_to_space', {'X': [x]}, [('Out', False, False)], {'block_size': block_size, 'mode': mode})  # type: ignore[no-any-return]

    def clip(self, x: Operand, min_input: "Operand | None" = None, max_input: "Operand | None" = None, *, min: float | None = None, max: float | None = None) -> Variable:
        """Limits each element to [min, max].

        x: Any tensor.
        min_input: One value that replaces `min`. If it is above the upper limit, that wins.
        max_input: One value that replaces `max`.
        min: The lower limit. Default: -inf.
        max: The upper limit. Default: inf.
        Returns Out: Of X's shape.
        """
        return self._add('clip', {'X': [x], 'Min': [min_input], 'Max': [max_input]}, [('Out', False, False)], {'min': min, 'max': max})  # type: ignore[no-any-return]

    def common_length(self, x: Sequence[Operand]) -> Variable:
        """The first dimension of tensors that must agree in it.

        x: The tensors.
        Returns Out: A 0-D int64.
        """
        return self._add('common_length', {'X': x}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def concat(self, x: Sequence[Operand], axis_tensor: "Operand | None" = None, *, axis: int | None = None) -> Variable:
        """Joins tensors along an axis.

        x: Tensors that differ along that axis alone.
        axis_tensor: Replaces `axis`.
        axis: The axis to join along. Default: 0.
        Returns Out: The joined tensor.
        """
        return self._add('concat', {'X': x, 'AxisTensor': [axis_tensor]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def concat_enlarged(self, x: Sequence[Operand], *, size: Sequence[int]) -> Variable:
        """Joins the channels of images, having brought them to one size by repeating pixels.

        x: [N, C, H, W] tensors whose H and W divide `size`.
        size: [height, width] of Out.
        Returns Out: The joined images.
        """
        return self._add('concat_enlarged', {'X': x}, [('Out', False, False)], {'size': size})  # type: ignore[no-any-return]

    def conv2d(self, input: Operand, filter: Operand, bias: "Operand | None" = None, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, padding_algorithm: str | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, data_format: str | None = None) -> Variable:
        """Two-dimensional convolution.

        input: A batch of images.
        filter: [output channels, input channels / groups, height, width].
        bias: One value per output channel.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width] on both sides, or [top, bottom, left, right]. Default: [0,0].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        Returns Output: Images in Input's format.
        """
        return self._add('conv2d', {'Input': [input], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'strides': strides, 'paddings': paddings, 'padding_algorithm': padding_algorithm, 'dilations': dilations, 'groups': groups, 'data_format': data_format})  # type: ignore[no-any-return]

    def conv2d_transpose(self, input: Operand, filter: Operand, bias: "Operand | None" = None, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, padding_algorithm: str | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, data_format: str | None = None, output_padding: Sequence[int] | None = None, output_size: Sequence[int] | None = None) -> Variable:
        """Two-dimensional transposed convolution.

        input: A batch of images.
        filter: [input channels, output channels / groups, height, width].
        bias: One value per output channel.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width] on both sides, or [top, bottom, left, right]. Default: [0,0].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        output_padding: Extra rows and columns at the bottom and right. Default: [].
        output_size: [height, width] of the output; replaces `output_padding`. Default: [].
        Returns Output: Images in Input's format.
        """
        return self._add('conv2d_transpose', {'Input': [input], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'strides': strides, 'paddings': paddings, 'padding_algorithm': padding_algorithm, 'dilations': dilations, 'groups': groups, 'data_format': data_format, 'output_padding': output_padding, 'output_size': output_size})  # type: ignore[no-any-return]

    def conv3d(self, input: Operand, filter: Operand, *, groups: int | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, dilations: Sequence[int] | None = None, padding_algorithm: str | None = None, data_format: str | None = None) -> Variable:
        """Three-dimensional convolution.

        input: [batch, channels, spatial dimensions...].
        filter: [output channels, input channels / groups, kernel...].
        groups: Splits the channels into independent groups. Default: 1.
        strides: The step along depth, height and width. Default: [1,1,1].
        paddings: One value for each axis, or a pair for each: before, after. Default: [0,0,0].
        dilations: The distance between the kernel's taps. Default: [1,1,1].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        data_format: Whether the channels come second or last. Default: 'NCHW'.
        Returns Output: In Input's format.
        """
        return self._add('conv3d', {'Input': [input], 'Filter': [filter]}, [('Output', False, False)], {'groups': groups, 'strides': strides, 'paddings': paddings, 'dilations': dilations, 'padding_algorithm': padding_algorithm, 'data_format': data_format})  # type: ignore[no-any-return]

    def conv3d_transpose(self, input: Operand, filter: Operand, *, groups: int | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, dilations: Sequence[int] | None = None, padding_algorithm: str | None = None, data_format: str | None = None, output_padding: Sequence[int] | None = None, output_size: Sequence[int] | None = None) -> Variable:
        """Three-dimensional transposed convolution.

        input: [batch, channels, spatial dimensions...].
        filter: [input channels, output channels / groups, kernel...].
        groups: Splits the channels into independent groups. Default: 1.
        strides: The step along depth, height and width. Default: [1,1,1].
        paddings: One value for each axis, or a pair for each: before, after. Default: [0,0,0].
        dilations: The distance between the kernel's taps. Default: [1,1,1].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        data_format: Whether the channels come second or last. Default: 'NCHW'.
        output_padding: Extra cells at the end of each axis. Default: [].
        output_size: The output's spatial size; replaces `output_padding`. Default: [].
        Returns Output: In Input's format.
        """
        return self._add('conv3d_transpose', {'Input': [input], 'Filter': [filter]}, [('Output', False, False)], {'groups': groups, 'strides': strides, 'paddings': paddings, 'dilations': dilations, 'padding_algorithm': padding_algorithm, 'data_format': data_format, 'output_padding': output_padding, 'output_size': output_size})  # type: ignore[no-any-return]

    def conv_block(self, input: Operand, weights: Sequence[Operand], *, strides: Sequence[int], paddings: Sequence[int], groups: Sequence[int], activations: Sequence[str], parameters: Sequence[float]) -> Variable:
        """Two or three convolutions in a row. Planning joins those round a depthwise one into this
        op where that is faster.

        input: A batch of images, [N, C, H, W].
        weights: Each convolution's filter, then its bias.
        strides: Two for each.
        paddings: Four for each.
        groups: One for each.
        activations: After each but the last: none, clip, gelu, hard_swish, leaky_relu, relu or
            swish.
        parameters: Two for each activation: clip's bounds, the slope and offset of hard_swish's
            gate, or leaky_relu's slope.
        Returns Output: The last convolution's.
        """
        return self._add('conv_block', {'Input': [input], 'Weights': weights}, [('Output', False, False)], {'strides': strides, 'paddings': paddings, 'groups': groups, 'activations': activations, 'parameters': parameters})  # type: ignore[no-any-return]

    def conv_integer(self, input: Operand, filter: Operand, bias: "Operand | None" = None, input_zero_point: "Operand | None" = None, filter_zero_point: "Operand | None" = None, *, groups: int | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None) -> Variable:
        """conv_nd of int8 or uint8 less their zero points, exactly, in int32.

        input: [batch, channels, spatial dimensions...].
        filter: [output channels, input channels / groups, kernel...].
        bias: One value per output channel.
        input_zero_point: One value of Input's dtype.
        filter_zero_point: Of Filter's dtype: one value, or one per output channel.
        groups: Splits the channels into independent groups. Default: 1.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        Returns Output: In Input's format.
        """
        return self._add('conv_integer', {'Input': [input], 'Filter': [filter], 'Bias': [bias], 'InputZeroPoint': [input_zero_point], 'FilterZeroPoint': [filter_zero_point]}, [('Output', False, False)], {'groups': groups, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad})  # type: ignore[no-any-return]

    def conv_nd(self, input: Operand, filter: Operand, bias: "Operand | None" = None, *, groups: int | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None) -> Variable:
        """Convolution over any number of axes, as in ONNX.

        input: [batch, channels, spatial dimensions...].
        filter: [output channels, input channels / groups, kernel...].
        bias: One value per output channel.
        groups: Splits the channels into independent groups. Default: 1.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        Returns Output: In Input's format.
        """
        return self._add('conv_nd', {'Input': [input], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'groups': groups, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad})  # type: ignore[no-any-return]

    def conv_transpose_nd(self, input: Operand, filter: Operand, bias: "Operand | None" = None, *, groups: int | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None, output_padding: Sequence[int] | None = None, output_shape: Sequence[int] | None = None) -> Variable:
        """Transposed convolution over any number of axes, as in ONNX.

        input: [batch, channels, spatial dimensions...].
        filter: [input channels, output channels / groups, kernel...].
        bias: One value per output channel.
        groups: Splits the channels into independent groups. Default: 1.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        output_padding: Extra cells at the end of each axis. Default: [].
        output_shape: The output's spatial size; replaces `pads`. Default: [].
        Returns Output: In Input's format.
        """
        return self._add('conv_transpose_nd', {'Input': [input], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'groups': groups, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad, 'output_padding': output_padding, 'output_shape': output_shape})  # type: ignore[no-any-return]

    def cos(self, x: Operand) -> Variable:
        """The cosine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('cos', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def cosh(self, x: Operand) -> Variable:
        """The hyperbolic cosine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('cosh', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def cumprod(self, x: Operand, *, exclusive: bool | None = None, reverse: bool | None = None, dim: int) -> Variable:
        """The running product along an axis. Integers wrap.

        x: Any tensor.
        exclusive: Leave each element out of its own result. Default: false.
        reverse: Run from the end. Default: false.
        dim: The axis.
        Returns Out: Of X's shape.
        """
        return self._add('cumprod', {'X': [x]}, [('Out', False, False)], {'exclusive': exclusive, 'reverse': reverse, 'dim': dim})  # type: ignore[no-any-return]

    def cumsum(self, x: Operand, *, exclusive: bool | None = None, reverse: bool | None = None, axis: int | None = None, flatten: bool | None = None) -> Variable:
        """The running sum along an axis. Integers wrap.

        x: Any tensor.
        exclusive: Leave each element out of its own result. Default: false.
        reverse: Run from the end. Default: false.
        axis: The axis. Default: -1.
        flatten: Treat X as one long line. Default: false.
        Returns Out: Of X's shape.
        """
        return self._add('cumsum', {'X': [x]}, [('Out', False, False)], {'exclusive': exclusive, 'reverse': reverse, 'axis': axis, 'flatten': flatten})  # type: ignore[no-any-return]

    def deformable_conv(self, input: Operand, offset: Operand, mask: "Operand | None", filter: Operand, bias: "Operand | None" = None, *, deformable_groups: int | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, im2col_step: int | None = None) -> Variable:
        """Convolution whose taps are shifted.

        input: A batch of [N,C,H,W] images.
        offset: For each group and tap, two maps of shifts: down and across.
        mask: For each group and tap, a map of factors.
        filter: [output channels, input channels / groups, height, width].
        bias: One value per output channel.
        deformable_groups: The groups of channels that share offsets. Default: 1.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width], or [top, left, bottom, right]. Default: [0,0].
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        im2col_step: Unused. Default: 64.
        Returns Output: A batch of images.
        """
        return self._add('deformable_conv', {'Input': [input], 'Offset': [offset], 'Mask': [mask], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'deformable_groups': deformable_groups, 'strides': strides, 'paddings': paddings, 'dilations': dilations, 'groups': groups, 'im2col_step': im2col_step})  # type: ignore[no-any-return]

    def deformable_conv_v1(self, input: Operand, offset: Operand, mask: "Operand | None", filter: Operand, bias: "Operand | None" = None, *, deformable_groups: int | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, im2col_step: int | None = None) -> Variable:
        """Convolution whose taps are shifted.

        input: A batch of [N,C,H,W] images.
        offset: For each group and tap, two maps of shifts: down and across.
        mask: For each group and tap, a map of factors.
        filter: [output channels, input channels / groups, height, width].
        bias: One value per output channel.
        deformable_groups: The groups of channels that share offsets. Default: 1.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width], or [top, left, bottom, right]. Default: [0,0].
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        im2col_step: Unused. Default: 64.
        Returns Output: A batch of images.
        """
        return self._add('deformable_conv_v1', {'Input': [input], 'Offset': [offset], 'Mask': [mask], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'deformable_groups': deformable_groups, 'strides': strides, 'paddings': paddings, 'dilations': dilations, 'groups': groups, 'im2col_step': im2col_step})  # type: ignore[no-any-return]

    def deformable_unfold(self, input: Operand, offset: Operand, mask: "Operand | None" = None, *, deformable_groups: int | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None) -> Variable:
        """Samples shifted taps bilinearly.

        input: A batch of [N,C,H,W] images.
        offset: For each group and tap, two maps of shifts: down and across.
        mask: For each group and tap, a map of factors.
        deformable_groups: The groups of channels that share offsets. Default: 1.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        Returns Y: [batch, channels * taps, windows down, windows across].
        """
        return self._add('deformable_unfold', {'Input': [input], 'Offset': [offset], 'Mask': [mask]}, [('Y', False, False)], {'deformable_groups': deformable_groups, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad})  # type: ignore[no-any-return]

    def depthwise_conv2d(self, input: Operand, filter: Operand, bias: "Operand | None" = None, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, padding_algorithm: str | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, data_format: str | None = None) -> Variable:
        """Another name for conv2d.

        input: A batch of images.
        filter: [output channels, input channels / groups, height, width].
        bias: One value per output channel.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width] on both sides, or [top, bottom, left, right]. Default: [0,0].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        Returns Output: Images in Input's format.
        """
        return self._add('depthwise_conv2d', {'Input': [input], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'strides': strides, 'paddings': paddings, 'padding_algorithm': padding_algorithm, 'dilations': dilations, 'groups': groups, 'data_format': data_format})  # type: ignore[no-any-return]

    def depthwise_conv2d_transpose(self, input: Operand, filter: Operand, bias: "Operand | None" = None, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, padding_algorithm: str | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, data_format: str | None = None, output_padding: Sequence[int] | None = None, output_size: Sequence[int] | None = None) -> Variable:
        """Another name for conv2d_transpose.

        input: A batch of images.
        filter: [input channels, output channels / groups, height, width].
        bias: One value per output channel.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width] on both sides, or [top, bottom, left, right]. Default: [0,0].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        output_padding: Extra rows and columns at the bottom and right. Default: [].
        output_size: [height, width] of the output; replaces `output_padding`. Default: [].
        Returns Output: Images in Input's format.
        """
        return self._add('depthwise_conv2d_transpose', {'Input': [input], 'Filter': [filter], 'Bias': [bias]}, [('Output', False, False)], {'strides': strides, 'paddings': paddings, 'padding_algorithm': padding_algorithm, 'dilations': dilations, 'groups': groups, 'data_format': data_format, 'output_padding': output_padding, 'output_size': output_size})  # type: ignore[no-any-return]

    def dequantize_affine(self, x: Operand, scale: Operand, zero_point: "Operand | None" = None, *, axis: int | None = None, block_size: int | None = None, out_dtype: int | str | None = None) -> Variable:
        """(X - ZeroPoint) * Scale, in float32.

        x: int8, uint8, int16, uint16 or int32.
        scale: One value, one per position along `axis`, or one per block.
        zero_point: Of Scale's shape and the quantised dtype; 0 if absent.
        axis: The axis along which the scale varies. Default: 1.
        block_size: If not 0, Scale has X's shape, but with this many positions along `axis` sharing
            one. Default: 0.
        out_dtype: Paddle's number for a floating-point dtype; -1 for Scale's. Default: -1.
        Returns Y: Of X's shape.
        """
        return self._add('dequantize_affine', {'X': [x], 'Scale': [scale], 'ZeroPoint': [zero_point]}, [('Y', False, False)], {'axis': axis, 'block_size': block_size, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def dequantize_linear(self, x: Operand, scale: Operand, zero_point: "Operand | None" = None, in_accum: "Operand | None" = None, in_state: "Operand | None" = None, *, quant_axis: int | None = None, bit_length: int | None = None, qmin: int | None = None, qmax: int | None = None, round_type: int | None = None, is_test: bool | None = None, only_observer: bool | None = None, moving_rate: float | None = None) -> Variable:
        """X * Scale / 127.

        x: Numbers.
        scale: The largest magnitude, of the tensor or of each position along the axis.
        zero_point: Unused, as in Paddle.
        in_accum: Unused.
        in_state: Unused.
        quant_axis: The axis along which Scale varies; -1 for none. Default: 0.
        bit_length: Must be 8. Default: 8.
        qmin: Must be -128. Default: -128.
        qmax: Must be 127. Default: 127.
        round_type: Must be 0 in quantising: halves go to even. Default: 0.
        is_test: Must be true in quantising. Default: true.
        only_observer: Pass X on as it is. Default: false.
        moving_rate: Unused. Default: 0.9.
        Returns Y: Of X's shape and Scale's dtype.
        """
        return self._add('dequantize_linear', {'X': [x], 'Scale': [scale], 'ZeroPoint': [zero_point], 'InAccum': [in_accum], 'InState': [in_state]}, [('Y', False, False)], {'quant_axis': quant_axis, 'bit_length': bit_length, 'qmin': qmin, 'qmax': qmax, 'round_type': round_type, 'is_test': is_test, 'only_observer': only_observer, 'moving_rate': moving_rate})  # type: ignore[no-any-return]

    def determinant(self, input: Operand) -> Variable:
        """The determinant of each matrix.

        input: [..., n, n].
        Returns Out: Without the last two dimensions.
        """
        return self._add('determinant', {'Input': [input]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def dft(self, x: Operand, *, axis: int | None = None, length: Sequence[int] | None = None, inverse: bool | None = None, onesided: bool | None = None) -> Variable:
        """The discrete Fourier transform along an axis.

        x: [..., 1] real or [..., 2] complex numbers.
        axis: Any but the last. Default: -2.
        length: If given, the signal is cut or padded with zeros to this length. Default: [].
        inverse: Transform back, dividing by the length. Default: false.
        onesided: The spectrum is the first length / 2 + 1 bins of a real signal's. Default: false.
        Returns Out: Complex numbers, or real ones from a one-sided inverse.
        """
        return self._add('dft', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'length': length, 'inverse': inverse, 'onesided': onesided})  # type: ignore[no-any-return]

    def distribute_fpn_proposals(self, fpn_rois: Operand, rois_num: "Operand | None" = None, *, min_level: int, max_level: int, refer_level: int, refer_scale: int, pixel_offset: bool | None = None, pieces: int | None = None) -> tuple[list[Variable], Variable, list[Variable]]:
        """Assigns regions to the levels of a feature pyramid by their size.

        fpn_rois: [R, 4] corners.
        rois_num: How many regions each image has. One image needs none.
        min_level: The first level.
        max_level: The last level.
        refer_level: The level for a square of side `refer_scale`.
        refer_scale: Each doubling of it is one level higher.
        pixel_offset: A box includes its last pixel. Default: true.
        pieces: How many tensors a list of results has.
        Returns MultiFpnRois: The regions of each level.
        Returns RestoreIndex: [R, 1]: each region's row among the levels' rows, joined.
        Returns MultiLevelRoIsNum: RoisNum for each level.
        """
        return self._add('distribute_fpn_proposals', {'FpnRois': [fpn_rois], 'RoisNum': [rois_num]}, [('MultiFpnRois', False, True), ('RestoreIndex', True, False), ('MultiLevelRoIsNum', True, True)], {'min_level': min_level, 'max_level': max_level, 'refer_level': refer_level, 'refer_scale': refer_scale, 'pixel_offset': pixel_offset}, pieces)  # type: ignore[no-any-return]

    def dot(self, x: Operand, y: Operand) -> Variable:
        """The inner product along the last axis.

        x: One or more vectors.
        y: Of X's shape.
        Returns Out: The result, of X's dtype.
        """
        return self._add('dot', {'X': [x], 'Y': [y]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def dropout(self, x: Operand, seed_input: "Operand | None" = None, *, dropout_prob: float | None = None, dropout_implementation: str | None = None, is_test: bool | None = None, fix_seed: bool | None = None, seed: int | None = None) -> Variable:
        """Dropout at inference: a copy, or a multiple of X.

        x: Any tensor.
        seed_input: Unused.
        dropout_prob: The share that training dropped. Default: 0.5.
        dropout_implementation: downgrade_in_infer multiplies by 1 - dropout_prob. Default:
            'downgrade_in_infer'.
        is_test: Must be true. Default: true.
        fix_seed: Unused. Default: false.
        seed: Unused. Default: 0.
        Returns Out: Of X's shape.
        """
        return self._add('dropout', {'X': [x], 'Seed': [seed_input]}, [('Out', False, False)], {'dropout_prob': dropout_prob, 'dropout_implementation': dropout_implementation, 'is_test': is_test, 'fix_seed': fix_seed, 'seed': seed})  # type: ignore[no-any-return]

    def einsum(self, operands: Sequence[Operand], *, equation: str) -> Variable:
        """Sums of products, as numpy.einsum. Operands are multiplied from left to right.

        operands: Tensors of one dtype.
        equation: Such as `bij,bjk->bik`.
        Returns Out: The result.
        """
        return self._add('einsum', {'Operands': operands}, [('Out', False, False)], {'equation': equation})  # type: ignore[no-any-return]

    def elementwise_add(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X + Y. Integers wrap.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_add', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_div(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X / Y. Integers round toward zero and wrap; an integer divisor of 0 is an error.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_div', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_floordiv(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X / Y, rounded down. An integer divisor of 0 is an error.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_floordiv', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_max(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """The larger of X and Y.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_max', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_min(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """The smaller of X and Y.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_min', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_mod(self, x: Operand, y: Operand, *, axis: int | None = None, fmod: bool | None = None) -> Variable:
        """The remainder of X / Y, with Y's sign. An integer divisor of 0 is an error.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        fmod: For ONNX: with X's sign instead. Default: false.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_mod', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis, 'fmod': fmod})  # type: ignore[no-any-return]

    def elementwise_mul(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X * Y. Integers wrap.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_mul', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_pow(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X to the power of Y.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_pow', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elementwise_sub(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X - Y. Integers wrap.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('elementwise_sub', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def elu(self, x: Operand, *, alpha: float | None = None) -> Variable:
        """x where it is positive, alpha * (exp(x) - 1) elsewhere.

        x: Any tensor.
        alpha: The factor below 0. Default: 1.
        Returns Out: Of X's shape.
        """
        return self._add('elu', {'X': [x]}, [('Out', False, False)], {'alpha': alpha})  # type: ignore[no-any-return]

    def equal(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """Whether X == Y, exactly, as bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('equal', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def erf(self, x: Operand) -> Variable:
        """The error function. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('erf', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def exp(self, x: Operand) -> Variable:
        """The exponential. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('exp', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def expand(self, x: Operand, expand_times_input: "Operand | None" = None, expand_times_tensor: Sequence[Operand] = (), *, expand_times: Sequence[int] | None = None) -> Variable:
        """The older form of tile.

        x: Any tensor.
        expand_times_input: Replaces expand_times_tensor and `expand_times`.
        expand_times_tensor: One tensor per axis; replaces `expand_times`.
        expand_times: The copies along each axis. Default: [].
        Returns Out: The repeated tensor.
        """
        return self._add('expand', {'X': [x], 'ExpandTimes': [expand_times_input], 'expand_times_tensor': expand_times_tensor}, [('Out', False, False)], {'expand_times': expand_times})  # type: ignore[no-any-return]

    def expand_as_v2(self, x: Operand, y: "Operand | None" = None, *, target_shape: Sequence[int] | None = None) -> Variable:
        """Broadcasts a tensor to another's shape.

        x: Any tensor.
        y: Its shape replaces `target_shape`.
        target_shape: The shape of Out. Default: [].
        Returns Out: The broadcast tensor.
        """
        return self._add('expand_as_v2', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'target_shape': target_shape})  # type: ignore[no-any-return]

    def expand_v2(self, x: Operand, shape_input: "Operand | None" = None, expand_shapes_tensor: Sequence[Operand] = (), *, shape: Sequence[int] | None = None, two_way: bool | None = None) -> Variable:
        """Broadcasts a tensor to a shape.

        x: Any tensor.
        shape_input: Replaces expand_shapes_tensor and `shape`.
        expand_shapes_tensor: One tensor per dimension; replaces `shape`.
        shape: The shape of Out; -1 keeps X's dimension. Default: [].
        two_way: `shape` broadcasts to X's too, as in ONNX. Paddle has no such attribute. Default:
            false.
        Returns Out: The broadcast tensor.
        """
        return self._add('expand_v2', {'X': [x], 'Shape': [shape_input], 'expand_shapes_tensor': expand_shapes_tensor}, [('Out', False, False)], {'shape': shape, 'two_way': two_way})  # type: ignore[no-any-return]

    def expm1(self, x: Operand) -> Variable:
        """exp(x) - 1. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('expm1', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def eye(self, *, num_rows: int, num_columns: int | None = None, dtype: int | str | None = None) -> Variable:
        """A matrix with 1 on the main diagonal and 0 elsewhere.

        num_rows: Its height.
        num_columns: Its width; -1 makes it square. Default: -1.
        dtype: Its dtype. Default: 5.
        Returns Out: The matrix.
        """
        return self._add('eye', {}, [('Out', False, False)], {'num_rows': num_rows, 'num_columns': num_columns, 'dtype': dtype})  # type: ignore[no-any-return]

    def eye_like(self, x: Operand, *, diagonal: int | None = None) -> Variable:
        """A matrix with 1 on one diagonal and 0 elsewhere. Paddle has no such op.

        x: A matrix, of which only the type counts.
        diagonal: Which one; above the main one if positive. Default: 0.
        Returns Out: Of X's type.
        """
        return self._add('eye_like', {'X': [x]}, [('Out', False, False)], {'diagonal': diagonal})  # type: ignore[no-any-return]

    def fake_channel_wise_quantize_dequantize_abs_max(self, x: Operand, *, bit_length: int | None = None, round_type: int | None = None, quant_axis: int | None = None) -> Variable:
        """Rounds each channel of X to steps of its largest magnitude.

        x: Floats.
        bit_length: The bits of a step's number. Default: 8.
        round_type: 0 sends halves to even, and 1 away from zero. Default: 1.
        quant_axis: The axis of the channels. Default: 0.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('fake_channel_wise_quantize_dequantize_abs_max', {'X': [x]}, [('Out', False, False)], {'bit_length': bit_length, 'round_type': round_type, 'quant_axis': quant_axis})  # type: ignore[no-any-return]

    def fake_quantize_dequantize_abs_max(self, x: Operand, *, bit_length: int | None = None, round_type: int | None = None) -> Variable:
        """Rounds X to steps of its largest magnitude.

        x: Floats.
        bit_length: The bits of a step's number. Default: 8.
        round_type: 0 sends halves to even, and 1 away from zero. Default: 1.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('fake_quantize_dequantize_abs_max', {'X': [x]}, [('Out', False, False)], {'bit_length': bit_length, 'round_type': round_type})  # type: ignore[no-any-return]

    def fake_quantize_dequantize_moving_average_abs_max(self, x: Operand, in_scale: Operand, in_accum: "Operand | None" = None, in_state: "Operand | None" = None, *, bit_length: int | None = None, round_type: int | None = None, is_test: bool | None = None, moving_rate: float | None = None) -> Variable:
        """Clips X to a stored magnitude, and rounds it to steps of that.

        x: Floats.
        in_scale: That magnitude.
        in_accum: Unused.
        in_state: Unused.
        bit_length: The bits of a step's number. Default: 8.
        round_type: 0 sends halves to even, and 1 away from zero. Default: 1.
        is_test: Unused. Default: true.
        moving_rate: Unused. Default: 0.9.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('fake_quantize_dequantize_moving_average_abs_max', {'X': [x], 'InScale': [in_scale], 'InAccum': [in_accum], 'InState': [in_state]}, [('Out', False, False)], {'bit_length': bit_length, 'round_type': round_type, 'is_test': is_test, 'moving_rate': moving_rate})  # type: ignore[no-any-return]

    def fill_any_like(self, x: Operand, *, value: float | None = None, dtype: int | str | None = None) -> Variable:
        """A tensor of another's shape, with one value throughout.

        x: Any tensor.
        value: The value. Default: 0.
        dtype: The dtype number of Out, or -1 for X's. Default: -1.
        Returns Out: Of X's shape.
        """
        return self._add('fill_any_like', {'X': [x]}, [('Out', False, False)], {'value': value, 'dtype': dtype})  # type: ignore[no-any-return]

    def fill_constant(self, value_tensor: "Operand | None" = None, shape_tensor: "Operand | None" = None, shape_tensor_list: Sequence[Operand] = (), *, shape: Sequence[int] | None = None, dtype: int | str | None = None, value: float | None = None, str_value: str | None = None) -> Variable:
        """A tensor with one value throughout.

        value_tensor: One value; replaces `str_value` and `value`.
        shape_tensor: Replaces ShapeTensorList and `shape`.
        shape_tensor_list: One tensor per dimension; replaces `shape`.
        shape: Its dimensions. Default: [].
        dtype: Its dtype. Default: 5.
        value: The value. Default: 0.
        str_value: The value as text; replaces `value`. Default: ''.
        Returns Out: The tensor.
        """
        return self._add('fill_constant', {'ValueTensor': [value_tensor], 'ShapeTensor': [shape_tensor], 'ShapeTensorList': shape_tensor_list}, [('Out', False, False)], {'shape': shape, 'dtype': dtype, 'value': value, 'str_value': str_value})  # type: ignore[no-any-return]

    def fill_constant_batch_size_like(self, input: Operand, *, shape: Sequence[int], input_dim_idx: int | None = None, output_dim_idx: int | None = None, dtype: int | str | None = None, value: float | None = None, str_value: str | None = None) -> Variable:
        """As fill_constant, with one dimension taken from another tensor.

        input: Any tensor.
        shape: Its dimensions.
        input_dim_idx: The dimension of Input to take. Default: 0.
        output_dim_idx: The one in `shape` that it replaces. Default: 0.
        dtype: The dtype of Out. Default: 5.
        value: The value. Default: 0.
        str_value: The value as text; replaces `value`. Default: ''.
        Returns Out: The tensor.
        """
        return self._add('fill_constant_batch_size_like', {'Input': [input]}, [('Out', False, False)], {'shape': shape, 'input_dim_idx': input_dim_idx, 'output_dim_idx': output_dim_idx, 'dtype': dtype, 'value': value, 'str_value': str_value})  # type: ignore[no-any-return]

    def fill_zeros_like(self, x: Operand) -> Variable:
        """Zeros of another tensor's type.

        x: Any tensor.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('fill_zeros_like', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def flatten2(self, x: Operand, *, axis: int | None = None) -> Variable:
        """Makes a matrix of a tensor.

        x: Any tensor.
        axis: The dimensions before it make the rows. Default: 1.
        Returns Out: X's elements, in the same order.
        """
        return self._add('flatten2', {'X': [x]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def flatten_contiguous_range(self, x: Operand, *, start_axis: int | None = None, stop_axis: int | None = None) -> Variable:
        """Merges a range of dimensions into one.

        x: Any tensor.
        start_axis: The first dimension of the range. Default: 1.
        stop_axis: The last dimension of the range. Default: 1.
        Returns Out: X's elements, in the same order.
        """
        return self._add('flatten_contiguous_range', {'X': [x]}, [('Out', False, False)], {'start_axis': start_axis, 'stop_axis': stop_axis})  # type: ignore[no-any-return]

    def flip(self, x: Operand, *, axis: Sequence[int]) -> Variable:
        """Reverses the order along some axes.

        x: Any tensor.
        axis: The axes to reverse.
        Returns Out: Of X's shape.
        """
        return self._add('flip', {'X': [x]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def floor(self, x: Operand) -> Variable:
        """Rounds down to a whole number.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('floor', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def fold(self, x: Operand, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, dilations: Sequence[int] | None = None, kernel_sizes: Sequence[int], output_sizes: Sequence[int]) -> Variable:
        """Adds columns up into the windows of an image.

        x: [batch, channels * taps, windows].
        strides: The step down and across. Default: [1,1].
        paddings: [height, width], or [top, left, bottom, right]. Default: [0,0].
        dilations: The distance between the kernel's taps. Default: [1,1].
        kernel_sizes: The window's [height, width].
        output_sizes: The image's [height, width].
        Returns Y: A batch of [N,C,H,W] images.
        """
        return self._add('fold', {'X': [x]}, [('Y', False, False)], {'strides': strides, 'paddings': paddings, 'dilations': dilations, 'kernel_sizes': kernel_sizes, 'output_sizes': output_sizes})  # type: ignore[no-any-return]

    def fold_nd(self, x: Operand, *, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None, image_shape: Sequence[int] | None = None) -> Variable:
        """Adds columns up into the windows of an image of any rank.

        x: [batch, channels * taps, windows].
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        image_shape: The output's spatial size. Default: [].
        Returns Y: [batch, channels, image_shape...].
        """
        return self._add('fold_nd', {'X': [x]}, [('Y', False, False)], {'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad, 'image_shape': image_shape})  # type: ignore[no-any-return]

    def frobenius_norm(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """The root of the sum of squares over some axes.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('frobenius_norm', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def gather(self, x: Operand, index: Operand, axis_input: "Operand | None" = None, *, axis: int | None = None, overwrite: bool | None = None) -> Variable:
        """Picks a list of entries along an axis.

        x: Any tensor.
        index: Of shape [], [n] or [n,1]. Negative indices count from the end.
        axis_input: Replaces `axis`.
        axis: The axis to pick along. Default: 0.
        overwrite: Unused. Default: true.
        Returns Out: The entries. A 0-D Index removes the axis.
        """
        return self._add('gather', {'X': [x], 'Index': [index], 'Axis': [axis_input]}, [('Out', False, False)], {'axis': axis, 'overwrite': overwrite})  # type: ignore[no-any-return]

    def gather_nd(self, x: Operand, index: Operand, *, batch_dims: int | None = None) -> Variable:
        """Picks blocks by tuples of indices into the leading dimensions.

        x: Any tensor.
        index: Its last dimension holds the tuples. Negative ones count from the end.
        batch_dims: Leading dimensions that X and Index share. Paddle has no such attribute.
            Default: 0.
        Returns Out: Index's other dimensions, then those of X that no tuple indexes.
        """
        return self._add('gather_nd', {'X': [x], 'Index': [index]}, [('Out', False, False)], {'batch_dims': batch_dims})  # type: ignore[no-any-return]

    def gelu(self, x: Operand, *, approximate: bool | None = None) -> Variable:
        """x times the standard normal distribution function of x.

        x: Any tensor.
        approximate: Use the tanh approximation. Default: false.
        Returns Out: Of X's shape.
        """
        return self._add('gelu', {'X': [x]}, [('Out', False, False)], {'approximate': approximate})  # type: ignore[no-any-return]

    def generate_proposals_v2(self, scores: Operand, bbox_deltas: Operand, im_shape: Operand, anchors: Operand, variances: Operand, *, pre_nms_top_n: int, post_nms_top_n: int, nms_thresh: float, min_size: float, eta: float | None = None, pixel_offset: bool | None = None) -> tuple[Variable, Variable, Variable]:
        """Decodes a region proposal network's best anchors, and suppresses overlaps.

        scores: [N, A, H, W].
        bbox_deltas: [N, 4 * A, H, W].
        im_shape: [N, 2]: each image's height and width.
        anchors: [H, W, A, 4] corners, or the same flattened.
        variances: The unit of each delta, likewise.
        pre_nms_top_n: The most anchors to decode per image; 0 for all.
        post_nms_top_n: The most that suppression keeps; 0 for all.
        nms_thresh: A larger overlap suppresses; 0 turns suppression off.
        min_size: Narrower or lower boxes are dropped.
        eta: Multiplies a threshold above 0.5 after each kept box. Default: 1.
        pixel_offset: A box includes its last pixel. Default: true.
        Returns RpnRois: [R, 4] corners. An image without any gets one row of zeros.
        Returns RpnRoiProbs: [R, 1] scores.
        Returns RpnRoisNum: The number of rows for each image.
        """
        return self._add('generate_proposals_v2', {'Scores': [scores], 'BboxDeltas': [bbox_deltas], 'ImShape': [im_shape], 'Anchors': [anchors], 'Variances': [variances]}, [('RpnRois', False, False), ('RpnRoiProbs', True, False), ('RpnRoisNum', True, False)], {'pre_nms_topN': pre_nms_top_n, 'post_nms_topN': post_nms_top_n, 'nms_thresh': nms_thresh, 'min_size': min_size, 'eta': eta, 'pixel_offset': pixel_offset})  # type: ignore[no-any-return]

    def greater_equal(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """Whether X >= Y, exactly, as bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('greater_equal', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def greater_than(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """Whether X > Y, exactly, as bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('greater_than', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def grid_sampler(self, x: Operand, grid: Operand, *, mode: str | None = None, padding_mode: str | None = None, align_corners: bool | None = None) -> Variable:
        """Samples images or volumes at given points.

        x: [batch, channels, 1 to 3 spatial dimensions].
        grid: [batch, output dimensions..., coordinates]: x, y, z, each in [-1, 1].
        mode: How to interpolate, at any rank. Default: 'bilinear'.
        padding_mode: What lies outside X. Default: 'zeros'.
        align_corners: -1 and 1 are the centres of the corner cells. Default: true.
        Returns Output: [batch, channels, output dimensions...].
        """
        return self._add('grid_sampler', {'X': [x], 'Grid': [grid]}, [('Output', False, False)], {'mode': mode, 'padding_mode': padding_mode, 'align_corners': align_corners})  # type: ignore[no-any-return]

    def group_norm(self, x: Operand, scale: "Operand | None" = None, bias: "Operand | None" = None, *, epsilon: float | None = None, groups: int, data_layout: str | None = None) -> Variable:
        """Normalises each group of channels of each sample. Scale and Bias may instead both have
        one value per group, as in ONNX's opset 18.

        x: A tensor of at least 2 dimensions.
        scale: One factor per channel.
        bias: One offset per channel.
        epsilon: Added to the variance. Default: 1e-05.
        groups: The number of groups.
        data_layout: Whether the channels come second or last. Default: 'NCHW'.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('group_norm', {'X': [x], 'Scale': [scale], 'Bias': [bias]}, [('Y', False, False)], {'epsilon': epsilon, 'groups': groups, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def hard_shrink(self, x: Operand, *, threshold: float | None = None) -> Variable:
        """0 within `threshold` of 0, x elsewhere.

        x: Any tensor.
        threshold: What abs(x) must exceed. Default: 0.5.
        Returns Out: Of X's shape.
        """
        return self._add('hard_shrink', {'X': [x]}, [('Out', False, False)], {'threshold': threshold})  # type: ignore[no-any-return]

    def hard_sigmoid(self, x: Operand, *, slope: float | None = None, offset: float | None = None) -> Variable:
        """clip(slope * x + offset, 0, 1).

        x: Any tensor.
        slope: The slope of the linear part. Default: 0.2.
        offset: The value at 0. Default: 0.5.
        Returns Out: Of X's shape.
        """
        return self._add('hard_sigmoid', {'X': [x]}, [('Out', False, False)], {'slope': slope, 'offset': offset})  # type: ignore[no-any-return]

    def hard_swish(self, x: Operand, *, threshold: float | None = None, scale: float | None = None, offset: float | None = None) -> Variable:
        """x * clip(x + 3, 0, 6) / 6.

        x: Any tensor.
        threshold: Has no effect, as in current Paddle. Default: 6.
        scale: Has no effect, as in current Paddle. Default: 6.
        offset: Has no effect, as in current Paddle. Default: 3.
        Returns Out: Of X's shape.
        """
        return self._add('hard_swish', {'X': [x]}, [('Out', False, False)], {'threshold': threshold, 'scale': scale, 'offset': offset})  # type: ignore[no-any-return]

    def hardmax(self, x: Operand, *, axis: int | None = None, to_last_axis: bool | None = None) -> Variable:
        """1 at the first largest element along an axis, and 0 elsewhere.

        x: Any tensor.
        axis: The axis. Default: -1.
        to_last_axis: Treat `axis` and all after it as one. Default: false.
        Returns Out: Of X's shape.
        """
        return self._add('hardmax', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'to_last_axis': to_last_axis})  # type: ignore[no-any-return]

    def heads_first(self, x: Operand, bias: "Operand | None" = None, *, heads: int) -> Variable:
        """Gives keys or values the shape [batch, heads, positions, depth].

        x: [batch, positions, heads * depth], or the result already.
        bias: Added to an X of the first form.
        heads: How many there are.
        Returns Out: The result.
        """
        return self._add('heads_first', {'X': [x], 'Bias': [bias]}, [('Out', False, False)], {'heads': heads})  # type: ignore[no-any-return]

    def if_(self, cond: Operand, then_inputs: Sequence[Operand] = (), else_inputs: Sequence[Operand] = (), *, pieces: int | None = None) -> list[Variable]:
        """Runs one of two bodies. Only a model's file can give the bodies.

        cond: One bool.
        then_inputs: The inputs of the first body, which runs if Cond is true.
        else_inputs: The inputs of the second body.
        pieces: How many tensors a list of results has.
        Returns Out: The outputs of the body that ran.
        """
        return self._add('if', {'Cond': [cond], 'ThenInputs': then_inputs, 'ElseInputs': else_inputs}, [('Out', True, True)], {}, pieces)  # type: ignore[no-any-return]

    def increment(self, x: Operand, *, step: float | None = None) -> Variable:
        """x + step.

        x: Any tensor.
        step: What to add; truncated for an integer tensor. Default: 1.
        Returns Out: Of X's shape.
        """
        return self._add('increment', {'X': [x]}, [('Out', False, False)], {'step': step})  # type: ignore[no-any-return]

    def index_sample(self, x: Operand, index: Operand) -> Variable:
        """Picks elements from each row of a matrix.

        x: [rows, columns].
        index: [rows, n]: the columns to pick.
        Returns Out: [rows, n].
        """
        return self._add('index_sample', {'X': [x], 'Index': [index]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def index_select(self, x: Operand, index: Operand, *, dim: int | None = None) -> Variable:
        """Picks a list of entries along an axis.

        x: Any tensor.
        index: Of shape [], [n] or [n,1]. Negative indices count from the end.
        dim: The axis to pick along. Default: 0.
        Returns Out: The entries.
        """
        return self._add('index_select', {'X': [x], 'Index': [index]}, [('Out', False, False)], {'dim': dim})  # type: ignore[no-any-return]

    def inference_dropout(self, x: Operand, *, ratio: float | None = None, training: bool | None = None) -> tuple[Variable, Variable]:
        """ONNX's Dropout, where it drops nothing.

        x: Any tensor.
        ratio: The share that training drops. Default: 0.5.
        training: Refused unless `ratio` is 0. Default: false.
        Returns Out: The same.
        Returns Mask: True, in X's shape.
        """
        return self._add('inference_dropout', {'X': [x]}, [('Out', False, False), ('Mask', True, False)], {'ratio': ratio, 'training': training})  # type: ignore[no-any-return]

    def instance_norm(self, x: Operand, scale: "Operand | None" = None, bias: "Operand | None" = None, *, epsilon: float | None = None, momentum: float | None = None, data_format: str | None = None) -> Variable:
        """Normalises each channel of each sample.

        x: A tensor of at least 2 dimensions.
        scale: One factor per channel.
        bias: One offset per channel.
        epsilon: Added to the variance. Default: 1e-05.
        momentum: Unused. Default: 0.9.
        data_format: Unused. Default: 'NCHW'.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('instance_norm', {'X': [x], 'Scale': [scale], 'Bias': [bias]}, [('Y', False, False)], {'epsilon': epsilon, 'momentum': momentum, 'data_format': data_format})  # type: ignore[no-any-return]

    def interleave(self, x: Sequence[Operand], *, sections: Sequence[int], pieces: int | None = None) -> list[Variable]:
        """Takes a channel of each image in turn, and cuts the result into pieces: concat, shuffle
        and split in one.

        x: [N, C, H, W] tensors of one shape.
        sections: The channels of each piece.
        pieces: How many tensors a list of results has.
        Returns Out: The pieces.
        """
        return self._add('interleave', {'X': x}, [('Out', False, True)], {'sections': sections}, pieces)  # type: ignore[no-any-return]

    def isfinite_v2(self, x: Operand) -> Variable:
        """Whether x is neither NaN nor infinite, as bool.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('isfinite_v2', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def isinf_v2(self, x: Operand, *, detect_positive: bool | None = None, detect_negative: bool | None = None) -> Variable:
        """Whether x is infinite, as bool.

        x: Any tensor.
        detect_positive: For ONNX: +infinity counts. Default: true.
        detect_negative: For ONNX: -infinity counts. Default: true.
        Returns Out: Of X's shape.
        """
        return self._add('isinf_v2', {'X': [x]}, [('Out', False, False)], {'detect_positive': detect_positive, 'detect_negative': detect_negative})  # type: ignore[no-any-return]

    def isnan_v2(self, x: Operand) -> Variable:
        """Whether x is NaN, as bool.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('isnan_v2', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def layer_norm(self, x: Operand, scale: "Operand | None" = None, bias: "Operand | None" = None, *, epsilon: float | None = None, begin_norm_axis: int | None = None) -> Variable:
        """Normalises over the dimensions from begin_norm_axis on.

        x: Any tensor.
        scale: One factor per normalised element.
        bias: One offset per normalised element.
        epsilon: Added to the variance. Default: 1e-05.
        begin_norm_axis: The first normalised dimension. Default: 1.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('layer_norm', {'X': [x], 'Scale': [scale], 'Bias': [bias]}, [('Y', False, False)], {'epsilon': epsilon, 'begin_norm_axis': begin_norm_axis})  # type: ignore[no-any-return]

    def layer_normalization(self, x: Operand, scale: Operand, bias: "Operand | None" = None, *, epsilon: float | None = None, axis: int | None = None) -> tuple[Variable, Variable, Variable]:
        """layer_norm as in ONNX, with operands that broadcast and with its statistics.

        x: Any tensor.
        scale: Factors that broadcast to X.
        bias: Offsets that broadcast to X.
        epsilon: Added to the variance. Default: 1e-05.
        axis: The first normalised dimension. Default: -1.
        Returns Y: Of X's shape and dtype.
        Returns Mean: float32, with the normalised dimensions at size 1.
        Returns InvStdDev: 1 / sqrt(variance + epsilon), of Mean's type.
        """
        return self._add('layer_normalization', {'X': [x], 'Scale': [scale], 'Bias': [bias]}, [('Y', False, False), ('Mean', True, False), ('InvStdDev', True, False)], {'epsilon': epsilon, 'axis': axis})  # type: ignore[no-any-return]

    def leaky_relu(self, x: Operand, *, alpha: float | None = None) -> Variable:
        """x where it is positive, alpha * x elsewhere.

        x: Any tensor.
        alpha: The slope below 0. Default: 0.02.
        Returns Out: Of X's shape.
        """
        return self._add('leaky_relu', {'X': [x]}, [('Out', False, False)], {'alpha': alpha})  # type: ignore[no-any-return]

    def less_equal(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """Whether X <= Y, exactly, as bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('less_equal', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def less_than(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """Whether X < Y, exactly, as bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('less_than', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def linear_interp_v2(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: Sequence[float] | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by linear interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'linear'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: One factor, or one for each axis. Default: [].
        data_layout: Whether the channels come second or last. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('linear_interp_v2', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def linspace(self, start: Operand, stop: Operand, num: Operand, *, dtype: int | str | None = None) -> Variable:
        """A given count of evenly spaced numbers.

        start: The first number.
        stop: The last number.
        num: How many.
        dtype: Its dtype. Default: 5.
        Returns Out: The list.
        """
        return self._add('linspace', {'Start': [start], 'Stop': [stop], 'Num': [num]}, [('Out', False, False)], {'dtype': dtype})  # type: ignore[no-any-return]

    def log(self, x: Operand) -> Variable:
        """The natural logarithm. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('log', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def log10(self, x: Operand) -> Variable:
        """The logarithm to base 10. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('log10', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def log1p(self, x: Operand) -> Variable:
        """log(1 + x). Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('log1p', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def log2(self, x: Operand) -> Variable:
        """The logarithm to base 2. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('log2', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def log_softmax(self, x: Operand, *, axis: int | None = None, flatten: bool | None = None, data_format: str | None = None) -> Variable:
        """The logarithm of softmax.

        x: Any tensor.
        axis: The axis to sum along. Default: -1.
        flatten: Sum along the later axes too, as ONNX did before opset 13. Default: false.
        data_format: Unused. Default: 'AnyLayout'.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('log_softmax', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'flatten': flatten, 'data_format': data_format})  # type: ignore[no-any-return]

    def logical_and(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X and Y, as bool. All but 0 is true.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('logical_and', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def logical_not(self, x: Operand) -> Variable:
        """Whether x is 0, as bool.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('logical_not', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def logical_or(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X or Y, as bool. All but 0 is true.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('logical_or', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def logical_xor(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X xor Y, as bool. All but 0 is true.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('logical_xor', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def logsigmoid(self, x: Operand) -> Variable:
        """log(sigmoid(x)).

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('logsigmoid', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def logsumexp(self, x: Operand, *, axis: Sequence[int] | None = None, keepdim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None) -> Variable:
        """log(sum(exp(x))) over some axes.

        x: Any tensor.
        axis: The axes; none means all. Default: [0].
        keepdim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('logsumexp', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'keepdim': keepdim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim})  # type: ignore[no-any-return]

    def lookup_table(self, w: Operand, ids: Operand, *, padding_idx: int | None = None, is_sparse: bool | None = None, is_distributed: bool | None = None, remote_prefetch: bool | None = None, grad_inplace: bool | None = None, trainer_id: int | None = None, slot: int | None = None, entry: str | None = None, entry_config: str | None = None, table_class: str | None = None, epmap: Sequence[int] | None = None, table_names: Sequence[int] | None = None, height_sections: Sequence[int] | None = None) -> Variable:
        """The older form of lookup_table_v2.

        w: The table: [rows, width].
        ids: Ids in [0, rows), with a last dimension of 1, which Out does not keep.
        padding_idx: The id that gives zeros, or -1. Default: -1.
        is_sparse: Unused. Default: false.
        is_distributed: Unused. Default: false.
        remote_prefetch: Unused. Default: false.
        grad_inplace: Unused. Default: false.
        trainer_id: Unused. Default: 0.
        slot: Unused. Default: 0.
        entry: Unused. Default: ''.
        entry_config: Unused. Default: ''.
        table_class: Unused. Default: ''.
        epmap: Empty: tables cannot be remote. Default: [].
        table_names: Empty: tables cannot be remote. Default: [].
        height_sections: Empty: tables cannot be remote. Default: [].
        Returns Out: A row of W for each id.
        """
        return self._add('lookup_table', {'W': [w], 'Ids': [ids]}, [('Out', False, False)], {'padding_idx': padding_idx, 'is_sparse': is_sparse, 'is_distributed': is_distributed, 'remote_prefetch': remote_prefetch, 'grad_inplace': grad_inplace, 'trainer_id': trainer_id, 'slot': slot, 'entry': entry, 'entry_config': entry_config, 'table_class': table_class, 'epmap': epmap, 'table_names': table_names, 'height_sections': height_sections})  # type: ignore[no-any-return]

    def lookup_table_v2(self, w: Operand, ids: Operand, *, padding_idx: int | None = None, is_sparse: bool | None = None, is_distributed: bool | None = None, remote_prefetch: bool | None = None, grad_inplace: bool | None = None, trainer_id: int | None = None, slot: int | None = None, entry: str | None = None, entry_config: str | None = None, table_class: str | None = None, epmap: Sequence[int] | None = None, table_names: Sequence[int] | None = None, height_sections: Sequence[int] | None = None) -> Variable:
        """Looks embeddings up.

        w: The table: [rows, width].
        ids: Ids in [0, rows), of any shape.
        padding_idx: The id that gives zeros, or -1. Default: -1.
        is_sparse: Unused. Default: false.
        is_distributed: Unused. Default: false.
        remote_prefetch: Unused. Default: false.
        grad_inplace: Unused. Default: false.
        trainer_id: Unused. Default: 0.
        slot: Unused. Default: 0.
        entry: Unused. Default: ''.
        entry_config: Unused. Default: ''.
        table_class: Unused. Default: ''.
        epmap: Empty: tables cannot be remote. Default: [].
        table_names: Empty: tables cannot be remote. Default: [].
        height_sections: Empty: tables cannot be remote. Default: [].
        Returns Out: A row of W for each id.
        """
        return self._add('lookup_table_v2', {'W': [w], 'Ids': [ids]}, [('Out', False, False)], {'padding_idx': padding_idx, 'is_sparse': is_sparse, 'is_distributed': is_distributed, 'remote_prefetch': remote_prefetch, 'grad_inplace': grad_inplace, 'trainer_id': trainer_id, 'slot': slot, 'entry': entry, 'entry_config': entry_config, 'table_class': table_class, 'epmap': epmap, 'table_names': table_names, 'height_sections': height_sections})  # type: ignore[no-any-return]

    def loop(self, count: "Operand | None" = None, cond: "Operand | None" = None, state: Sequence[Operand] = (), captured: Sequence[Operand] = (), *, pieces: int | None = None) -> tuple[list[Variable], list[Variable]]:
        """Repeats a body from (iteration, condition, State..., Captured...) to (condition,
        State..., Stacked...). Only a model's file can give the body.

        count: The most iterations.
        cond: Whether to start. Without it, the body's condition is ignored.
        state: What each iteration hands to the next.
        captured: What the body reads from outside.
        pieces: How many tensors a list of results has.
        Returns Final: The state after the last iteration.
        Returns Stacked: Each iteration's further results, along a new first axis.
        """
        return self._add('loop', {'Count': [count], 'Cond': [cond], 'State': state, 'Captured': captured}, [('Final', True, True), ('Stacked', True, True)], {}, pieces)  # type: ignore[no-any-return]

    def lp_normalize(self, x: Operand, *, axis: int | None = None, p: int | None = None) -> Variable:
        """Divides by the p-norm along an axis, unless that is 0.

        x: Any tensor.
        axis: The axis. Default: -1.
        p: The norm's order. Default: 2.
        Returns Out: Of X's shape.
        """
        return self._add('lp_normalize', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'p': p})  # type: ignore[no-any-return]

    def lp_pool_nd(self, x: Operand, *, global_pooling: bool | None = None, adaptive: bool | None = None, ceil_mode: bool | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None, p: int | None = None) -> Variable:
        """The p-norm of each window, as in ONNX.

        x: [batch, channels, spatial dimensions...].
        global_pooling: The window is the whole image. Default: false.
        adaptive: The window's size gives that of the output. Default: false.
        ceil_mode: Keep a last window that overhangs. Default: false.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        p: The norm's exponent. Default: 2.
        Returns Out: In X's format.
        """
        return self._add('lp_pool_nd', {'X': [x]}, [('Out', False, False)], {'global_pooling': global_pooling, 'adaptive': adaptive, 'ceil_mode': ceil_mode, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad, 'p': p})  # type: ignore[no-any-return]

    def lrn(self, x: Operand, *, n: int | None = None, k: float | None = None, alpha: float | None = None, beta: float | None = None, data_format: str | None = None) -> Variable:
        """x / (k + alpha * the sum of squares over n neighbouring channels) ^ beta.

        x: A tensor of at least 2 dimensions.
        n: The channels in a sum. Default: 5.
        k: Added to the scaled sum. Default: 2.
        alpha: Multiplies the sum. Default: 1e-04.
        beta: The exponent. Default: 0.75.
        data_format: Whether the channels come second or last. Default: 'NCHW'.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('lrn', {'X': [x]}, [('Out', False, False)], {'n': n, 'k': k, 'alpha': alpha, 'beta': beta, 'data_format': data_format})  # type: ignore[no-any-return]

    def masked_select(self, x: Operand, mask: Operand) -> Variable:
        """The elements at which a mask is true.

        x: Any tensor.
        mask: bool. It and X broadcast.
        Returns Y: A list, in row-major order.
        """
        return self._add('masked_select', {'X': [x], 'Mask': [mask]}, [('Y', False, False)], {})  # type: ignore[no-any-return]

    def matmul(self, x: Operand, y: Operand, *, transpose_x: bool | None = None, transpose_y: bool | None = None, alpha: float | None = None) -> Variable:
        """The matrix product times alpha, in older models.

        x: A vector, a matrix or a batch of matrices.
        y: Likewise, of X's dtype.
        transpose_x: Swap X's last two dimensions first. Default: false.
        transpose_y: Swap Y's last two dimensions first. Default: false.
        alpha: Multiplies the product. Default: 1.
        Returns Out: The products. Batch dimensions broadcast.
        """
        return self._add('matmul', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'transpose_X': transpose_x, 'transpose_Y': transpose_y, 'alpha': alpha})  # type: ignore[no-any-return]

    def matmul_integer(self, x: Operand, y: Operand, xzero_point: "Operand | None" = None, yzero_point: "Operand | None" = None) -> Variable:
        """The exact product of X - XZeroPoint and Y - YZeroPoint, as numpy.matmul.

        x: An int8 or uint8 vector, matrix or batch of matrices.
        y: Likewise.
        xzero_point: Of X's dtype: one value, or one per row.
        yzero_point: Of Y's dtype: one value, or one per column.
        Returns Out: int32, which wraps.
        """
        return self._add('matmul_integer', {'X': [x], 'Y': [y], 'XZeroPoint': [xzero_point], 'YZeroPoint': [yzero_point]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def matmul_v2(self, x: Operand, y: Operand, *, trans_x: bool | None = None, trans_y: bool | None = None) -> Variable:
        """The matrix product, as numpy.matmul.

        x: A vector, a matrix or a batch of matrices.
        y: Likewise, of X's dtype.
        trans_x: Swap X's last two dimensions first. Default: false.
        trans_y: Swap Y's last two dimensions first. Default: false.
        Returns Out: The products. Batch dimensions broadcast.
        """
        return self._add('matmul_v2', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'trans_x': trans_x, 'trans_y': trans_y})  # type: ignore[no-any-return]

    def matrix_nms(self, bboxes: Operand, scores: Operand, *, score_threshold: float, nms_top_k: int, keep_top_k: int, background_label: int | None = None, normalized: bool | None = None, post_threshold: float | None = None, use_gaussian: bool | None = None, gaussian_sigma: float | None = None) -> tuple[Variable, Variable, Variable]:
        """Lowers the scores of boxes that better ones of their class overlap. Detections come by
        image, best first.

        bboxes: [N, M, 4] corners.
        scores: [N, classes, M].
        score_threshold: Only higher scores count.
        nms_top_k: The most boxes to consider per class; -1 for all.
        keep_top_k: The most detections per image; -1 for all.
        background_label: A class to skip; -1 for none. Default: 0.
        normalized: If false, a box includes its last pixel. Default: true.
        post_threshold: Only higher final scores count. Default: 0.
        use_gaussian: Decay as a Gaussian, not linearly. Default: false.
        gaussian_sigma: Multiplies the Gaussian's exponent. Default: 2.
        Returns Out: One row per detection: class, score and corners.
        Returns Index: [detections, 1]: each one's position among all the boxes.
        Returns RoisNum: The number of detections in each image.
        """
        return self._add('matrix_nms', {'BBoxes': [bboxes], 'Scores': [scores]}, [('Out', False, False), ('Index', True, False), ('RoisNum', True, False)], {'score_threshold': score_threshold, 'nms_top_k': nms_top_k, 'keep_top_k': keep_top_k, 'background_label': background_label, 'normalized': normalized, 'post_threshold': post_threshold, 'use_gaussian': use_gaussian, 'gaussian_sigma': gaussian_sigma})  # type: ignore[no-any-return]

    def max_pool2d_with_index(self, x: Operand, *, global_pooling: bool | None = None, adaptive: bool | None = None, ceil_mode: bool | None = None, ksize: Sequence[int] | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None) -> tuple[Variable, Variable]:
        """The maximum of each window, and where it lies.

        x: [batch, channels, spatial dimensions...].
        global_pooling: The window is the whole image. Default: false.
        adaptive: The window's size gives that of the output. Default: false.
        ceil_mode: Keep a last window that overhangs. Default: false.
        ksize: The window's size. Default: [].
        strides: The step along each axis. Default: [1,1].
        paddings: The padding on both sides of each axis. Default: [0,0].
        Returns Out: In X's format.
        Returns Mask: Each maximum's row-major position in its channel, as int32.
        """
        return self._add('max_pool2d_with_index', {'X': [x]}, [('Out', False, False), ('Mask', True, False)], {'global_pooling': global_pooling, 'adaptive': adaptive, 'ceil_mode': ceil_mode, 'ksize': ksize, 'strides': strides, 'paddings': paddings})  # type: ignore[no-any-return]

    def max_pool3d_with_index(self, x: Operand, *, global_pooling: bool | None = None, adaptive: bool | None = None, ceil_mode: bool | None = None, ksize: Sequence[int] | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None) -> tuple[Variable, Variable]:
        """The maximum of each window, and where it lies.

        x: [batch, channels, spatial dimensions...].
        global_pooling: The window is the whole image. Default: false.
        adaptive: The window's size gives that of the output. Default: false.
        ceil_mode: Keep a last window that overhangs. Default: false.
        ksize: The window's size. Default: [].
        strides: The step along each axis. Default: [1,1,1].
        paddings: The padding on both sides of each axis. Default: [0,0,0].
        Returns Out: In X's format.
        Returns Mask: Each maximum's row-major position in its channel, as int32.
        """
        return self._add('max_pool3d_with_index', {'X': [x]}, [('Out', False, False), ('Mask', True, False)], {'global_pooling': global_pooling, 'adaptive': adaptive, 'ceil_mode': ceil_mode, 'ksize': ksize, 'strides': strides, 'paddings': paddings})  # type: ignore[no-any-return]

    def max_pool_nd(self, x: Operand, *, global_pooling: bool | None = None, adaptive: bool | None = None, ceil_mode: bool | None = None, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None, index_order: str | None = None) -> tuple[Variable, Variable]:
        """The maximum of each window, as in ONNX.

        x: [batch, channels, spatial dimensions...].
        global_pooling: The window is the whole image. Default: false.
        adaptive: The window's size gives that of the output. Default: false.
        ceil_mode: Keep a last window that overhangs. Default: false.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        index_order: Indices count through all of X, with its spatial axes row-major or column-
            major, or row-major within a channel. Default: 'row_major'.
        Returns Out: In X's format.
        Returns Indices: Each maximum's position in X, as int64.
        """
        return self._add('max_pool_nd', {'X': [x]}, [('Out', False, False), ('Indices', True, False)], {'global_pooling': global_pooling, 'adaptive': adaptive, 'ceil_mode': ceil_mode, 'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad, 'index_order': index_order})  # type: ignore[no-any-return]

    def max_unpool_nd(self, x: Operand, indices: Operand, *, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None, output_shape: Sequence[int] | None = None) -> Variable:
        """Puts maxima back where max_pool_nd found them, among zeros.

        x: The maxima.
        indices: Their row-major positions in the whole output, as int64.
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        output_shape: If given, must be that shape. Default: [].
        Returns Out: Of the smallest shape that pools to X's.
        """
        return self._add('max_unpool_nd', {'X': [x], 'Indices': [indices]}, [('Out', False, False)], {'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad, 'output_shape': output_shape})  # type: ignore[no-any-return]

    def mean(self, x: Operand) -> Variable:
        """The mean of all elements, as a 0-D tensor.

        x: Any tensor.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('mean', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def meshgrid(self, x: Sequence[Operand], *, pieces: int | None = None) -> list[Variable]:
        """Broadcasts each of several lists along its own axis of a grid.

        x: The lists.
        pieces: How many tensors a list of results has.
        Returns Out: One grid per list.
        """
        return self._add('meshgrid', {'X': x}, [('Out', False, True)], {}, pieces)  # type: ignore[no-any-return]

    def mish(self, x: Operand, *, threshold: float | None = None) -> Variable:
        """x * tanh(softplus(x)).

        x: Any tensor.
        threshold: As for softplus. Default: 20.
        Returns Out: Of X's shape.
        """
        return self._add('mish', {'X': [x]}, [('Out', False, False)], {'threshold': threshold})  # type: ignore[no-any-return]

    def mixed_pow(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """X to the power of a Y of any number type, in X's dtype.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('mixed_pow', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def move_axis(self, x: Operand, *, from_: int | None = None, to: int | None = None) -> Variable:
        """Moves one axis, and keeps the others in order.

        x: Any tensor.
        from_: The axis of X. Default: 0.
        to: Its position in Out. Default: 0.
        Returns Out: The transposed tensor.
        """
        return self._add('move_axis', {'X': [x]}, [('Out', False, False)], {'from': from_, 'to': to})  # type: ignore[no-any-return]

    def moving_average_abs_max_scale(self, x: Operand, in_accum: "Operand | None" = None, in_state: "Operand | None" = None, *, is_test: bool | None = None, moving_rate: float | None = None) -> Variable:
        """Passes X on. Training observes it.

        x: Floats.
        in_accum: Unused.
        in_state: Unused.
        is_test: Unused. Default: true.
        moving_rate: Unused. Default: 0.9.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('moving_average_abs_max_scale', {'X': [x], 'InAccum': [in_accum], 'InState': [in_state]}, [('Out', False, False)], {'is_test': is_test, 'moving_rate': moving_rate})  # type: ignore[no-any-return]

    def mul(self, x: Operand, y: Operand, *, x_num_col_dims: int | None = None, y_num_col_dims: int | None = None, scale_x: float | None = None, scale_y: Sequence[float] | None = None, scale_out: float | None = None) -> Variable:
        """The matrix product of flattened tensors, in older models.

        x: The left factor.
        y: The right factor.
        x_num_col_dims: How many of X's dimensions make its rows. Default: 1.
        y_num_col_dims: How many of Y's dimensions make its rows. Default: 1.
        scale_x: Unused. Default: 1.
        scale_y: Unused. Default: [].
        scale_out: Unused. Default: 1.
        Returns Out: The result, of X's dtype.
        """
        return self._add('mul', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'x_num_col_dims': x_num_col_dims, 'y_num_col_dims': y_num_col_dims, 'scale_x': scale_x, 'scale_y': scale_y, 'scale_out': scale_out})  # type: ignore[no-any-return]

    def multi_head_attention(self, q: Operand, k: Operand, v: Operand, mask: "Operand | None" = None, past_key: "Operand | None" = None, past_value: "Operand | None" = None, key_lengths: "Operand | None" = None, *, heads: int | None = None, key_heads: int | None = None, scale: float | None = None, softcap: float | None = None, causal: bool | None = None, pad_mask: bool | None = None, scores_stage: int | None = None) -> tuple[Variable, Variable, Variable, Variable]:
        """Attention with grouped heads, masks and a cache, as in ONNX. A query whose keys are all
        hidden gives zeros.

        q: [batch, heads, queries, depth] or [batch, queries, heads * depth].
        k: Likewise, with a number of heads that divides Q's.
        v: As K, but of any depth.
        mask: Broadcasts to [batch, heads, queries, keys]. A bool says which keys count, and a
            number is added to the scores.
        past_key: [batch, heads, positions, depth], which come before K's.
        past_value: Likewise for V.
        key_lengths: How many of each sample's keys are not padding.
        heads: The heads of a Q of 3 dimensions. Default: 0.
        key_heads: The heads of a K and a V of 3 dimensions. Default: 0.
        scale: Multiplies the products of Q and K; 0 means 1 / sqrt(depth). Default: 0.
        softcap: If positive, a score becomes softcap * tanh(score / softcap). Default: 0.
        causal: A query sees no later key. The queries follow the past, or end at KeyLengths.
            Default: false.
        pad_mask: Keys past the end of Mask's last axis are hidden. Default: false.
        scores_stage: Scores are taken after the product (0), the cap (1), the masks (2) or the
            softmax (3). Default: 0.
        Returns Out: In Q's format, with V's depth.
        Returns PresentKey: PastKey and then K.
        Returns PresentValue: PastValue and then V.
        Returns Scores: [batch, heads, queries, keys].
        """
        return self._add('multi_head_attention', {'Q': [q], 'K': [k], 'V': [v], 'Mask': [mask], 'PastKey': [past_key], 'PastValue': [past_value], 'KeyLengths': [key_lengths]}, [('Out', False, False), ('PresentKey', True, False), ('PresentValue', True, False), ('Scores', True, False)], {'heads': heads, 'key_heads': key_heads, 'scale': scale, 'softcap': softcap, 'causal': causal, 'pad_mask': pad_mask, 'scores_stage': scores_stage})  # type: ignore[no-any-return]

    def multiclass_nms(self, bboxes: Operand, scores: Operand, rois_num: "Operand | None" = None, *, score_threshold: float, nms_top_k: int, keep_top_k: int, background_label: int | None = None, normalized: bool | None = None, nms_threshold: float | None = None, nms_eta: float | None = None) -> tuple[Variable, Variable, Variable]:
        """As multiclass_nms2, but Out is [[-1]] if nothing is found.

        bboxes: [N, M, 4] corners.
        scores: [N, classes, M].
        rois_num: Regions per image, where BBoxes is [regions, classes, 4] and Scores is [regions,
            classes]. One image needs none.
        score_threshold: Only higher scores count.
        nms_top_k: The most boxes to consider per class; -1 for all.
        keep_top_k: The most detections per image; -1 for all.
        background_label: A class to skip; -1 for none. Default: 0.
        normalized: If false, a box includes its last pixel. Default: true.
        nms_threshold: A larger overlap suppresses. Default: 0.3.
        nms_eta: Multiplies a threshold above 0.5 after each kept box. Default: 1.
        Returns Out: One row per detection: class, score and corners.
        Returns Index: [detections, 1]: each one's position among all the boxes.
        Returns NmsRoisNum: The number of detections in each image.
        """
        return self._add('multiclass_nms', {'BBoxes': [bboxes], 'Scores': [scores], 'RoisNum': [rois_num]}, [('Out', False, False), ('Index', True, False), ('NmsRoisNum', True, False)], {'score_threshold': score_threshold, 'nms_top_k': nms_top_k, 'keep_top_k': keep_top_k, 'background_label': background_label, 'normalized': normalized, 'nms_threshold': nms_threshold, 'nms_eta': nms_eta})  # type: ignore[no-any-return]

    def multiclass_nms2(self, bboxes: Operand, scores: Operand, rois_num: "Operand | None" = None, *, score_threshold: float, nms_top_k: int, keep_top_k: int, background_label: int | None = None, normalized: bool | None = None, nms_threshold: float | None = None, nms_eta: float | None = None) -> tuple[Variable, Variable, Variable]:
        """multiclass_nms3 in older models. NmsRoisNum stands in for Paddle's LoD.

        bboxes: [N, M, 4] corners.
        scores: [N, classes, M].
        rois_num: Regions per image, where BBoxes is [regions, classes, 4] and Scores is [regions,
            classes]. One image needs none.
        score_threshold: Only higher scores count.
        nms_top_k: The most boxes to consider per class; -1 for all.
        keep_top_k: The most detections per image; -1 for all.
        background_label: A class to skip; -1 for none. Default: 0.
        normalized: If false, a box includes its last pixel. Default: true.
        nms_threshold: A larger overlap suppresses. Default: 0.3.
        nms_eta: Multiplies a threshold above 0.5 after each kept box. Default: 1.
        Returns Out: One row per detection: class, score and corners.
        Returns Index: [detections, 1]: each one's position among all the boxes.
        Returns NmsRoisNum: The number of detections in each image.
        """
        return self._add('multiclass_nms2', {'BBoxes': [bboxes], 'Scores': [scores], 'RoisNum': [rois_num]}, [('Out', False, False), ('Index', True, False), ('NmsRoisNum', True, False)], {'score_threshold': score_threshold, 'nms_top_k': nms_top_k, 'keep_top_k': keep_top_k, 'background_label': background_label, 'normalized': normalized, 'nms_threshold': nms_threshold, 'nms_eta': nms_eta})  # type: ignore[no-any-return]

    def multiclass_nms3(self, bboxes: Operand, scores: Operand, rois_num: "Operand | None" = None, *, score_threshold: float, nms_top_k: int, keep_top_k: int, background_label: int | None = None, normalized: bool | None = None, nms_threshold: float | None = None, nms_eta: float | None = None) -> tuple[Variable, Variable, Variable]:
        """Non-maximum suppression per class. Detections come by image, then by class.

        bboxes: [N, M, 4] corners.
        scores: [N, classes, M].
        rois_num: Regions per image, where BBoxes is [regions, classes, 4] and Scores is [regions,
            classes]. One image needs none.
        score_threshold: Only higher scores count.
        nms_top_k: The most boxes to consider per class; -1 for all.
        keep_top_k: The most detections per image; -1 for all.
        background_label: A class to skip; -1 for none. Default: 0.
        normalized: If false, a box includes its last pixel. Default: true.
        nms_threshold: A larger overlap suppresses. Default: 0.3.
        nms_eta: Multiplies a threshold above 0.5 after each kept box. Default: 1.
        Returns Out: One row per detection: class, score and corners.
        Returns Index: [detections, 1]: each one's position among all the boxes.
        Returns NmsRoisNum: The number of detections in each image.
        """
        return self._add('multiclass_nms3', {'BBoxes': [bboxes], 'Scores': [scores], 'RoisNum': [rois_num]}, [('Out', False, False), ('Index', True, False), ('NmsRoisNum', True, False)], {'score_threshold': score_threshold, 'nms_top_k': nms_top_k, 'keep_top_k': keep_top_k, 'background_label': background_label, 'normalized': normalized, 'nms_threshold': nms_threshold, 'nms_eta': nms_eta})  # type: ignore[no-any-return]

    def mv(self, x: Operand, vec: Operand) -> Variable:
        """A matrix times a vector.

        x: [M, K].
        vec: [K].
        Returns Out: The result, of X's dtype.
        """
        return self._add('mv', {'X': [x], 'Vec': [vec]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def narrow_matmul(self, x: Operand, y: Operand, *, trans_x: bool | None = None, trans_y: bool | None = None) -> Variable:
        """The matrix product in float32, with weights that are stored in a half type.

        x: A vector, a matrix or a batch of matrices.
        y: Likewise, of float16 or bfloat16.
        trans_x: Swap X's last two dimensions first. Default: false.
        trans_y: Swap Y's last two dimensions first. Default: false.
        Returns Out: The products. Batch dimensions broadcast.
        """
        return self._add('narrow_matmul', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'trans_x': trans_x, 'trans_y': trans_y})  # type: ignore[no-any-return]

    def nearest_interp(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: float | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by nearest interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'nearest'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: The factor for both axes, if positive. Default: 0.
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('nearest_interp', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def nearest_interp_v2(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: Sequence[float] | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by nearest interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'nearest'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: One factor, or one for each axis. Default: [].
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('nearest_interp_v2', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def nms(self, boxes: Operand, *, iou_threshold: float | None = None) -> Variable:
        """Keeps each box in turn, unless it overlaps a kept one.

        boxes: [M, 4] corners, best first.
        iou_threshold: A larger overlap suppresses. Default: 1.
        Returns KeepBoxesIdxs: The positions of the kept boxes, as int64.
        """
        return self._add('nms', {'Boxes': [boxes]}, [('KeepBoxesIdxs', False, False)], {'iou_threshold': iou_threshold})  # type: ignore[no-any-return]

    def non_max_suppression(self, bboxes: Operand, scores: Operand, *, max_output_boxes_per_class: int | None = None, iou_threshold: float | None = None, score_threshold: Sequence[float] | None = None, center_point_box: bool | None = None) -> Variable:
        """Non-maximum suppression per class, as ONNX defines it.

        bboxes: [N, M, 4]: any two opposite corners.
        scores: [N, classes, M].
        max_output_boxes_per_class: The most to keep per image and class. Default: 0.
        iou_threshold: A larger overlap suppresses. Default: 0.
        score_threshold: If given, only higher scores count. Default: [].
        center_point_box: A box is its centre and its size. Default: false.
        Returns Out: One int64 row per kept box: image, class and box.
        """
        return self._add('non_max_suppression', {'BBoxes': [bboxes], 'Scores': [scores]}, [('Out', False, False)], {'max_output_boxes_per_class': max_output_boxes_per_class, 'iou_threshold': iou_threshold, 'score_threshold': score_threshold, 'center_point_box': center_point_box})  # type: ignore[no-any-return]

    def norm(self, x: Operand, *, axis: int, epsilon: float | None = None) -> tuple[Variable, Variable]:
        """x / sqrt(sum(x * x) + epsilon), with the sum along an axis.

        x: Any tensor.
        axis: The axis.
        epsilon: Keeps the divisor above 0. Default: 1e-10.
        Returns Out: Of X's shape.
        Returns Norm: The divisors, with size 1 along the axis.
        """
        return self._add('norm', {'X': [x]}, [('Out', False, False), ('Norm', True, False)], {'axis': axis, 'epsilon': epsilon})  # type: ignore[no-any-return]

    def not_equal(self, x: Operand, y: Operand, *, axis: int | None = None) -> Variable:
        """Whether X != Y, exactly, as bool.

        x: The left operand.
        y: The right operand.
        axis: Where the operand of lower rank starts; -1 aligns them at the end. Default: -1.
        Returns Out: Of the shape to which both broadcast.
        """
        return self._add('not_equal', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def one_hot_v2(self, x: Operand, depth_tensor: "Operand | None" = None, *, depth: int | None = None, dtype: int | str | None = None, allow_out_of_range: bool | None = None, axis: int | None = None, allow_negative: bool | None = None) -> Variable:
        """Turns each index into a vector that is 1 there and 0 elsewhere.

        x: The indices.
        depth_tensor: Replaces `depth`.
        depth: The length of the vectors. Default: -1.
        dtype: The dtype of Out. Default: 5.
        allow_out_of_range: An index outside the vector gives zeros. Default: false.
        axis: Where the vectors lie. Paddle has no such attribute. Default: -1.
        allow_negative: Negative indices count from the end. Paddle has no such attribute. Default:
            false.
        Returns Out: Of X's shape, with a dimension of `depth` inserted.
        """
        return self._add('one_hot_v2', {'X': [x], 'depth_tensor': [depth_tensor]}, [('Out', False, False)], {'depth': depth, 'dtype': dtype, 'allow_out_of_range': allow_out_of_range, 'axis': axis, 'allow_negative': allow_negative})  # type: ignore[no-any-return]

    def p_norm(self, x: Operand, *, porder: float | None = None, axis: int | None = None, epsilon: float | None = None, keepdim: bool | None = None, asvector: bool | None = None) -> Variable:
        """The p-norm along an axis.

        x: Any tensor.
        porder: p. It may be infinite; 0 counts non-zeros. Default: 2.
        axis: The axis. Default: -1.
        epsilon: Unused. Default: 1e-12.
        keepdim: Keep the reduced axes, with size 1. Default: false.
        asvector: Reduce every axis. Default: false.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('p_norm', {'X': [x]}, [('Out', False, False)], {'porder': porder, 'axis': axis, 'epsilon': epsilon, 'keepdim': keepdim, 'asvector': asvector})  # type: ignore[no-any-return]

    def pad(self, x: Operand, value: "Operand | None" = None, *, paddings: Sequence[int], pad_value: float | None = None, mode: str | None = None, axes: Sequence[int] | None = None, by_side: bool | None = None) -> Variable:
        """Pads any axes. A negative amount crops, which happens first.

        x: Any tensor.
        value: Replaces `pad_value`. Paddle has no such input.
        paddings: Before and after, for one axis after another.
        pad_value: The constant. Default: 0.
        mode: What the border holds. Paddle has no such attribute. Default: 'constant'.
        axes: Those to pad; all, if empty. Paddle has no such attribute. Default: [].
        by_side: `paddings` has all amounts before, then all after, as in ONNX. Paddle has no such
            attribute. Default: false.
        Returns Out: The padded tensor.
        """
        return self._add('pad', {'X': [x], 'Value': [value]}, [('Out', False, False)], {'paddings': paddings, 'pad_value': pad_value, 'mode': mode, 'axes': axes, 'by_side': by_side})  # type: ignore[no-any-return]

    def pad2d(self, x: Operand, paddings_input: "Operand | None" = None, *, paddings: Sequence[int] | None = None, pad_value: float | None = None, mode: str | None = None, data_format: str | None = None) -> Variable:
        """Pads images.

        x: A batch of images.
        paddings_input: Replaces `paddings`.
        paddings: Top, bottom, left, right. Default: [].
        pad_value: The constant. Default: 0.
        mode: What the border holds. Default: 'constant'.
        data_format: The order of X's axes. Default: 'NCHW'.
        Returns Out: The padded images.
        """
        return self._add('pad2d', {'X': [x], 'Paddings': [paddings_input]}, [('Out', False, False)], {'paddings': paddings, 'pad_value': pad_value, 'mode': mode, 'data_format': data_format})  # type: ignore[no-any-return]

    def pad3d(self, x: Operand, paddings_input: "Operand | None" = None, *, paddings: Sequence[int] | None = None, value: float | None = None, mode: str | None = None, data_format: str | None = None) -> Variable:
        """Pads volumes.

        x: A batch of volumes.
        paddings_input: Replaces `paddings`.
        paddings: Left, right, top, bottom, front, back. Default: [].
        value: The constant. Default: 0.
        mode: What the border holds. Default: 'constant'.
        data_format: The order of X's axes. Default: 'NCDHW'.
        Returns Out: The padded volumes.
        """
        return self._add('pad3d', {'X': [x], 'Paddings': [paddings_input]}, [('Out', False, False)], {'paddings': paddings, 'value': value, 'mode': mode, 'data_format': data_format})  # type: ignore[no-any-return]

    def padding_mask(self, x: Operand, k: Operand, *, value: float | None = None) -> Variable:
        """The Mask of `attention` that hides padded keys.

        x: Each sample's length, perhaps followed by each one's start; or [batch, keys] or [batch,
            queries, keys], which is 0 for padding.
        k: The keys, as [batch, heads, keys, depth]. Only their type matters.
        value: What a padded key gets. Default: -10000.
        Returns Out: 0 or `value`, in K's dtype.
        """
        return self._add('padding_mask', {'X': [x], 'K': [k]}, [('Out', False, False)], {'value': value})  # type: ignore[no-any-return]

    def pixel_shuffle(self, x: Operand, *, upscale_factor: int | None = None, data_format: str | None = None) -> Variable:
        """Spreads channels over square blocks of pixels.

        x: A batch of images.
        upscale_factor: The side of a block. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('pixel_shuffle', {'X': [x]}, [('Out', False, False)], {'upscale_factor': upscale_factor, 'data_format': data_format})  # type: ignore[no-any-return]

    def pixel_unshuffle(self, x: Operand, *, downscale_factor: int | None = None, data_format: str | None = None) -> Variable:
        """Stacks square blocks of pixels as channels.

        x: A batch of images.
        downscale_factor: The side of a block. Default: 1.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('pixel_unshuffle', {'X': [x]}, [('Out', False, False)], {'downscale_factor': downscale_factor, 'data_format': data_format})  # type: ignore[no-any-return]

    def pool2d(self, x: Operand, *, pooling_type: str, ksize: Sequence[int] | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, padding_algorithm: str | None = None, global_pooling: bool | None = None, adaptive: bool | None = None, exclusive: bool | None = None, ceil_mode: bool | None = None, data_format: str | None = None) -> Variable:
        """The maximum or the average of each window of an image.

        x: A batch of images.
        pooling_type: What to take of a window.
        ksize: The window's [height, width]. Needed unless pooling is global. Default: [].
        strides: The step down and across. Default: [1,1].
        paddings: [height, width] on both sides, or [top, bottom, left, right]. Default: [0,0].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        global_pooling: The window is the whole image. Default: false.
        adaptive: `ksize` is the size of the output. Default: false.
        exclusive: An average leaves the padding out. Default: true.
        ceil_mode: Keep a last window that overhangs. Default: false.
        data_format: The order of the image's dimensions. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('pool2d', {'X': [x]}, [('Out', False, False)], {'pooling_type': pooling_type, 'ksize': ksize, 'strides': strides, 'paddings': paddings, 'padding_algorithm': padding_algorithm, 'global_pooling': global_pooling, 'adaptive': adaptive, 'exclusive': exclusive, 'ceil_mode': ceil_mode, 'data_format': data_format})  # type: ignore[no-any-return]

    def pool3d(self, x: Operand, *, global_pooling: bool | None = None, adaptive: bool | None = None, ceil_mode: bool | None = None, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, pooling_type: str, ksize: Sequence[int] | None = None, exclusive: bool | None = None, padding_algorithm: str | None = None, data_format: str | None = None) -> Variable:
        """The maximum or the average of each box of a volume.

        x: [batch, channels, spatial dimensions...].
        global_pooling: The window is the whole image. Default: false.
        adaptive: The window's size gives that of the output. Default: false.
        ceil_mode: Keep a last window that overhangs. Default: false.
        strides: The step along depth, height and width. Default: [1,1,1].
        paddings: One value for each axis, or a pair for each: before, after. Default: [0,0,0].
        pooling_type: What to take of a window.
        ksize: The window's size. Needed unless pooling is global. Default: [].
        exclusive: An average leaves the padding out. Default: true.
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        data_format: Whether the channels come second or last. Default: 'NCHW'.
        Returns Out: In X's format.
        """
        return self._add('pool3d', {'X': [x]}, [('Out', False, False)], {'global_pooling': global_pooling, 'adaptive': adaptive, 'ceil_mode': ceil_mode, 'strides': strides, 'paddings': paddings, 'pooling_type': pooling_type, 'ksize': ksize, 'exclusive': exclusive, 'padding_algorithm': padding_algorithm, 'data_format': data_format})  # type: ignore[no-any-return]

    def pow(self, x: Operand, factor_tensor: "Operand | None" = None, *, factor: float | None = None) -> Variable:
        """x to the power of `factor`. Integers wrap.

        x: Any tensor.
        factor_tensor: One value that replaces `factor`.
        factor: The exponent. Default: 1.
        Returns Out: Of X's shape.
        """
        return self._add('pow', {'X': [x], 'FactorTensor': [factor_tensor]}, [('Out', False, False)], {'factor': factor})  # type: ignore[no-any-return]

    def prelu(self, x: Operand, alpha: Operand, *, mode: str | None = None, data_format: str | None = None) -> Variable:
        """x where it is positive, Alpha * x elsewhere.

        x: Any tensor.
        alpha: The slopes below 0.
        mode: One slope for all, for each channel, or for each element of a sample; or slopes that
            broadcast as in NumPy. Default: 'all'.
        data_format: Whether the channels come second or last. Default: 'NCHW'.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('prelu', {'X': [x], 'Alpha': [alpha]}, [('Out', False, False)], {'mode': mode, 'data_format': data_format})  # type: ignore[no-any-return]

    def prior_box(self, input: Operand, image: Operand, *, min_sizes: Sequence[float], max_sizes: Sequence[float] | None = None, aspect_ratios: Sequence[float] | None = None, variances: Sequence[float], flip: bool | None = None, clip: bool | None = None, step_w: float | None = None, step_h: float | None = None, offset: float | None = None, min_max_aspect_ratios_order: bool | None = None) -> tuple[Variable, Variable]:
        """SSD's default boxes around each cell of a feature map.

        input: The feature map, [N,C,H,W].
        image: The images, likewise.
        min_sizes: The side of each base box, in pixels.
        max_sizes: Each adds a square box of side sqrt(min * max). Default: [].
        aspect_ratios: Widths over heights, besides 1. Default: [].
        variances: One per coordinate.
        flip: Add each ratio's inverse. Default: true.
        clip: Clip the corners to [0, 1]. Default: true.
        step_w: Pixels between columns; if either step is 0, both are derived. Default: 0.
        step_h: Pixels between rows. Default: 0.
        offset: Where in its cell a box is centred. Default: 0.5.
        min_max_aspect_ratios_order: Put the large square second, not last. Default: false.
        Returns Boxes: [H, W, boxes per cell, 4]: corners, as fractions of the image.
        Returns Variances: `variances`, repeated to the same shape.
        """
        return self._add('prior_box', {'Input': [input], 'Image': [image]}, [('Boxes', False, False), ('Variances', True, False)], {'min_sizes': min_sizes, 'max_sizes': max_sizes, 'aspect_ratios': aspect_ratios, 'variances': variances, 'flip': flip, 'clip': clip, 'step_w': step_w, 'step_h': step_h, 'offset': offset, 'min_max_aspect_ratios_order': min_max_aspect_ratios_order})  # type: ignore[no-any-return]

    def put_along_axis(self, input: Operand, index: Operand, value: Operand, *, axis: int, reduce: str | None = None, include_self: bool | None = None) -> Variable:
        """Updates one element for each index, found by replacing its position along an axis.

        input: Any tensor.
        index: Of Input's rank. Negative indices count from the end.
        value: Broadcasts to Index's shape, or is larger.
        axis: The axis that the indices run along.
        reduce: How the values for one element combine. Default: 'assign'.
        include_self: The old element is one of those values. Default: true.
        Returns Result: Input, updated.
        """
        return self._add('put_along_axis', {'Input': [input], 'Index': [index], 'Value': [value]}, [('Result', False, False)], {'Axis': axis, 'Reduce': reduce, 'Include_self': include_self})  # type: ignore[no-any-return]

    def quantization_range(self, x: Operand) -> tuple[Variable, Variable]:
        """The scale and the zero point with which uint8 covers 0 and all of a tensor.

        x: Floats.
        Returns Scale: A float32 scalar; 1 if X is all zeros.
        Returns ZeroPoint: A uint8 scalar.
        """
        return self._add('quantization_range', {'X': [x]}, [('Scale', False, False), ('ZeroPoint', True, False)], {})  # type: ignore[no-any-return]

    def quantize_affine(self, x: Operand, scale: Operand, zero_point: "Operand | None" = None, *, axis: int | None = None, block_size: int | None = None, out_dtype: int | str | None = None) -> Variable:
        """round(X / Scale) + ZeroPoint, in float32. Halves go to the even number, and the result
        saturates.

        x: Numbers.
        scale: One value, one per position along `axis`, or one per block.
        zero_point: Of Scale's shape and the quantised dtype; 0 if absent.
        axis: The axis along which the scale varies. Default: 1.
        block_size: If not 0, Scale has X's shape, but with this many positions along `axis` sharing
            one. Default: 0.
        out_dtype: Paddle's number for an 8-bit or 16-bit integer; -1 for ZeroPoint's dtype, or else
            uint8. Default: -1.
        Returns Y: Of X's shape.
        """
        return self._add('quantize_affine', {'X': [x], 'Scale': [scale], 'ZeroPoint': [zero_point]}, [('Y', False, False)], {'axis': axis, 'block_size': block_size, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def quantize_linear(self, x: Operand, scale: Operand, zero_point: "Operand | None" = None, in_accum: "Operand | None" = None, in_state: "Operand | None" = None, *, quant_axis: int | None = None, bit_length: int | None = None, qmin: int | None = None, qmax: int | None = None, round_type: int | None = None, is_test: bool | None = None, only_observer: bool | None = None, moving_rate: float | None = None) -> Variable:
        """round(X * 127 / Scale) within [-128, 127], as floats.

        x: Numbers.
        scale: The largest magnitude, of the tensor or of each position along the axis.
        zero_point: Unused, as in Paddle.
        in_accum: Unused.
        in_state: Unused.
        quant_axis: The axis along which Scale varies; -1 for none. Default: 0.
        bit_length: Must be 8. Default: 8.
        qmin: Must be -128. Default: -128.
        qmax: Must be 127. Default: 127.
        round_type: Must be 0 in quantising: halves go to even. Default: 0.
        is_test: Must be true in quantising. Default: true.
        only_observer: Pass X on as it is. Default: false.
        moving_rate: Unused. Default: 0.9.
        Returns Y: Of X's shape and Scale's dtype.
        """
        return self._add('quantize_linear', {'X': [x], 'Scale': [scale], 'ZeroPoint': [zero_point], 'InAccum': [in_accum], 'InState': [in_state]}, [('Y', False, False)], {'quant_axis': quant_axis, 'bit_length': bit_length, 'qmin': qmin, 'qmax': qmax, 'round_type': round_type, 'is_test': is_test, 'only_observer': only_observer, 'moving_rate': moving_rate})  # type: ignore[no-any-return]

    def quantized_add(self, x: Operand, y: Operand, *, low: int | None = None, high: int | None = None, x_factor: float | None = None, y_factor: float | None = None, offset: float | None = None) -> Variable:
        """round(X * x_factor + Y * y_factor + offset), for a sum of quantised tensors.

        x: int8 or uint8.
        y: Of X's shape and dtype.
        low: The least value of a quantised result. Default: -128.
        high: The greatest. Default: 255.
        x_factor: X's scale over that of Out. Default: 1.
        y_factor: Y's scale over that of Out. Default: 1.
        offset: Accounts for the three zero points. Default: 0.
        Returns Out: Likewise.
        """
        return self._add('quantized_add', {'X': [x], 'Y': [y]}, [('Out', False, False)], {'low': low, 'high': high, 'x_factor': x_factor, 'y_factor': y_factor, 'offset': offset})  # type: ignore[no-any-return]

    def quantized_conv2d(self, input: Operand, filter: Operand, xzero_point: Operand, yzero_point: Operand, sum_bias: "Operand | None" = None, scale: "Operand | None" = None, out_zero_point: "Operand | None" = None, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, padding_algorithm: str | None = None, dilations: Sequence[int] | None = None, groups: int | None = None, low: int | None = None, high: int | None = None) -> Variable:
        """The exact convolution of int8 or uint8 images, scaled and quantised.

        input: A batch of images.
        filter: As that of conv2d, but int8 or uint8.
        xzero_point: One value of the first factor's dtype.
        yzero_point: Of the weights' dtype: one value, or one per output channel.
        sum_bias: int32, one per output channel, added to the sums.
        scale: float32, one or one per output channel. It makes the result float32.
        out_zero_point: One int8 or uint8. The scaled result is rounded, added to this, and has its
            dtype.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width] on both sides, or [top, bottom, left, right]. Default: [0,0].
        padding_algorithm: EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of
            ceil(input / stride) and resets dilations to 1. Default: 'EXPLICIT'.
        dilations: The distance between the kernel's taps. Default: [1,1].
        groups: Splits the channels into independent groups. Default: 1.
        low: The least value of a quantised result. Default: -128.
        high: The greatest. Default: 255.
        Returns Output: Images in Input's format.
        """
        return self._add('quantized_conv2d', {'Input': [input], 'Filter': [filter], 'XZeroPoint': [xzero_point], 'YZeroPoint': [yzero_point], 'SumBias': [sum_bias], 'Scale': [scale], 'OutZeroPoint': [out_zero_point]}, [('Output', False, False)], {'strides': strides, 'paddings': paddings, 'padding_algorithm': padding_algorithm, 'dilations': dilations, 'groups': groups, 'low': low, 'high': high})  # type: ignore[no-any-return]

    def quantized_matmul(self, x: Operand, y: Operand, xzero_point: Operand, yzero_point: Operand, sum_bias: "Operand | None" = None, scale: "Operand | None" = None, out_zero_point: "Operand | None" = None, *, low: int | None = None, high: int | None = None) -> Variable:
        """The exact product of X - XZeroPoint and Y - YZeroPoint, scaled and quantised.

        x: int8 or uint8 rows, with two or more dimensions.
        y: An int8 or uint8 matrix of weights.
        xzero_point: One value of the first factor's dtype.
        yzero_point: Of the weights' dtype: one value, or one per output channel.
        sum_bias: int32, one per output channel, added to the sums.
        scale: float32, one or one per output channel. It makes the result float32.
        out_zero_point: One int8 or uint8. The scaled result is rounded, added to this, and has its
            dtype.
        low: The least value of a quantised result. Default: -128.
        high: The greatest. Default: 255.
        Returns Out: int32, float32 or bytes.
        """
        return self._add('quantized_matmul', {'X': [x], 'Y': [y], 'XZeroPoint': [xzero_point], 'YZeroPoint': [yzero_point], 'SumBias': [sum_bias], 'Scale': [scale], 'OutZeroPoint': [out_zero_point]}, [('Out', False, False)], {'low': low, 'high': high})  # type: ignore[no-any-return]

    def random(self, shape: Operand, like: Operand, *, distribution: str, scale: float | None = None, offset: float | None = None, seed: int | None = None) -> Variable:
        """Random numbers, times `scale` and plus `offset`. Paddle has no such op.

        shape: The sizes of Out.
        like: Any tensor of Out's dtype, which is a float.
        distribution: The standard normal, or uniform in [0, 1).
        scale: Multiplies each number. Default: 1.
        offset: Is then added. Default: 0.
        seed: If it is not 0, each run gives the same numbers. Default: 0.
        Returns Out: New numbers in each run, unless it has a seed or is deterministic.
        """
        return self._add('random', {'Shape': [shape], 'Like': [like]}, [('Out', False, False)], {'distribution': distribution, 'scale': scale, 'offset': offset, 'seed': seed})  # type: ignore[no-any-return]

    def range(self, start: Operand, end: Operand, step: Operand) -> Variable:
        """Numbers at equal steps.

        start: The first number.
        end: The bound, which is left out.
        step: Not 0. If it leads away from End, Out is empty.
        Returns Out: A list of the inputs' dtype.
        """
        return self._add('range', {'Start': [start], 'End': [end], 'Step': [step]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def reciprocal(self, x: Operand) -> Variable:
        """1 / x. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('reciprocal', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def recurrence(self, gates: Operand, weight: Operand, bias: Operand, init_h: "Operand | None" = None, init_c: "Operand | None" = None, peepholes: "Operand | None" = None, sequence_length: "Operand | None" = None, *, mode: str | None = None, direction: str | None = None, linear_before_reset: bool | None = None, convention: str | None = None) -> tuple[Variable, Variable, Variable]:
        """The part of a recurrent layer that has to run step by step.

        gates: [steps, batch, directions, gates * hidden]: the input's share.
        weight: [directions, gates * hidden, hidden], for the state.
        bias: [directions, gates * hidden], for the state.
        init_h: [directions, batch, hidden]; zeros if absent.
        init_c: An LSTM's first cell state, likewise.
        peepholes: [directions, 3 * hidden]: an LSTM's input, output and forget gates.
        sequence_length: Each sequence's steps. Past them Out is 0 and states stay.
        mode: The cell. Default: 'RNN_TANH'.
        direction: The order of the steps. Default: 'forward'.
        linear_before_reset: A GRU resets the weighted state, not the state. Default: true.
        convention: Gates are in the order ifco or rzc for Paddle. For ONNX they are iofc or zrc,
            and an empty sequence ends in zeros. Default: 'paddle'.
        Returns Out: [steps, batch, directions, hidden].
        Returns LastH: The last hidden state.
        Returns LastC: An LSTM's last cell state.
        """
        return self._add('recurrence', {'Gates': [gates], 'Weight': [weight], 'Bias': [bias], 'InitH': [init_h], 'InitC': [init_c], 'Peepholes': [peepholes], 'SequenceLength': [sequence_length]}, [('Out', False, False), ('LastH', True, False), ('LastC', True, False)], {'mode': mode, 'direction': direction, 'linear_before_reset': linear_before_reset, 'convention': convention})  # type: ignore[no-any-return]

    def recurrent_layer(self, x: Operand, w: Operand, r: Operand, b: "Operand | None" = None, init_h: "Operand | None" = None, init_c: "Operand | None" = None, peepholes: "Operand | None" = None, sequence_length: "Operand | None" = None, *, mode: str | None = None, direction: str | None = None, linear_before_reset: bool | None = None, hidden_size: int | None = None, batch_first: bool | None = None) -> tuple[Variable, Variable, Variable]:
        """One recurrent layer, with its gates in ONNX's order.

        x: [steps, batch, features].
        w: [directions, gates * hidden, features].
        r: [directions, gates * hidden, hidden].
        b: [directions, 2 * gates * hidden]: W's biases, then R's.
        init_h: [directions, batch, hidden]; zeros if absent.
        init_c: An LSTM's first cell state, likewise.
        peepholes: [directions, 3 * hidden]: an LSTM's input, output and forget gates.
        sequence_length: Each sequence's steps. Past them Out is 0 and states stay.
        mode: The cell. Default: 'RNN_TANH'.
        direction: The order of the steps. Default: 'forward'.
        linear_before_reset: A GRU resets the weighted state, not the state. Default: true.
        hidden_size: The size of a state; 0 takes it from R. Default: 0.
        batch_first: The batch comes first in X, Out and the states. Default: false.
        Returns Out: [steps, directions, batch, hidden].
        Returns LastH: The last hidden state.
        Returns LastC: An LSTM's last cell state.
        """
        return self._add('recurrent_layer', {'X': [x], 'W': [w], 'R': [r], 'B': [b], 'InitH': [init_h], 'InitC': [init_c], 'Peepholes': [peepholes], 'SequenceLength': [sequence_length]}, [('Out', False, False), ('LastH', True, False), ('LastC', True, False)], {'mode': mode, 'direction': direction, 'linear_before_reset': linear_before_reset, 'hidden_size': hidden_size, 'batch_first': batch_first})  # type: ignore[no-any-return]

    def reduce_all(self, x: Operand, axis_tensor: "Operand | None" = None, axis_tensor_list: Sequence[Operand] = (), *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """Whether no element along some axes is 0.

        x: Any tensor.
        axis_tensor: Replaces AxisTensorList and `dim`.
        axis_tensor_list: One tensor per axis; replaces `dim`.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_all', {'X': [x], 'AxisTensor': [axis_tensor], 'AxisTensorList': axis_tensor_list}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_any(self, x: Operand, axis_tensor: "Operand | None" = None, axis_tensor_list: Sequence[Operand] = (), *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """Whether any element along some axes is not 0.

        x: Any tensor.
        axis_tensor: Replaces AxisTensorList and `dim`.
        axis_tensor_list: One tensor per axis; replaces `dim`.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_any', {'X': [x], 'AxisTensor': [axis_tensor], 'AxisTensorList': axis_tensor_list}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_log_sum(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """The logarithm of the sum over some axes.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_log_sum', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_max(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """The maximum over some axes; of nothing, the lowest value.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_max', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_mean(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """The mean over some axes; truncated for integers.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_mean', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_min(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """The minimum over some axes; of nothing, the highest value.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_min', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_prod(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None) -> Variable:
        """The product over some axes.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_prod', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype})  # type: ignore[no-any-return]

    def reduce_sum(self, x: Operand, *, dim: Sequence[int] | None = None, keep_dim: bool | None = None, reduce_all: bool | None = None, noop_with_empty_dim: bool | None = None, in_dtype: int | str | None = None, out_dtype: int | str | None = None, keep_dtype: bool | None = None) -> Variable:
        """The sum over some axes. int32 and bool give int64.

        x: Any tensor.
        dim: The axes; none means all. Default: [0].
        keep_dim: Keep the reduced axes, with size 1. Default: false.
        reduce_all: Reduce every axis. Default: false.
        noop_with_empty_dim: For ONNX: no axes means none. Default: false.
        in_dtype: Unused. Default: -1.
        out_dtype: A dtype number to which X is cast first, or -1. Default: -1.
        keep_dtype: For ONNX: int32 gives int32. Default: false.
        Returns Out: Without the reduced axes, or with size 1 along them.
        """
        return self._add('reduce_sum', {'X': [x]}, [('Out', False, False)], {'dim': dim, 'keep_dim': keep_dim, 'reduce_all': reduce_all, 'noop_with_empty_dim': noop_with_empty_dim, 'in_dtype': in_dtype, 'out_dtype': out_dtype, 'keep_dtype': keep_dtype})  # type: ignore[no-any-return]

    def reinterpret_bits(self, x: Operand, *, dtype: int | str) -> Variable:
        """The same bits, read as another dtype.

        x: Any tensor.
        dtype: The dtype of Out, as wide as X's.
        Returns Out: Of X's shape.
        """
        return self._add('reinterpret_bits', {'X': [x]}, [('Out', False, False)], {'dtype': dtype})  # type: ignore[no-any-return]

    def relu(self, x: Operand) -> Variable:
        """max(x, 0).

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('relu', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def relu6(self, x: Operand, *, threshold: float | None = None) -> Variable:
        """clip(x, 0, 6).

        x: Any tensor.
        threshold: Has no effect, as in current Paddle. Default: 6.
        Returns Out: Of X's shape.
        """
        return self._add('relu6', {'X': [x]}, [('Out', False, False)], {'threshold': threshold})  # type: ignore[no-any-return]

    def reshape2(self, x: Operand, shape_input: "Operand | None" = None, shape_tensor: Sequence[Operand] = (), *, shape: Sequence[int] | None = None, allow_zero: bool | None = None) -> Variable:
        """Gives a tensor another shape.

        x: Any tensor.
        shape_input: Replaces `shape`.
        shape_tensor: One tensor per dimension; replaces Shape and `shape`.
        shape: One -1 is inferred; a 0 copies X's dimension. Default: [].
        allow_zero: A 0 means 0. Paddle has no such attribute. Default: false.
        Returns Out: X's elements, in the same order.
        """
        return self._add('reshape2', {'X': [x], 'Shape': [shape_input], 'ShapeTensor': shape_tensor}, [('Out', False, False)], {'shape': shape, 'allow_zero': allow_zero})  # type: ignore[no-any-return]

    def residual_layer_norm(self, x: Operand, residual: Operand, scale: "Operand | None" = None, bias: "Operand | None" = None, *, epsilon: float | None = None, begin_norm_axis: int | None = None) -> Variable:
        """layer_norm of X + Residual.

        x: Any tensor.
        residual: Of X's shape.
        scale: One factor per normalised element, as a list.
        bias: One offset per normalised element, as a list.
        epsilon: Added to the variance. Default: 1e-05.
        begin_norm_axis: The first normalised dimension. Default: 1.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('residual_layer_norm', {'X': [x], 'Residual': [residual], 'Scale': [scale], 'Bias': [bias]}, [('Y', False, False)], {'epsilon': epsilon, 'begin_norm_axis': begin_norm_axis})  # type: ignore[no-any-return]

    def resize(self, x: Operand, *, axes: Sequence[int] | None = None, scales: Sequence[float] | None = None, sizes: Sequence[int] | None = None, roi: Sequence[float] | None = None, mode: str | None = None, coordinate_transformation_mode: str | None = None, nearest_mode: str | None = None, keep_aspect_ratio_policy: str | None = None, cubic_coeff_a: float | None = None, extrapolation_value: float | None = None, exclude_outside: bool | None = None, antialias: bool | None = None) -> Variable:
        """Resizes any axes of a tensor, as in ONNX.

        x: Any tensor; not of bool or int64 unless `mode` is nearest.
        axes: The axes to resize; all if empty. Default: [].
        scales: A factor for each axis. Default: [].
        sizes: A size for each axis. `scales` then only sets the step. Default: [].
        roi: For tf_crop_and_resize: the starts, then the ends, in [0, 1]. Default: [].
        mode: How to interpolate. Default: 'nearest'.
        coordinate_transformation_mode: How a position in the output maps to one in X. Where a scale
            below 1 is no power of two, fractional_align_corners aligns X's end with size * scale,
            unrounded. Default: 'half_pixel'.
        nearest_mode: How a position rounds to a cell. Default: 'round_prefer_floor'.
        keep_aspect_ratio_policy: Unless stretch, `sizes` are bounds for one common scale. Default:
            'stretch'.
        cubic_coeff_a: The cubic filter's parameter. Default: -0.75.
        extrapolation_value: For a crop outside X. Default: 0.
        exclude_outside: Cells outside X have no weight. Default: false.
        antialias: Widen the filter when shrinking. Default: false.
        Returns Out: The resized tensor.
        """
        return self._add('resize', {'X': [x]}, [('Out', False, False)], {'axes': axes, 'scales': scales, 'sizes': sizes, 'roi': roi, 'mode': mode, 'coordinate_transformation_mode': coordinate_transformation_mode, 'nearest_mode': nearest_mode, 'keep_aspect_ratio_policy': keep_aspect_ratio_policy, 'cubic_coeff_a': cubic_coeff_a, 'extrapolation_value': extrapolation_value, 'exclude_outside': exclude_outside, 'antialias': antialias})  # type: ignore[no-any-return]

    def reverse_sequence(self, x: Operand, lengths: Operand, *, time_major: bool | None = None) -> Variable:
        """Reverses the first steps of each sequence of a batch. Paddle has no such op.

        x: [batch, time, ...].
        lengths: [batch]: how many steps to reverse.
        time_major: X is [time, batch, ...]. Default: false.
        Returns Out: Of X's shape.
        """
        return self._add('reverse_sequence', {'X': [x], 'Lengths': [lengths]}, [('Out', False, False)], {'time_major': time_major})  # type: ignore[no-any-return]

    def rms_norm(self, x: Operand, scale: "Operand | None" = None, *, epsilon: float | None = None) -> Variable:
        """Divides X by the root of the mean of its squares along the last dimension.

        x: Any tensor but a scalar.
        scale: One factor per element of that dimension.
        epsilon: Added to the mean. Default: 1e-05.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('rms_norm', {'X': [x], 'Scale': [scale]}, [('Y', False, False)], {'epsilon': epsilon})  # type: ignore[no-any-return]

    def rnn(self, input: Operand, pre_state: Sequence[Operand], weight_list: Sequence[Operand], sequence_length: "Operand | None" = None, *, mode: str | None = None, hidden_size: int | None = None, num_layers: int | None = None, is_bidirec: bool | None = None, input_size: int | None = None, dropout_prob: float | None = None, seed: int | None = None, is_test: bool | None = None, pieces: int | None = None) -> tuple[Variable, list[Variable]]:
        """A stack of recurrent layers.

        input: [steps, batch, features].
        pre_state: [layers * directions, batch, hidden]; an LSTM has two.
        weight_list: The input's and the state's weights for each layer and direction, then their
            biases in the same order.
        sequence_length: Each sequence's steps. Past them Out is 0 and states stay.
        mode: The cell. Default: 'RNN_TANH'.
        hidden_size: The size of a state. Default: 100.
        num_layers: The layers. Default: 1.
        is_bidirec: Each layer also runs backwards. Default: false.
        input_size: Unused. Default: 10.
        dropout_prob: Unused in inference. Default: 0.
        seed: Unused. Default: 0.
        is_test: Must be true if there is dropout. Default: false.
        pieces: How many tensors a list of results has.
        Returns Out: [steps, batch, directions * hidden], from the last layer.
        Returns State: The last states, shaped as PreState.
        """
        return self._add('rnn', {'Input': [input], 'PreState': pre_state, 'WeightList': weight_list, 'SequenceLength': [sequence_length]}, [('Out', False, False), ('State', True, True)], {'mode': mode, 'hidden_size': hidden_size, 'num_layers': num_layers, 'is_bidirec': is_bidirec, 'input_size': input_size, 'dropout_prob': dropout_prob, 'seed': seed, 'is_test': is_test}, pieces)  # type: ignore[no-any-return]

    def roi_align(self, x: Operand, rois: Operand, rois_num: "Operand | None" = None, batch_indices: "Operand | None" = None, *, pooled_height: int | None = None, pooled_width: int | None = None, spatial_scale: float | None = None, sampling_ratio: int | None = None, aligned: bool | None = None, mode: str | None = None) -> Variable:
        """Pools each region of an image into a grid of bins, from bilinear samples.

        x: [N,C,H,W] images.
        rois: [R, 4] corners: left, top, right, bottom.
        rois_num: How many regions each image has. One image needs none.
        batch_indices: Each region's image, as in ONNX; replaces RoisNum.
        pooled_height: Bins down. Default: 1.
        pooled_width: Bins across. Default: 1.
        spatial_scale: Turns the corners into X's pixels. Default: 1.
        sampling_ratio: Samples per bin and axis; if not positive, one per pixel. Default: -1.
        aligned: Shift by half a pixel, and allow regions under one pixel. Default: false.
        mode: The samples' mean or, as in ONNX, the largest weighted pixel. Default: 'avg'.
        Returns Out: [R, C, pooled_height, pooled_width].
        """
        return self._add('roi_align', {'X': [x], 'ROIs': [rois], 'RoisNum': [rois_num], 'BatchIndices': [batch_indices]}, [('Out', False, False)], {'pooled_height': pooled_height, 'pooled_width': pooled_width, 'spatial_scale': spatial_scale, 'sampling_ratio': sampling_ratio, 'aligned': aligned, 'mode': mode})  # type: ignore[no-any-return]

    def roll(self, x: Operand, shifts_tensor: "Operand | None" = None, *, shifts: Sequence[int] | None = None, axis: Sequence[int] | None = None) -> Variable:
        """Shifts along some axes; what leaves at one end comes back at the other.

        x: Any tensor.
        shifts_tensor: Replaces `shifts`.
        shifts: How far, along each axis. Default: [].
        axis: The axes; if empty, X is shifted as one list. Default: [].
        Returns Out: Of X's shape.
        """
        return self._add('roll', {'X': [x], 'ShiftsTensor': [shifts_tensor]}, [('Out', False, False)], {'shifts': shifts, 'axis': axis})  # type: ignore[no-any-return]

    def rotary_embedding(self, x: Operand, cos: Operand, sin: Operand) -> Variable:
        """X * Cos + concat(-b, a) * Sin, where a and b are the halves of X's last dimension.

        x: Four dimensions, of which the last has an even size.
        cos: Broadcasts to X, and has its last size.
        sin: Of the shape of Cos.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('rotary_embedding', {'X': [x], 'Cos': [cos], 'Sin': [sin]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def round(self, x: Operand, *, decimals: int | None = None, half_to_even: bool | None = None) -> Variable:
        """Rounds to the nearest number.

        x: Any tensor.
        decimals: How many decimal places to keep. Default: 0.
        half_to_even: Halves go to the even number, as in Paddle 3 and ONNX, and not away from zero,
            as in Paddle 2. Default: false.
        Returns Out: Of X's shape.
        """
        return self._add('round', {'X': [x]}, [('Out', False, False)], {'decimals': decimals, 'half_to_even': half_to_even})  # type: ignore[no-any-return]

    def rsqrt(self, x: Operand) -> Variable:
        """1 / sqrt(x). Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('rsqrt', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def scalar_like(self, x: Operand, *, value: float | None = None) -> Variable:
        """A 0-D tensor of another's dtype.

        x: Any tensor.
        value: The value. Default: 0.
        Returns Out: The value, in X's dtype.
        """
        return self._add('scalar_like', {'X': [x]}, [('Out', False, False)], {'value': value})  # type: ignore[no-any-return]

    def scale(self, x: Operand, scale_tensor: "Operand | None" = None, *, scale: float | None = None, bias: float | None = None, bias_after_scale: bool | None = None) -> Variable:
        """scale * x + bias. Both are truncated for an integer tensor.

        x: Any tensor.
        scale_tensor: One value that replaces `scale`.
        scale: The factor. Default: 1.
        bias: The offset. Default: 0.
        bias_after_scale: If false, scale * (x + bias). Default: true.
        Returns Out: Of X's shape.
        """
        return self._add('scale', {'X': [x], 'ScaleTensor': [scale_tensor]}, [('Out', False, False)], {'scale': scale, 'bias': bias, 'bias_after_scale': bias_after_scale})  # type: ignore[no-any-return]

    def scatter(self, x: Operand, ids: Operand, updates: Operand, *, overwrite: bool | None = None) -> Variable:
        """Replaces entries along the first axis.

        x: Any tensor.
        ids: Of shape [], [n] or [n,1]. Negative indices count from the end.
        updates: One entry per index.
        overwrite: Of updates to one entry the last counts, else their sum. Default: true.
        Returns Out: X, updated.
        """
        return self._add('scatter', {'X': [x], 'Ids': [ids], 'Updates': [updates]}, [('Out', False, False)], {'overwrite': overwrite})  # type: ignore[no-any-return]

    def scatter_nd_add(self, x: Operand, index: Operand, updates: Operand, *, reduction: str | None = None) -> Variable:
        """Adds to the blocks that tuples of indices name.

        x: Any tensor.
        index: Its last dimension holds the tuples. Negative ones count from the end.
        updates: One block per tuple.
        reduction: What to do in place of adding. Paddle has no such attribute. Default: 'add'.
        Returns Out: X, updated.
        """
        return self._add('scatter_nd_add', {'X': [x], 'Index': [index], 'Updates': [updates]}, [('Out', False, False)], {'reduction': reduction})  # type: ignore[no-any-return]

    def select_input(self, x: Sequence[Operand], mask: Operand) -> Variable:
        """Passes one of its inputs on.

        x: The choices.
        mask: The index of the chosen one.
        Returns Out: That input.
        """
        return self._add('select_input', {'X': x, 'Mask': [mask]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def selu(self, x: Operand, *, scale: float | None = None, alpha: float | None = None) -> Variable:
        """scale * elu(x).

        x: Any tensor.
        scale: The factor throughout. Default: 1.0507009873554805.
        alpha: The factor below 0. Default: 1.6732632423543772.
        Returns Out: Of X's shape.
        """
        return self._add('selu', {'X': [x]}, [('Out', False, False)], {'scale': scale, 'alpha': alpha})  # type: ignore[no-any-return]

    def set_value(self, input: Operand, value_tensor: "Operand | None" = None, starts_tensor_list: Sequence[Operand] = (), ends_tensor_list: Sequence[Operand] = (), steps_tensor_list: Sequence[Operand] = (), *, shape: Sequence[int] | None = None, values: Sequence[float] | None = None, fp16_values: Sequence[float] | None = None, fp32_values: Sequence[float] | None = None, fp64_values: Sequence[float] | None = None, bool_values: Sequence[int] | None = None, int32_values: Sequence[int] | None = None, int64_values: Sequence[int] | None = None, axes: Sequence[int], starts: Sequence[int] | None = None, ends: Sequence[int] | None = None, steps: Sequence[int] | None = None, decrease_axes: Sequence[int] | None = None, none_axes: Sequence[int] | None = None, dtype: int | str | None = None, dialect: str | None = None) -> Variable:
        """Assigns to a slice. Bounds that come as tensors do not cause new plans.

        input: Any tensor.
        value_tensor: Broadcasts to the slice; replaces the listed values.
        starts_tensor_list: Replaces `starts`.
        ends_tensor_list: Replaces `ends`.
        steps_tensor_list: Replaces `steps`.
        shape: The shape of the listed values. Default: [].
        values: The values, row-major. The first list that has any counts. Default: [].
        fp16_values: The values, row-major. The first list that has any counts. Default: [].
        fp32_values: The values, row-major. The first list that has any counts. Default: [].
        fp64_values: The values, row-major. The first list that has any counts. Default: [].
        bool_values: The values, row-major. The first list that has any counts. Default: [].
        int32_values: The values, row-major. The first list that has any counts. Default: [].
        int64_values: The values, row-major. The first list that has any counts. Default: [].
        axes: The axes that the slice cuts.
        starts: The first index along each. Default: [].
        ends: The index past the last along each. Default: [].
        steps: The step along each; all 1, if empty. Default: [].
        decrease_axes: Axes, cut to size 1, that the value lacks. Default: [].
        none_axes: Axes before which the value has another of size 1. Default: [].
        dtype: Unused. Default: 5.
        dialect: Under a negative step, an end of -1 lies before the first element in paddle2 alone,
            and a start before the first gives nothing in numpy (and Paddle 3) alone. Paddle has no
            such attribute. Default: 'paddle2'.
        Returns Out: Input, updated.
        """
        return self._add('set_value', {'Input': [input], 'ValueTensor': [value_tensor], 'StartsTensorList': starts_tensor_list, 'EndsTensorList': ends_tensor_list, 'StepsTensorList': steps_tensor_list}, [('Out', False, False)], {'shape': shape, 'values': values, 'fp16_values': fp16_values, 'fp32_values': fp32_values, 'fp64_values': fp64_values, 'bool_values': bool_values, 'int32_values': int32_values, 'int64_values': int64_values, 'axes': axes, 'starts': starts, 'ends': ends, 'steps': steps, 'decrease_axes': decrease_axes, 'none_axes': none_axes, 'dtype': dtype, 'dialect': dialect})  # type: ignore[no-any-return]

    def shape(self, input: Operand, *, dtype: int | str | None = None) -> Variable:
        """A tensor's dimensions.

        input: Any tensor.
        dtype: The dtype of Out. Paddle has no such attribute. Default: 2.
        Returns Out: One number per dimension.
        """
        return self._add('shape', {'Input': [input]}, [('Out', False, False)], {'dtype': dtype})  # type: ignore[no-any-return]

    def share_data(self, x: Operand) -> Variable:
        """Gives a tensor another name.

        x: Any tensor.
        Returns Out: The same.
        """
        return self._add('share_data', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def short_time_dft(self, x: Operand, window: "Operand | None" = None, *, step: int, length: Sequence[int] | None = None, onesided: bool | None = None) -> Variable:
        """The discrete Fourier transform of each frame of a signal.

        x: [batch, samples] or [batch, samples, 1] real, or [batch, samples, 2] complex numbers.
        window: Multiplies each frame.
        step: The samples from one frame's start to the next's.
        length: A frame's samples; by default the window's, or else the signal's. Default: [].
        onesided: Keep the first length / 2 + 1 bins. Default: true.
        Returns Out: [batch, frames, bins, 2].
        """
        return self._add('short_time_dft', {'X': [x], 'Window': [window]}, [('Out', False, False)], {'step': step, 'length': length, 'onesided': onesided})  # type: ignore[no-any-return]

    def shrink(self, x: Operand, *, lambda_: float | None = None, bias: float | None = None) -> Variable:
        """0 within `lambda` of 0; elsewhere, x moved toward 0 by `bias`.

        x: Any tensor.
        lambda_: What abs(x) must exceed. Default: 0.5.
        bias: The distance. Default: 0.
        Returns Out: Of X's shape.
        """
        return self._add('shrink', {'X': [x]}, [('Out', False, False)], {'lambda': lambda_, 'bias': bias})  # type: ignore[no-any-return]

    def shuffle(self, x: Operand, *, group: int | None = None, axis: int | None = None) -> Variable:
        """Interleaves `group` equal groups along an axis.

        x: The tensor to shuffle.
        group: The number of groups. Default: 1.
        axis: The axis of the channels. Default: 1.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('shuffle', {'X': [x]}, [('Out', False, False)], {'group': group, 'axis': axis})  # type: ignore[no-any-return]

    def shuffle_channel(self, x: Operand, *, group: int | None = None) -> Variable:
        """Interleaves the channels of `group` equal groups.

        x: The tensor to shuffle.
        group: The number of groups. Default: 1.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('shuffle_channel', {'X': [x]}, [('Out', False, False)], {'group': group})  # type: ignore[no-any-return]

    def shuffle_grad(self, x: Operand, *, group: int | None = None, axis: int | None = None) -> Variable:
        """Undoes a shuffle with the same attributes.

        x: The tensor to shuffle.
        group: The number of groups. Default: 1.
        axis: The axis of the channels. Default: 1.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('shuffle_grad', {'X': [x]}, [('Out', False, False)], {'group': group, 'axis': axis})  # type: ignore[no-any-return]

    def sigmoid(self, x: Operand) -> Variable:
        """1 / (1 + exp(-x)).

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('sigmoid', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def sign(self, x: Operand) -> Variable:
        """-1, 0 or 1. NaN stays NaN.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('sign', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def silu(self, x: Operand) -> Variable:
        """x * sigmoid(x).

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('silu', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def sin(self, x: Operand) -> Variable:
        """The sine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('sin', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def sinh(self, x: Operand) -> Variable:
        """The hyperbolic sine. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('sinh', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def size(self, input: Operand) -> Variable:
        """The number of a tensor's elements.

        input: Any tensor.
        Returns Out: A 0-D int64.
        """
        return self._add('size', {'Input': [input]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def slice(self, input: Operand, starts_tensor: "Operand | None" = None, ends_tensor: "Operand | None" = None, starts_tensor_list: Sequence[Operand] = (), ends_tensor_list: Sequence[Operand] = (), *, axes: Sequence[int] | None = None, starts: Sequence[int] | None = None, ends: Sequence[int] | None = None, decrease_axis: Sequence[int] | None = None, infer_flags: Sequence[int] | None = None) -> Variable:
        """A range along each of some axes. Negative bounds count from the end.

        input: Any tensor.
        starts_tensor: Replaces StartsTensorList and `starts`.
        ends_tensor: Replaces EndsTensorList and `ends`.
        starts_tensor_list: One tensor per axis; replaces `starts`.
        ends_tensor_list: One tensor per axis; replaces `ends`.
        axes: The axes to cut; if empty, the first ones. Default: [].
        starts: The first index along each. Default: [].
        ends: The index past the last along each. Default: [].
        decrease_axis: Axes, cut to size 1, to remove. Default: [].
        infer_flags: Unused. Default: [].
        Returns Out: The slice.
        """
        return self._add('slice', {'Input': [input], 'StartsTensor': [starts_tensor], 'EndsTensor': [ends_tensor], 'StartsTensorList': starts_tensor_list, 'EndsTensorList': ends_tensor_list}, [('Out', False, False)], {'axes': axes, 'starts': starts, 'ends': ends, 'decrease_axis': decrease_axis, 'infer_flags': infer_flags})  # type: ignore[no-any-return]

    def soft_relu(self, x: Operand, *, threshold: float | None = None) -> Variable:
        """softplus(clip(x, -threshold, threshold)).

        x: Any tensor.
        threshold: The limit of abs(x). Default: 40.
        Returns Out: Of X's shape.
        """
        return self._add('soft_relu', {'X': [x]}, [('Out', False, False)], {'threshold': threshold})  # type: ignore[no-any-return]

    def softmax(self, x: Operand, *, axis: int | None = None, flatten: bool | None = None, data_format: str | None = None) -> Variable:
        """exp(x), divided by its sum along an axis.

        x: Any tensor.
        axis: The axis to sum along. Default: -1.
        flatten: Sum along the later axes too, as ONNX did before opset 13. Default: false.
        data_format: Unused. Default: 'AnyLayout'.
        Returns Out: Of X's shape and dtype.
        """
        return self._add('softmax', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'flatten': flatten, 'data_format': data_format})  # type: ignore[no-any-return]

    def softplus(self, x: Operand, *, beta: float | None = None, threshold: float | None = None) -> Variable:
        """log(1 + exp(beta * x)) / beta.

        x: Any tensor.
        beta: The sharpness of the bend. Default: 1.
        threshold: Where beta * x is above it, Out is x. Default: 20.
        Returns Out: Of X's shape.
        """
        return self._add('softplus', {'X': [x]}, [('Out', False, False)], {'beta': beta, 'threshold': threshold})  # type: ignore[no-any-return]

    def softshrink(self, x: Operand, *, lambda_: float | None = None) -> Variable:
        """Moves x toward 0 by `lambda`, but not past it.

        x: Any tensor.
        lambda_: The distance. Default: 0.5.
        Returns Out: Of X's shape.
        """
        return self._add('softshrink', {'X': [x]}, [('Out', False, False)], {'lambda': lambda_})  # type: ignore[no-any-return]

    def softsign(self, x: Operand) -> Variable:
        """x / (1 + abs(x)).

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('softsign', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def space_to_channels(self, x: Operand, *, block_size: int, mode: str | None = None) -> Variable:
        """ONNX's SpaceToDepth: turns blocks of pixels into channels.

        x: [batch, channels, height, width].
        block_size: The side of a block.
        mode: Among the channels, the block's axes come first (DCR) or last. Default: 'DCR'.
        Returns Out: The same elements, rearranged.
        """
        return self._add('space_to_channels', {'X': [x]}, [('Out', False, False)], {'block_size': block_size, 'mode': mode})  # type: ignore[no-any-return]

    def split(self, x: Operand, axis_tensor: "Operand | None" = None, sections_tensor_list: Sequence[Operand] = (), *, axis: int | None = None, num: int | None = None, sections: Sequence[int] | None = None, uneven: bool | None = None, pieces: int | None = None) -> list[Variable]:
        """Cuts a tensor into pieces along an axis.

        x: Any tensor.
        axis_tensor: Replaces `axis`.
        sections_tensor_list: One tensor per piece; replaces `sections`.
        axis: The axis to cut along. Default: 0.
        num: The number of equal pieces. Default: 0.
        sections: The size of each piece, in place of `num`; one may be -1. Default: [].
        uneven: The last of `num` pieces may be smaller. Paddle has no such attribute. Default:
            false.
        pieces: How many tensors a list of results has.
        Returns Out: The pieces.
        """
        return self._add('split', {'X': [x], 'AxisTensor': [axis_tensor], 'SectionsTensorList': sections_tensor_list}, [('Out', False, True)], {'axis': axis, 'num': num, 'sections': sections, 'uneven': uneven}, pieces)  # type: ignore[no-any-return]

    def sqrt(self, x: Operand) -> Variable:
        """The square root. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('sqrt', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def square(self, x: Operand) -> Variable:
        """x * x. Integers wrap.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('square', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def squeeze2(self, x: Operand, *, axes: Sequence[int] | None = None) -> Variable:
        """Removes dimensions of size 1.

        x: Any tensor.
        axes: Those to remove if they are 1; all, if empty. Default: [].
        Returns Out: X's elements, in the same order.
        """
        return self._add('squeeze2', {'X': [x]}, [('Out', False, False)], {'axes': axes})  # type: ignore[no-any-return]

    def stack(self, x: Sequence[Operand], *, axis: int | None = None) -> Variable:
        """Joins tensors along a new axis.

        x: Tensors of one shape.
        axis: The place of the new axis. Default: 0.
        Returns Y: The stack.
        """
        return self._add('stack', {'X': x}, [('Y', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def stanh(self, x: Operand, *, scale_a: float | None = None, scale_b: float | None = None) -> Variable:
        """scale_b * tanh(scale_a * x).

        x: Any tensor.
        scale_a: The input's factor. Default: 0.67.
        scale_b: The result's factor. Default: 1.7159.
        Returns Out: Of X's shape.
        """
        return self._add('stanh', {'X': [x]}, [('Out', False, False)], {'scale_a': scale_a, 'scale_b': scale_b})  # type: ignore[no-any-return]

    def strided_slice(self, input: Operand, starts_tensor: "Operand | None" = None, ends_tensor: "Operand | None" = None, starts_tensor_list: Sequence[Operand] = (), ends_tensor_list: Sequence[Operand] = (), strides_tensor: "Operand | None" = None, strides_tensor_list: Sequence[Operand] = (), *, axes: Sequence[int] | None = None, starts: Sequence[int] | None = None, ends: Sequence[int] | None = None, decrease_axis: Sequence[int] | None = None, infer_flags: Sequence[int] | None = None, strides: Sequence[int] | None = None, dialect: str | None = None) -> Variable:
        """As slice, with steps. A negative step goes backward.

        input: Any tensor.
        starts_tensor: Replaces StartsTensorList and `starts`.
        ends_tensor: Replaces EndsTensorList and `ends`.
        starts_tensor_list: One tensor per axis; replaces `starts`.
        ends_tensor_list: One tensor per axis; replaces `ends`.
        strides_tensor: Replaces StridesTensorList and `strides`.
        strides_tensor_list: One tensor per axis; replaces `strides`.
        axes: The axes to cut; if empty, the first ones. Default: [].
        starts: The first index along each. Default: [].
        ends: The index past the last along each. Default: [].
        decrease_axis: Axes, cut to size 1, to remove. Default: [].
        infer_flags: Unused. Default: [].
        strides: The step along each axis; all 1, if empty. Default: [].
        dialect: Under a negative step, an end of -1 lies before the first element in paddle2 alone,
            and a start before the first gives nothing in numpy (and Paddle 3) alone. Paddle has no
            such attribute. Default: 'paddle2'.
        Returns Out: The slice.
        """
        return self._add('strided_slice', {'Input': [input], 'StartsTensor': [starts_tensor], 'EndsTensor': [ends_tensor], 'StartsTensorList': starts_tensor_list, 'EndsTensorList': ends_tensor_list, 'StridesTensor': [strides_tensor], 'StridesTensorList': strides_tensor_list}, [('Out', False, False)], {'axes': axes, 'starts': starts, 'ends': ends, 'decrease_axis': decrease_axis, 'infer_flags': infer_flags, 'strides': strides, 'dialect': dialect})  # type: ignore[no-any-return]

    def sum(self, x: Sequence[Operand]) -> Variable:
        """Adds tensors up.

        x: Tensors of one dtype.
        Returns Out: Of the shape to which all broadcast.
        """
        return self._add('sum', {'X': x}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def swish(self, x: Operand, *, beta: float | None = None) -> Variable:
        """x * sigmoid(x).

        x: Any tensor.
        beta: Has no effect, as in current Paddle. Default: 1.
        Returns Out: Of X's shape.
        """
        return self._add('swish', {'X': [x]}, [('Out', False, False)], {'beta': beta})  # type: ignore[no-any-return]

    def sync_batch_norm(self, x: Operand, scale: "Operand | None", bias: "Operand | None", mean: Operand, variance: Operand, momentum_tensor: "Operand | None" = None, *, epsilon: float | None = None, data_layout: str | None = None, momentum: float | None = None, is_test: bool | None = None, trainable_statistics: bool | None = None, use_global_stats: bool | None = None) -> Variable:
        """Normalises each channel by stored statistics.

        x: A tensor of at least 2 dimensions.
        scale: One factor per channel.
        bias: One offset per channel.
        mean: The mean of each channel.
        variance: The variance of each channel.
        momentum_tensor: Unused.
        epsilon: Added to the variance. Default: 1e-05.
        data_layout: The order of the image's dimensions. Default: 'NCHW'.
        momentum: Unused. Default: 0.9.
        is_test: Must be true, unless use_global_stats is. Default: true.
        trainable_statistics: Must be false, unless use_global_stats is true. Default: false.
        use_global_stats: Use the stored statistics always. Default: false.
        Returns Y: Of X's shape and dtype.
        """
        return self._add('sync_batch_norm', {'X': [x], 'Scale': [scale], 'Bias': [bias], 'Mean': [mean], 'Variance': [variance], 'MomentumTensor': [momentum_tensor]}, [('Y', False, False)], {'epsilon': epsilon, 'data_layout': data_layout, 'momentum': momentum, 'is_test': is_test, 'trainable_statistics': trainable_statistics, 'use_global_stats': use_global_stats})  # type: ignore[no-any-return]

    def take(self, x: Operand, index: Operand, *, axis: int | None = None) -> Variable:
        """Picks entries along an axis, as ONNX's Gather. Paddle has no such op.

        x: Any tensor.
        index: Of any shape. Negative indices count from the end.
        axis: The axis to pick along. Default: 0.
        Returns Out: Of X's shape, with Index's dimensions in place of the axis.
        """
        return self._add('take', {'X': [x], 'Index': [index]}, [('Out', False, False)], {'axis': axis})  # type: ignore[no-any-return]

    def take_along_axis(self, input: Operand, index: Operand, *, axis: int) -> Variable:
        """Picks one element for each index, by replacing its position along an axis.

        input: Any tensor.
        index: Of Input's rank. Negative indices count from the end.
        axis: The axis that the indices run along.
        Returns Result: Of Index's shape.
        """
        return self._add('take_along_axis', {'Input': [input], 'Index': [index]}, [('Result', False, False)], {'Axis': axis})  # type: ignore[no-any-return]

    def tan(self, x: Operand) -> Variable:
        """The tangent. Integers give float32.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('tan', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def tanh(self, x: Operand) -> Variable:
        """The hyperbolic tangent.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('tanh', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def tanh_shrink(self, x: Operand) -> Variable:
        """x - tanh(x).

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('tanh_shrink', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def tensor_scatter(self, x: Operand, updates: Operand, starts: "Operand | None" = None, *, axis: int | None = None, circular: bool | None = None) -> Variable:
        """Writes new steps into a cache of sequences. Paddle has no such op.

        x: The cache, with the batch first.
        updates: Of X's shape, or shorter along `axis`.
        starts: [batch]: where each sequence is written; 0, if absent.
        axis: The axis of the steps. Default: -2.
        circular: Steps past the end go to the start. Default: false.
        Returns Out: X, updated.
        """
        return self._add('tensor_scatter', {'X': [x], 'Updates': [updates], 'Starts': [starts]}, [('Out', False, False)], {'axis': axis, 'circular': circular})  # type: ignore[no-any-return]

    def thresholded_relu(self, x: Operand, *, threshold: float | None = None, value: float | None = None) -> Variable:
        """x where it is above `threshold`, `value` elsewhere.

        x: Any tensor.
        threshold: What x must exceed. Default: 1.
        value: The result elsewhere. Default: 0.
        Returns Out: Of X's shape.
        """
        return self._add('thresholded_relu', {'X': [x]}, [('Out', False, False)], {'threshold': threshold, 'value': value})  # type: ignore[no-any-return]

    def tile(self, x: Operand, repeat_times_input: "Operand | None" = None, repeat_times_tensor: Sequence[Operand] = (), *, repeat_times: Sequence[int] | None = None) -> Variable:
        """Repeats a tensor along its axes.

        x: Any tensor.
        repeat_times_input: Replaces repeat_times_tensor and `repeat_times`.
        repeat_times_tensor: One tensor per axis; replaces `repeat_times`.
        repeat_times: The copies along each axis, aligned at the end. Default: [].
        Returns Out: The repeated tensor.
        """
        return self._add('tile', {'X': [x], 'RepeatTimes': [repeat_times_input], 'repeat_times_tensor': repeat_times_tensor}, [('Out', False, False)], {'repeat_times': repeat_times})  # type: ignore[no-any-return]

    def top_k(self, x: Operand, k_input: "Operand | None" = None, *, k: int | None = None) -> tuple[Variable, Variable]:
        """The k largest elements along the last axis. Equal elements keep their order, and NaN
        counts as the largest.

        x: Any tensor.
        k_input: One value that replaces `k`.
        k: How many to keep. Default: 1.
        Returns Out: The elements.
        Returns Indices: Their positions along the axis, as int64.
        """
        return self._add('top_k', {'X': [x], 'K': [k_input]}, [('Out', False, False), ('Indices', True, False)], {'k': k})  # type: ignore[no-any-return]

    def top_k_v2(self, x: Operand, k_input: "Operand | None" = None, *, k: int | None = None, axis: int | None = None, largest: bool | None = None, sorted: bool | None = None) -> tuple[Variable, Variable]:
        """The k largest or smallest elements along an axis. Equal elements keep their order, and
        NaN counts as the largest.

        x: Any tensor.
        k_input: One value that replaces `k`.
        k: How many to keep. Default: 1.
        axis: The axis. Default: -1.
        largest: If false, the smallest. Default: true.
        sorted: Has no effect: the result is always sorted. Default: true.
        Returns Out: The elements.
        Returns Indices: Their positions along the axis, as int64.
        """
        return self._add('top_k_v2', {'X': [x], 'K': [k_input]}, [('Out', False, False), ('Indices', True, False)], {'k': k, 'axis': axis, 'largest': largest, 'sorted': sorted})  # type: ignore[no-any-return]

    def transpose2(self, x: Operand, *, axis: Sequence[int] | None = None, data_format: str | None = None) -> Variable:
        """Permutes a tensor's dimensions.

        x: Any tensor.
        axis: The permutation; if empty, the dimensions are reversed. Default: [].
        data_format: Unused. Default: 'AnyLayout'.
        Returns Out: Dimension i is X's dimension axis[i].
        """
        return self._add('transpose2', {'X': [x]}, [('Out', False, False)], {'axis': axis, 'data_format': data_format})  # type: ignore[no-any-return]

    def tril_triu(self, x: Operand, *, diagonal: int | None = None, lower: bool | None = None) -> Variable:
        """Keeps a triangle of each matrix, and makes the rest 0.

        x: Matrices, in the last two dimensions.
        diagonal: The last one kept; above the main one if positive. Default: 0.
        lower: Keeps the lower triangle, not the upper. Default: false.
        Returns Out: Of X's shape.
        """
        return self._add('tril_triu', {'X': [x]}, [('Out', False, False)], {'diagonal': diagonal, 'lower': lower})  # type: ignore[no-any-return]

    def trilinear_interp_v2(self, x: Operand, out_size: "Operand | None" = None, size_tensor: Sequence[Operand] = (), scale_input: "Operand | None" = None, *, out_h: int | None = None, out_w: int | None = None, out_d: int | None = None, interp_method: str | None = None, align_corners: bool | None = None, align_mode: int | None = None, scale: Sequence[float] | None = None, data_layout: str | None = None) -> Variable:
        """Resizes by trilinear interpolation. The size comes from the first that is given of
        SizeTensor, OutSize, Scale, `scale`, and `out_d`, `out_h` and `out_w`.

        x: A batch of images.
        out_size: The output's spatial size.
        size_tensor: The same, one tensor per axis.
        scale_input: Replaces `scale`.
        out_h: The output's height. Default: -1.
        out_w: The output's width. Default: -1.
        out_d: The depth of an output volume. Default: -1.
        interp_method: Repeats the op's name. Default: 'trilinear'.
        align_corners: The corner pixels keep their values. Default: true.
        align_mode: For linear methods without align_corners: 0 samples pixel centres. Default: 1.
        scale: One factor, or one for each axis. Default: [].
        data_layout: Whether the channels come second or last. Default: 'NCHW'.
        Returns Out: Images in X's format.
        """
        return self._add('trilinear_interp_v2', {'X': [x], 'OutSize': [out_size], 'SizeTensor': size_tensor, 'Scale': [scale_input]}, [('Out', False, False)], {'out_h': out_h, 'out_w': out_w, 'out_d': out_d, 'interp_method': interp_method, 'align_corners': align_corners, 'align_mode': align_mode, 'scale': scale, 'data_layout': data_layout})  # type: ignore[no-any-return]

    def trunc(self, x: Operand) -> Variable:
        """Rounds toward zero.

        x: Any tensor.
        Returns Out: Of X's shape.
        """
        return self._add('trunc', {'X': [x]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def type_empty_stack(self, x: Operand, *, dtype: int | str | None = None, item_shape: Sequence[int] | None = None) -> Variable:
        """Gives a type to what a loop has stacked in no iterations.

        x: An output in slot Stacked of `loop`.
        dtype: An item's dtype. Default: 5.
        item_shape: An item's shape. Default: [].
        Returns Out: X, unless its shape is [0].
        """
        return self._add('type_empty_stack', {'X': [x]}, [('Out', False, False)], {'dtype': dtype, 'item_shape': item_shape})  # type: ignore[no-any-return]

    def unbind(self, x: Operand, *, axis: int | None = None, pieces: int | None = None) -> list[Variable]:
        """Takes a tensor apart along an axis.

        x: Any tensor.
        axis: The axis to remove. Default: 0.
        pieces: How many tensors a list of results has.
        Returns Out: One tensor, without that axis, per entry.
        """
        return self._add('unbind', {'X': [x]}, [('Out', False, True)], {'axis': axis}, pieces)  # type: ignore[no-any-return]

    def unfold(self, x: Operand, *, strides: Sequence[int] | None = None, paddings: Sequence[int] | None = None, dilations: Sequence[int] | None = None, kernel_sizes: Sequence[int]) -> Variable:
        """Lays each window of an image out as a column.

        x: A batch of [N,C,H,W] images.
        strides: The step down and across. Default: [1,1].
        paddings: [height, width], or [top, left, bottom, right]. Default: [0,0].
        dilations: The distance between the kernel's taps. Default: [1,1].
        kernel_sizes: The window's [height, width].
        Returns Y: [batch, channels * taps, windows].
        """
        return self._add('unfold', {'X': [x]}, [('Y', False, False)], {'strides': strides, 'paddings': paddings, 'dilations': dilations, 'kernel_sizes': kernel_sizes})  # type: ignore[no-any-return]

    def unfold_nd(self, x: Operand, *, kernel_shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, auto_pad: str | None = None) -> Variable:
        """Lays each window of an image of any rank out as a column.

        x: [batch, channels, spatial dimensions...].
        kernel_shape: The window's size along each spatial axis. Default: [].
        strides: The step along each axis; 1 if empty. Default: [].
        dilations: The distance between taps along each axis; 1 if empty. Default: [].
        pads: The padding before each axis, then after each; 0 if empty. Default: [].
        auto_pad: NOTSET uses `pads`. VALID pads nothing. The others pad so that only the stride
            changes the size, with an odd cell last (UPPER) or first (LOWER). Default: 'NOTSET'.
        Returns Y: [batch, channels * taps, windows].
        """
        return self._add('unfold_nd', {'X': [x]}, [('Y', False, False)], {'kernel_shape': kernel_shape, 'strides': strides, 'dilations': dilations, 'pads': pads, 'auto_pad': auto_pad})  # type: ignore[no-any-return]

    def unique(self, x: Operand, *, axis: Sequence[int] | None = None, is_sorted: bool | None = None, dtype: int | str | None = None, return_index: bool | None = None, return_inverse: bool | None = None, return_counts: bool | None = None) -> tuple[Variable, Variable, Variable, Variable]:
        """The distinct elements, or the distinct entries along an axis. All NaNs are one.

        x: Any tensor.
        axis: The axis; if empty, X is one list. Default: [].
        is_sorted: Out ascends, else it is in order of first occurrence. Default: false.
        dtype: Of the other outputs. Default: 3.
        return_index: Unused: every output that is named is computed. Default: false.
        return_inverse: Unused: every output that is named is computed. Default: false.
        return_counts: Unused: every output that is named is computed. Default: false.
        Returns Out: Each distinct entry, once.
        Returns Indices: Where each first occurs in X.
        Returns Index: For each entry of X, its place in Out.
        Returns Counts: How often each occurs.
        """
        return self._add('unique', {'X': [x]}, [('Out', False, False), ('Indices', True, False), ('Index', True, False), ('Counts', True, False)], {'axis': axis, 'is_sorted': is_sorted, 'dtype': dtype, 'return_index': return_index, 'return_inverse': return_inverse, 'return_counts': return_counts})  # type: ignore[no-any-return]

    def unsqueeze2(self, x: Operand, axes_tensor: "Operand | None" = None, axes_tensor_list: Sequence[Operand] = (), *, axes: Sequence[int] | None = None, axes_of_output: bool | None = None) -> Variable:
        """Inserts dimensions of size 1.

        x: Any tensor.
        axes_tensor: Replaces `axes`.
        axes_tensor_list: One tensor per axis; replaces AxesTensor and `axes`.
        axes: Where to insert, one after another. Default: [].
        axes_of_output: `axes` are positions in Out, in any order, as in ONNX. Paddle has no such
            attribute. Default: false.
        Returns Out: X's elements, in the same order.
        """
        return self._add('unsqueeze2', {'X': [x], 'AxesTensor': [axes_tensor], 'AxesTensorList': axes_tensor_list}, [('Out', False, False)], {'axes': axes, 'axes_of_output': axes_of_output})  # type: ignore[no-any-return]

    def unstack(self, x: Operand, *, axis: int | None = None, num: int | None = None, pieces: int | None = None) -> list[Variable]:
        """Takes a tensor apart along an axis.

        x: Any tensor.
        axis: The axis to remove. Default: 0.
        num: Unused. Default: 0.
        pieces: How many tensors a list of results has.
        Returns Y: One tensor, without that axis, per entry.
        """
        return self._add('unstack', {'X': [x]}, [('Y', False, True)], {'axis': axis, 'num': num}, pieces)  # type: ignore[no-any-return]

    def where(self, condition: Operand, x: Operand, y: Operand) -> Variable:
        """X where Condition holds, and Y elsewhere.

        condition: A bool tensor.
        x: Any tensor.
        y: Of X's dtype.
        Returns Out: Of the shape to which all three broadcast.
        """
        return self._add('where', {'Condition': [condition], 'X': [x], 'Y': [y]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def where_index(self, condition: Operand) -> Variable:
        """The positions of the elements that are not 0.

        condition: Any tensor.
        Returns Out: int64 [count, rank], in row-major order.
        """
        return self._add('where_index', {'Condition': [condition]}, [('Out', False, False)], {})  # type: ignore[no-any-return]

    def yolo_box(self, x: Operand, img_size: Operand, *, anchors: Sequence[int], class_num: int | None = None, conf_thresh: float | None = None, downsample_ratio: int | None = None, clip_bbox: bool | None = None, scale_x_y: float | None = None, iou_aware: bool | None = None, iou_aware_factor: float | None = None) -> tuple[Variable, Variable]:
        """Decodes a YOLOv3 head into boxes and class scores.

        x: [N, anchors * (5 + classes), H, W], after one more channel per anchor if `iou_aware`.
        img_size: [N, 2]: each image's height and width.
        anchors: The width and height of each anchor in turn.
        class_num: The number of classes. Default: 1.
        conf_thresh: Less confident boxes are all zeros. Default: 0.01.
        downsample_ratio: Input pixels per cell. Default: 32.
        clip_bbox: Clip the boxes to the image. Default: true.
        scale_x_y: Stretches a centre's range about its cell. Default: 1.
        iou_aware: X predicts each box's overlap too. Default: false.
        iou_aware_factor: The overlap's weight in the confidence. Default: 0.5.
        Returns Boxes: [N, anchors * H * W, 4] corners, in pixels.
        Returns Scores: [N, anchors * H * W, classes].
        """
        return self._add('yolo_box', {'X': [x], 'ImgSize': [img_size]}, [('Boxes', False, False), ('Scores', True, False)], {'anchors': anchors, 'class_num': class_num, 'conf_thresh': conf_thresh, 'downsample_ratio': downsample_ratio, 'clip_bbox': clip_bbox, 'scale_x_y': scale_x_y, 'iou_aware': iou_aware, 'iou_aware_factor': iou_aware_factor})  # type: ignore[no-any-return]
