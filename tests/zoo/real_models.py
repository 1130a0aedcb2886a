"""The published models in $OPSERVE_TEST_MODELS. Those without weights get seeded ones."""

import json
import math
import os
import shutil
import struct
from pathlib import Path

import numpy as np

from tests.support.harness.compare import relative_error
from tests.zoo.case import Array, Case, UnavailableError, record
from tests.zoo.inputs import picture
from tests.zoo.oracles import onnx_oracle, paddle_oracle
from tests.zoo.weights import vector

# The gain of each one's convolutions, at which its signal neither fades nor saturates the output,
# and the shapes of its inputs.
_GRAPH_ONLY = {
    "ppocr_v4_rec": (1.55, [(2, 3, 48, 64), (1, 3, 48, 104)]),
    "slanet": (1.73, [(1, 3, 64, 64), (2, 3, 96, 128)]),
    "pir_ppocr_v5_det": (1.4, [(1, 3, 64, 64), (2, 3, 96, 128)]),
    "pir_ppocr_v5_rec": (1.65, [(2, 3, 48, 64), (1, 3, 48, 104)]),
}
_FLOAT32 = 5


def _parameter_shapes(program: Path) -> dict[str, list[int]]:
    if program.suffix == ".json":
        ops = json.loads(program.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
        return {op["A"][3]: op["O"]["TT"]["D"][1] for op in ops if op["#"] == "p"}
    from paddle.base.proto import framework_pb2  # noqa: PLC0415 - not in every runtime

    blocks = framework_pb2.ProgramDesc.FromString(program.read_bytes()).blocks
    return {
        x.name: list(x.type.lod_tensor.tensor.dims)
        for block in blocks
        for x in block.vars
        if x.persistable and x.type.HasField("lod_tensor")
    }


def _seeded(random: np.random.Generator, name: str, shape: list[int], gain: float) -> Array:
    """Paddle names a layer's factor w_0, and a batch norm's variance w_2."""
    if len(shape) < 2:
        return vector(random, shape, scales=name.endswith((".w_0", ".w_2")))
    if len(shape) == 2 or "transpose" in name:
        spread = shape[0] ** -0.5
    else:
        spread = gain * math.prod(shape[1:]) ** -0.5
    return random.normal(0, spread, shape).astype(np.float32)


def _write_weights(program: Path, gain: float) -> None:
    from paddle.base.proto import framework_pb2  # noqa: PLC0415 - not in every runtime

    random = np.random.default_rng(0)
    with program.with_suffix(".pdiparams").open("wb") as file:
        for name, shape in sorted(_parameter_shapes(program).items()):
            desc = framework_pb2.VarType.TensorDesc(data_type=_FLOAT32, dims=shape)
            file.write(struct.pack("<IQIi", 0, 0, 0, desc.ByteSize()) + desc.SerializeToString())
            file.write(_seeded(random, name, shape, gain).tobytes())


def _rounding_case(program: Path, pictures: list[Array]) -> Case:
    """Its limit is how far Paddle moves from itself when the input changes in its last bits.

    An activation then rounds to the other step, and that spreads through the later layers.
    """
    oracle = paddle_oracle(program)
    case = record(program, oracle, [{"x": x} for x in pictures])
    case.limit = max(
        relative_error(oracle({"x": x * np.float32(1 + nudge * 1e-6)})[0], sample.expected[0])
        for x, sample in zip(pictures, case.samples, strict=True)
        for nudge in (-4, -2, -1, 1, 2, 4)
    )
    return case


def export(model: str, folder: Path) -> Case:
    root = os.environ.get("OPSERVE_TEST_MODELS")
    if not root:
        raise UnavailableError("OPSERVE_TEST_MODELS does not name a folder of real models")
    source = Path(root).resolve() / model.removesuffix("_onnx")
    is_onnx = model.endswith("_onnx")
    suffixes = (".onnx",) if is_onnx else (".pdmodel", ".json")
    program = next((x for x in source.glob("*") if x.suffix in suffixes), None)
    if program is None:
        raise FileNotFoundError(f"{source} holds no {' or '.join(suffixes)} file")
    if model in _GRAPH_ONLY:
        gain, shapes = _GRAPH_ONLY[model]
        program = shutil.copyfile(program, folder / program.name)
        _write_weights(program, gain)
        pictures = [picture(*shape) for shape in shapes]
    elif source.name == "openseeface_det":
        return record(
            program, onnx_oracle(program), [{"input": picture(n, 3, 224, 224)} for n in (1, 2)]
        )
    elif source.name == "ppocr_v2_cls_slim":
        return _rounding_case(program, [picture(1, 3, 48, 192), picture(3, 3, 48, 160)])
    elif source.name == "ppocr_v2_cls":
        # It is so sure about real text that its probabilities would hide an error.
        pictures = [np.load(source / "input.npy"), picture(3, 3, 48, 160)]
    else:
        whole = np.load(source / "input.npy")
        part = whole[:1, :, :128, :160]
        pictures = [whole, np.concatenate([part, part[..., ::-1], part[..., ::-1, :]])]
    oracle = onnx_oracle(program) if is_onnx else paddle_oracle(program)
    return record(program, oracle, [{"x": x} for x in pictures])
