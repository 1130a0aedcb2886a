"""Runs a case through a server."""

import opserve
from tests.support.harness.compare import relative_error
from tests.zoo.case import Array, Case


def _error(actual: Array, expected: Array) -> float:
    if actual.dtype != expected.dtype:
        raise ValueError(f"the type is {actual.dtype}, not {expected.dtype}")
    error = relative_error(actual, expected)
    # A NaN would get lost in max().
    return error if error >= 0 else float("inf")


def errors_of(case: Case, client: opserve.Client) -> list[float]:
    """For each sample, the relative L2 error of its worst output."""
    model = client.load(case.model)
    try:
        errors = []
        for sample in case.samples:
            result = model.run(sample.feeds)
            pairs = zip(model.outputs, sample.expected, strict=True)
            errors.append(max(_error(result[name], expected) for name, expected in pairs))
        return errors
    finally:
        model.unload()
