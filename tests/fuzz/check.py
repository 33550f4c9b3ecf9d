"""What optimizing a random model must keep."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import onnx
from support import interface, transform

from fuzz import runtime
from fuzz.onnx_graphs import generate

GENERATING, ORIGINAL = "generating", "running the original"


class Unrunnable(Exception):
    """The generated model is at fault, not the optimizer."""


class Mismatch(AssertionError):
    def __init__(self, output, turn, difference):
        super().__init__(f"output {output} under feed {turn}: {difference}")
        self.output, self.turn = output, turn


@dataclass
class Trial:
    """How far the check of one seed has come."""

    seed: int
    stage: str = GENERATING
    accepted: int = 0
    rejected: int = 0
    rules: Counter = field(default_factory=Counter)
    failure: str | None = None

    @property
    def runnable(self):
        return self.stage not in (GENERATING, ORIGINAL)


def check(seed, preset=None):
    """Optimize the seed's model, hold the result to the original, and return the rules applied."""
    trial = Trial(seed)
    for _ in stages(trial, *generate(seed), preset):
        pass
    return trial.rules


def stages(trial, model, feeds, preset=None, skip=()):
    """Check a model, and yield before each stage so that a crash in it can be told apart."""
    trial.stage = ORIGINAL
    yield
    before, expected = _original(model, feeds)
    trial.accepted, trial.rejected = len(expected), len(feeds) - len(expected)

    trial.stage = "optimizing"
    yield
    result = transform(model, preset=preset, skip=skip)
    trial.rules = result.rules

    trial.stage = "checking the result"
    yield
    onnx.checker.check_model(result.proto, full_check=True)
    after = runtime.session(result.proto)
    assert _interface(after) == _interface(before), "the interface changed"
    for turn, wanted in expected.items():
        for output, a, b in zip(
            model.graph.output, after.run(None, feeds[turn]), wanted, strict=True
        ):
            if problem := difference(a, b, exact=preset == "exact"):
                raise Mismatch(output.name, turn, problem)

    trial.stage = "optimizing again"
    yield
    again = transform(result.proto, preset=preset, skip=skip).rules
    assert not again, f"a second run applies {', '.join(sorted(again))}"


def _original(model, feeds):
    try:
        onnx.checker.check_model(model, full_check=True)
        runner = runtime.session(model)
    except (
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        *runtime.REFUSALS,
    ) as error:
        raise Unrunnable(error) from error
    results = {turn: runtime.results(runner, feed) for turn, feed in enumerate(feeds)}
    results = {turn: outputs for turn, outputs in results.items() if outputs is not None}
    if not results:
        raise Unrunnable("every feed is rejected")
    return runner, results


def _interface(runner):
    return interface(runner), sorted(
        (v.name, v.type) for v in runner.get_overridable_initializers()
    )


def difference(actual, expected, exact=False):
    """How two results differ, or None."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return (
            f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
        )
    if actual.tobytes() == expected.tobytes():
        return None
    if exact or expected.dtype.kind != "f":
        wrong = actual != expected
        if not wrong.any():
            return "the sign of a zero differs"
    else:
        # Operands are about 1 or more, and so is the scale of rounding even where they cancel.
        scale = max(1.0, float(np.abs(expected).max()))
        tolerance = 4e-3 if expected.dtype == np.float16 else 3e-5
        wrong = ~(np.abs(actual.astype(float) - expected) <= tolerance * scale)
        if not wrong.any():
            return None
    return f"{actual[wrong][0]!s} instead of {expected[wrong][0]!s} ({wrong.sum()} of {wrong.size} differ)"
