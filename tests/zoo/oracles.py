"""Runs a model's file in the runtime that it was made for, on one thread.

Graph optimisations are off, except for models with 8-bit products.
"""

from pathlib import Path

from tests.zoo.case import Array, Feeds, Oracle


def paddle_oracle(program: Path) -> Oracle:
    from paddle import inference  # noqa: PLC0415 - slow to import, and not in every runtime

    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.set_cpu_math_library_num_threads(1)
    predictor = inference.create_predictor(config)

    def run(feeds: Feeds) -> list[Array]:
        for name, value in feeds.items():
            predictor.get_input_handle(name).copy_from_cpu(value)
        predictor.run()
        return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]

    return run


def onnx_oracle(model: Path, *, eight_bits: bool = False) -> Oracle:
    import onnxruntime  # noqa: PLC0415 - not in every runtime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    if eight_bits:
        # Without VNNI the products saturate unless this is set, and ONNX Runtime applies it only
        # from the extended level of graph optimisation.
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda feeds: list(session.run(None, feeds))
