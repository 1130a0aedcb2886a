"""Reads Paddle's own objects. Paddle is imported only by a program that has passed us one."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from opserve._errors import invalid_argument
from opserve._tensors import Array

_PIR_SOURCES = ("pd_op.data", "pd_op.feed")


def is_paddle_object(value: object) -> bool:
    return str(type(value).__module__).startswith("paddle.base.") and not hasattr(value, "ByteSize")


def whole_program(source: Any) -> Any:
    """The Program that `source` stands for, if OpDescs alone cannot describe it. Else None."""
    if isinstance(source, list | tuple) and source and hasattr(source[0], "get_parent_block"):
        block = source[0].get_parent_block()
        if len(source) != len(block.ops):
            raise invalid_argument(
                "Paddle 3's operations are not OpDescs: pass their whole Program"
            )
        return block.program
    is_program = is_paddle_object(source) and hasattr(source, "global_block")
    return source if is_program and (not hasattr(source, "desc") or source.num_blocks > 1) else None


def descs_of(source: Any) -> list[Any]:
    """The OpDescs of a Program, a Block, an Operator or an OpDesc."""
    block = source.global_block() if hasattr(source, "global_block") else source
    return [getattr(op, "desc", op) for op in getattr(block, "ops", [block])]


def weights_of(descs: list[Any], known: set[str]) -> dict[str, Array]:
    """Copies from the current scope the persistent variables that the ops read, but not `known`."""
    import paddle  # noqa: PLC0415 - optional

    weights = {}
    known = set(known)
    for desc in descs:
        for name in desc.input_arg_names() if desc.type() != "feed" else ():
            block = desc.block()
            declared = block.find_var_recursive(name.encode()) if block else None
            if name in known or declared is None or not declared.persistable():
                continue
            held = paddle.static.global_scope().find_var(name)
            if held is None or not held.get_tensor()._is_initialized():
                raise invalid_argument(
                    f"op {desc.type()!r}: the weight {name!r} has no value in Paddle's scope; "
                    "run the startup program, or pass it in constants"
                )
            weights[name] = np.array(held.get_tensor())
            known.add(name)
        known.update(desc.output_arg_names())
    return weights


def _pir_ends(program: Any) -> tuple[list[Any], list[Any]]:
    ops = program.global_block().ops
    fetched = [op.operand_source(0) for op in ops if op.name() == "pd_op.fetch"]
    computing = (op for op in ops if op.num_operands() and op.num_results())
    unread = [op.result(0) for op in computing if all(x.use_empty() for x in op.results())]
    return [op.result(0) for op in ops if op.name() in _PIR_SOURCES], fetched or unread


def _legacy_ends(program: Any, fetch: tuple[str, ...]) -> tuple[list[Any], list[Any]]:
    block = program.global_block()
    fed = [op.output("Out")[0] for op in block.ops if op.type == "feed"]
    fed = fed or [name for name, variable in block.vars.items() if variable.is_data]
    fetched = list(fetch) or [op.input("X")[0] for op in block.ops if op.type == "fetch"]
    if not fetched or not all(map(block.has_var, fetched)):
        raise invalid_argument(f"fetch is {fetched}: it must name the Program's results")
    return [block.var(name) for name in fed], [block.var(name) for name in fetched]


def saved_files(program: Any, fetch: tuple[str, ...]) -> dict[str, bytes]:
    """The files that Paddle saves for a Program, with the weights of the current scope."""
    import paddle  # noqa: PLC0415 - optional

    is_legacy = hasattr(program, "desc")
    guard = paddle.pir_utils.OldIrGuard if is_legacy else paddle.pir_utils.IrGuard
    with tempfile.TemporaryDirectory() as folder, guard():
        # Saving adds ops to the program that it is given.
        copy = program.clone()
        ends = _legacy_ends(copy, fetch) if is_legacy else _pir_ends(copy)
        executor = paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(f"{folder}/model", *ends, executor, program=copy)
        files = sorted(Path(folder).iterdir(), key=lambda file: file.suffix == ".pdiparams")
        return {file.name: file.read_bytes() for file in files if file.suffix != ".info"}
