"""Runs a session again and again, with and without clocks in it."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.profiling import accounting
from armnn_cli.profiling.collecting import Collector
from armnn_cli.profiling.records import Benchmark, Latency, Profile, Row
from armnn_cli.runtime import Session

WARM_UP_S = 0.2
MEASURE_S = 1.0
MIN_RUNS, MAX_RUNS = 7, 2000
TURN_MS = 5.0
"""Profiled and unprofiled runs take turns of this length, so that the machine's noise hits both alike."""


def benchmark_session(session: Session, arrays: Sequence[Any] = (), runs: int | None = None) -> Benchmark:
    """Time `runs` runs after a warm-up; by default a second's worth. The state is left as it was."""
    with session.preserved_state():
        timer = _Timer(session, arrays, runs)
        while timer.wanted():
            timer.time_runs(1)
    return timer.result()


def profile_session(session: Session, arrays: Sequence[Any] = (), runs: int | None = None) -> Profile:
    """As `benchmark_session`, with as many profiled runs again."""
    with session.preserved_state():
        timer = _Timer(session, arrays, runs)
        collector = Collector(timer.plan)
        session.trace(*timer.arrays)  # The clocks need a warm-up too.
        while wanted := timer.wanted():
            turn = min(wanted, timer.runs_per_turn)
            # Cores idle while events are collected, so the next run is slow. It counts for neither side.
            session.run(*timer.arrays)
            timer.time_runs(turn)
            collector.add([session.trace(*timer.arrays) for _ in range(turn)])

    plan = timer.plan
    ceilings = {backend.id: backend.ceilings() for backend in accounting.running_backends(plan)}
    parts, timeline = collector.summarise(ceilings)
    rows = [part for part in parts if isinstance(part, Row)]
    return Profile(
        **vars(timer.result()),
        layers=rows,
        overheads=[part for part in parts if not isinstance(part, Row)],
        timeline=timeline,
        profiled_ms=np.array(collector.totals_ms),
        folded=accounting.folded_operators(plan),
        not_run=accounting.unused_operators(plan, rows),
        fallbacks=accounting.fallbacks(plan),
        ceilings=ceilings,
        layer_ids=accounting.layer_ids(plan),
        arena_bytes=plan.footprint.arena,
        weight_bytes=plan.footprint.weights,
    )


class _Timer:
    """Times unprofiled runs. Making one takes the first run and the warm-up."""

    def __init__(self, session: Session, arrays: Sequence[Any], runs: int | None) -> None:
        if runs is not None and runs < 1:
            raise InputError(f"cannot measure {runs} runs")
        if not arrays and session.assignment.entry.awaits_shapes:
            raise InputError("the model leaves a size free; give arrays, or load it with input_shapes")
        self._session, self._runs = session, runs
        self.arrays = arrays or session.input_arrays()
        self.plan = session.plan_for(*self.arrays)
        self._first_ms = self._time_run()
        self.runs_per_turn = max(int(TURN_MS / self._warm_up()), 1)
        self._samples_ms: list[float] = []
        self._deadline = perf_counter() + MEASURE_S

    def wanted(self) -> int:
        """How many more runs to time, at most."""
        target = self._runs or (MAX_RUNS if perf_counter() < self._deadline else MIN_RUNS)
        return max(target - len(self._samples_ms), 0)

    def time_runs(self, count: int) -> None:
        self._samples_ms += [self._time_run() for _ in range(count)]

    def result(self) -> Benchmark:
        plan = self.plan
        return Benchmark(
            model=accounting.model_name(self._session),
            devices={backend.id: backend.device_name for backend in accounting.running_backends(plan)},
            runs=len(self._samples_ms),
            latency_ms=Latency.of(np.array(self._samples_ms)),
            load_ms=plan.parse_ms + plan.optimize_ms + plan.compile_ms,
            parse_ms=plan.parse_ms,
            optimize_ms=plan.optimize_ms,
            compile_ms=plan.compile_ms,
            first_ms=self._first_ms,
        )

    def _warm_up(self) -> float:
        """Returns the time of its last run."""
        deadline = perf_counter() + WARM_UP_S
        for _ in range(self._runs or MAX_RUNS):
            last_ms = self._time_run()
            if perf_counter() > deadline:
                break
        return last_ms

    def _time_run(self) -> float:
        start = perf_counter()
        self._session.run(*self.arrays)
        return (perf_counter() - start) * 1e3
