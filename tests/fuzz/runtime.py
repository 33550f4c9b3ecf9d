"""ONNX Runtime, set up for many small models."""

import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as state

#: What ONNX Runtime raises for a model or an input set that it does not accept.
REFUSALS = (
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.NotImplemented,
    state.RuntimeException,
    RuntimeError,
)


def session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    # Buffers are reused between axes of one name, which fails when their sizes differ.
    options.enable_mem_reuse = False
    return ort.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )


def results(runner, feed):
    """The outputs for one input set, or None if it is refused."""
    try:
        return runner.run(None, feed)
    except REFUSALS:
        return None
