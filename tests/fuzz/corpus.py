"""The inputs from which the fuzzers start, and which the tests replay."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import numpy_helper

FOLDER = Path(__file__).with_name("corpus")
TARGETS = sorted(path.name for path in FOLDER.iterdir())


def own_inputs(target: str) -> Iterator[tuple[str, bytes]]:
    """Names and contents. A .cases file holds several inputs, with blank lines between them."""
    for path in sorted((FOLDER / target).iterdir()):
        content = path.read_bytes()
        if path.suffix != ".cases":
            yield path.name, content
            continue
        for index, case in enumerate(content.split(b"\n\n")):
            yield f"{path.stem}-{index}", case


def single_ops() -> Iterator[tuple[str, bytes]]:
    """Each line of the graphs is a problem's text too."""
    for name, graph in own_inputs("graph"):
        yield name, graph.splitlines()[0]


def onnx_node_tests() -> Iterator[tuple[str, bytes]]:
    """The small models of ONNX's own tests, with their shapes and indices as initializers."""
    cases = Path(onnx.__file__).parent / "backend/test/data/node"
    for path in sorted(cases.glob("*/model.onnx")):
        if "_expanded" in path.parent.name or path.stat().st_size > 4096:
            continue
        model = onnx.load(path)
        for index, given in enumerate(model.graph.input):
            if given.type.tensor_type.elem_type != onnx.TensorProto.INT64:
                continue
            saved = onnx.load_tensor(path.parent / f"test_data_set_0/input_{index}.pb")
            values = numpy_helper.to_array(saved)
            if values.size <= 64:
                model.graph.initializer.add(
                    name=given.name,
                    data_type=saved.data_type,
                    dims=saved.dims,
                    int64_data=values.ravel().tolist(),
                )
        yield path.parent.name, model.SerializeToString()


def write_seeds(target: str, folder: Path, borrowed: bool = False) -> list[Path]:
    inputs = dict(own_inputs(target))
    if borrowed and target == "onnx":
        inputs.update(onnx_node_tests())
    if borrowed and target == "problem_text":
        inputs.update((f"graph-{name}", text) for name, text in single_ops())
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in inputs.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in inputs]
