"""One pass over the samples: run each, and deal with its result or its fault."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, repeat

from armnn_cli.cli import console
from armnn_cli.cli.debugging import Debugger
from armnn_cli.cli.failures import CheckFailed
from armnn_cli.cli.results import Results
from armnn_cli.cli.running import Burst, Inference, Outcome, run_one, run_timed, run_together
from armnn_cli.cli.samples import Sample
from armnn_cli.cli.settings import Settings
from armnn_cli.errors import InputError
from armnn_cli.runtime import Session
from armnn_cli.tensor_io.spec import AskForOption
from armnn_cli.text import counted


class Job:
    def __init__(self, session: Session, settings: Settings, results: Results, debugger: Debugger) -> None:
        self._session, self._settings, self._results, self._debugger = session, settings, results, debugger
        self._workers = max(settings.workers, 1)
        if session.stateful and self._workers > 1:
            console.note("the model keeps state, so its inferences run one at a time despite -P")
            self._workers = 1
        self._is_repeating = False
        self._position = self._faults = self._slow_runs = 0

    def run_stream(self, bursts: Iterable[Burst], files: int | None) -> None:
        """The samples of INPUT: `-I` repeats each one."""
        repeats = self._settings.iterations or 1
        console.begin_progress("Running", files and files * repeats)
        for burst in bursts:
            if isinstance(burst, InputError):
                self._fail(burst)
            else:
                self._run(self._resetting(_repeated(burst, repeats) if repeats > 1 else burst))

    def run_sets(self, sets: Sequence[Sample]) -> None:
        """The samples of `-d`: `-I` goes round them, and the state lasts."""
        iterations = self._settings.iterations
        if iterations and iterations < len(sets):
            console.note(f"-I {iterations} leaves {counted(len(sets) - iterations, 'set')} of -d unused")
        console.begin_progress("Running", iterations or len(sets))
        started = time.perf_counter()
        samples = islice(cycle(sets), iterations) if iterations else iter(sets)
        self._run(samples if iterations and not self._settings.resets_samples else self._resetting(samples))
        if self._settings.workers:
            console.say(f"Info: Overall Inference time: {(time.perf_counter() - started) * 1e3:.2f} ms")

    def finish_results(self) -> None:
        console.begin_progress("")
        if self._position > self._faults:
            self._results.finish(self._position)

    def give_verdict(self) -> None:
        if self._faults:
            raise InputError(f"{counted(self._faults, 'input')} of {self._position:,} failed")
        self._debugger.finish()
        if self._slow_runs:
            threshold = f"the threshold of {self._settings.threshold_ms:g} ms"
            raise CheckFailed(f"{counted(self._slow_runs, 'inference')} took longer than {threshold}")

    def _run(self, samples: Iterator[Sample]) -> None:
        outcomes: Iterable[Outcome]
        if self._settings.is_timed:
            outcomes = run_timed(self._session, samples, self._workers)
        elif self._session.stateful:
            outcomes = (run_one(self._session, sample, is_timed=False) for sample in samples)
        else:
            outcomes = run_together(self._session, samples, self._workers)
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                self._fail(outcome)
            else:
                self._deliver(outcome)

    def _resetting(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Reset the state as a sample that starts afresh is taken, which is just before it runs."""
        resets = self._session.stateful and not self._settings.keep_state
        for sample in samples:
            if resets and self._starts_afresh(sample):
                self._session.reset()
                self._debugger.reset()
            self._is_repeating = sample.runs_again
            yield sample

    def _starts_afresh(self, sample: Sample) -> bool:
        return sample.stands_alone(self._settings) or (sample.index == 0 and not self._is_repeating)

    def _deliver(self, inference: Inference) -> None:
        sample, outputs = inference.sample, inference.outputs
        self._results.show(sample, outputs)
        if inference.milliseconds is not None:
            self._report_time(inference.milliseconds)
        if not sample.runs_again:
            self._results.keep(self._position, sample, outputs)
            self._position += 1
        self._debugger.inspect(sample.arrays, outputs)
        console.advance_progress()

    def _fail(self, fault: InputError) -> None:
        if not self._settings.keep_going or isinstance(fault, AskForOption):
            raise fault
        console.error(str(fault))
        console.advance_progress()
        self._faults += 1
        self._position += 1

    def _report_time(self, milliseconds: float) -> None:
        console.say(f"Info: Inference time: {milliseconds:.2f} ms")
        if threshold := self._settings.threshold_ms:
            console.say(f"Info: Threshold time: {threshold:.2f} ms")
            console.say(f"Info: Threshold time - Inference time: {threshold - milliseconds:.2f} ms")
            self._slow_runs += milliseconds > threshold


def _repeated(samples: Iterable[Sample], times: int) -> Iterator[Sample]:
    for sample in samples:
        yield from repeat(replace(sample, runs_again=True), times - 1)
        yield sample
