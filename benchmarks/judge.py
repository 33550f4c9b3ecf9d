"""Judges a result with ONNX's checker and ONNX Runtime. It uses nothing of graphopt's."""

import statistics
import time

import numpy as np
import onnx
import onnxruntime as ort

_LEVELS = ort.GraphOptimizationLevel


def _operators(nodes):
    for node in nodes:
        yield node.op_type
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _operators(graph.node)


def node_count(path):
    """Through subgraphs and functions, with Constant left out."""
    model = onnx.load(path, load_external_data=False)
    bodies = (model.graph, *model.functions)
    return sum(op != "Constant" for body in bodies for op in _operators(body.node))


def input_sets(source):
    return [dict(np.load(path)) for path in sorted(source.parent.glob(f"{source.stem}.*.npz"))]


def _session(path, level):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(str(path), options)


def behaviour(path, feeds):
    """The interface, the metadata and the outputs, with the runtime's own optimizer off."""
    session = _session(path, _LEVELS.ORT_DISABLE_ALL)
    interface = [(v.name, v.type) for v in (*session.get_inputs(), *session.get_outputs())]
    outputs = [array for feed in feeds for array in session.run(None, feed)]
    return interface, session.get_modelmeta().custom_metadata_map, outputs


def _same(expected, actual):
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return False
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return np.allclose(expected, actual, rtol=1e-3, atol=1e-4 * scale + 1e-6, equal_nan=True)


def verdict(result, feeds, expected):
    try:
        onnx.checker.check_model(str(result), full_check=True)
        interface, metadata, outputs = behaviour(result, feeds)
    except Exception:
        return "invalid"
    if interface != expected[0]:
        return "interface"
    if not all(map(_same, expected[2], outputs)):
        return "wrong"
    return "ok" if expected[1].items() <= metadata.items() else "metadata"


def latencies(paths, feed, seconds=1.0):
    """Median milliseconds with all of the runtime's optimizations on. The models take turns."""
    sessions = {name: _session(path, _LEVELS.ORT_ENABLE_ALL) for name, path in paths.items()}
    times = {name: [] for name in paths}
    deadline = time.perf_counter() + seconds * len(paths)
    while len(next(iter(times.values()))) < 8 or time.perf_counter() < deadline:
        for name, session in sessions.items():
            start = time.perf_counter()
            session.run(None, feed)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(samples[1:]) for name, samples in times.items()}
