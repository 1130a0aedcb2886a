"""Random graphs give the reference kernels' answer on every path, under --check-memory.

That also holds with a NaN in a feed. With an outlier in its place, the elements that the NaN did
not reach must not change.

OPSERVE_TEST_GRAPHS=FIRST:END runs other seeds than the usual few; with -s it prints the counts.
"""

import os
import re
from collections import Counter
from contextlib import ExitStack, contextmanager

import numpy as np

import opserve
from tests.integration.compiler.random_graphs import AIMS, Graph
from tests.support.harness.server import Server
from tests.support.onnx_cases import save_model

USUAL_SEEDS = range(len(AIMS))
# Relative to an output's largest element, or to 1, which is the size of the inputs.
TOLERANCE = 1e-4
SPREAD = 1e-3  # Relative to an output's root mean square.
SEEDS_PER_SERVER = 50
OUTLIERS = (-3.4e38, 1e9, 1e6, -1e4, np.inf, -np.inf)
MUST_RUN = {
    *("attention", "layer_norm", "residual_layer_norm", "channel_gate", "interleave", "shuffle"),
    *("concat_enlarged", "conv_block", "simd/winograd", "simd/strassen", "onednn/conv"),
    *("onednn/matmul", "onednn/reorder", "nhwc", "nChw8c", "nChw16c"),
}


@contextmanager
def loaded(server, path):
    model = server.client.load(path)
    try:
        yield model
    finally:
        model.unload()


class Comparison:
    """Compares one graph's runs with the reference. `counts` tallies what has run."""

    def __init__(self, graph, model, counts):
        self.feeds, self.counts = graph.feeds, counts
        self.random = graph.random
        self.expected = model.run(self.feeds, reference=True)
        assert all(np.isfinite(x).all() for x in self.expected.values())
        self.probes = []
        # A fed filter is left alone: kernels may multiply it by the padding's zeros, or not.
        filters = {node.input[1] for node in graph.nodes if node.op_type == "Conv"}
        names = [x for x, y in self.feeds.items() if y.dtype == np.float32 and y.size > 0]
        for name in self.random.permutation([x for x in names if x not in filters])[:2]:
            self.add_probes(model, str(name))

    def add_probes(self, model, name):
        """Each is feeds, and for each output its values and where they are known."""
        index = self.random.integers(self.feeds[name].size)

        def planted(value):
            data = self.feeds[name].copy()
            data.flat[index] = value
            return self.feeds | {name: data}

        with_nan = model.run(planted(np.nan), reference=True)
        self.probes.append((planted(np.nan), {x: (y, True) for x, y in with_nan.items()}))
        feeds = planted(self.random.choice(OUTLIERS))
        # A model may replace NaN, so the reference must confirm that the outlier has no effect.
        with_outlier = model.run(feeds, reference=True)
        spared = {
            x: (y, (with_nan[x] == y) & (with_outlier[x] == y)) for x, y in self.expected.items()
        }
        self.probes.append((feeds, spared))

    def run_probes(self, model, path, **options):
        for feeds, outputs in self.probes:
            result = model.run(feeds, **options)
            for name, (expected, known) in outputs.items():
                bound = SPREAD * np.sqrt(
                    np.square(self.expected[name]).sum() / (expected.size or 1)
                )
                bound = max(bound, TOLERANCE)
                close = np.isclose(result[name], expected, rtol=0, atol=bound, equal_nan=True)
                wrong = np.count_nonzero(~close & known)
                assert wrong == 0, f"{path}: a probe spoils {wrong} of {name} on {result.tactics}"

    def run(self, model, path, **options):
        result = model.run(self.feeds, profile=True, **options)
        for name, expected in self.expected.items():
            actual, bound = result[name], TOLERANCE * np.abs(expected).max(initial=1)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), path
            error = np.abs(actual - expected).max(initial=0)
            assert error <= bound, f"{path}: {name} is off by {error}\n" + "\n".join(
                f"{step.tactic} on {step.problem}" for step in result.steps
            )
        self.run_probes(model, path, **options)
        self.counts[f"{path} runs"] += 1
        for step in result.steps:
            self.counts.update({step.problem.split()[0], step.tactic.split("(")[0]})
            self.counts.update(set(re.findall(r"nhwc|nChw\d+c", step.tactic)))
        return result.steps

    def run_every_tactic(self, client, model, steps):
        """Each round pins an untried tactic to every problem, so the layouts mix as well."""
        untried = {}
        while True:
            for step in steps:
                if step.problem not in untried:
                    tactics = [x.tactic for x in client.explain(step.problem).candidates]
                    tactics = [x for x in tactics if not x.startswith("reference/")]
                    untried[step.problem] = self.random.permutation(tactics).tolist()
                if step.tactic in untried[step.problem]:
                    untried[step.problem].remove(step.tactic)
            pins = {x.problem: None for x in steps if untried[x.problem]}
            pins = {problem: untried[problem].pop() for problem in pins}
            if not pins:
                return
            with ExitStack() as stack:
                for problem, tactic in pins.items():
                    rule = client.pin(tactic, problem=problem, reason="differential test")
                    stack.callback(client.remove_rule, rule)
                steps = self.run(model, "pinned")
            assert all(pins.get(x.problem, x.tactic) == x.tactic for x in steps), pins


def compare_paths(seed, untuned, tuned, folder, counts):
    graph = Graph(seed)
    path = save_model(folder / "net.onnx", graph.nodes, graph.feeds, graph.outputs, graph.weights)
    with loaded(untuned, path) as model:
        comparison = Comparison(graph, model, counts)
        steps = comparison.run(model, "default")
        for backend in ("CPU", "ONEDNN"):
            comparison.run(model, backend, backend=backend)
        comparison.run_every_tactic(untuned.client, model, steps)
    with loaded(tuned, path) as model:
        comparison.run(model, "tuned")


def test_every_path_gives_the_reference_answer(tmp_path):
    asked = os.environ.get("OPSERVE_TEST_GRAPHS")
    seeds = range(*map(int, asked.split(":"))) if asked else USUAL_SEEDS
    groups = {}
    for seed in seeds:
        groups.setdefault((seed // (3 * SEEDS_PER_SERVER), 1 + seed % 3), []).append(seed)
    counts, failures = Counter(), []
    for (part, threads), group in groups.items():
        flags = ("--check-memory", f"--threads={threads}", "--warm-shapes=0")
        folder = tmp_path / f"{part}-{threads}"
        with (
            Server(folder / "untuned", "--tuning=off", *flags) as untuned,
            Server(folder / "tuned", "--tuning=blocking", *flags) as tuned,
        ):
            for seed in group:
                try:
                    compare_paths(seed, untuned, tuned, tmp_path, counts)
                except (AssertionError, opserve.Error) as error:
                    failures.append(f"seed {seed}: {error}")
                    print(failures[-1], flush=True)
            failures += re.findall(r".*is excluded from.*", tuned.log())
    print(f"{len(seeds)} graphs:", dict(sorted(counts.items())))
    assert not failures, "\n".join(failures)
    assert asked or MUST_RUN - counts.keys() == set()
