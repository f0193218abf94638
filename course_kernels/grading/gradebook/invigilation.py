"""Watches over the child process, so that a hang, crash or memory hog costs only the step that caused it."""

import contextlib
import json
import multiprocessing
import os
import signal
import tempfile
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from course_kernels.grading.gradebook import examination
from course_kernels.grading.gradebook.submissions import Notebook

MAX_RESTARTS = 12


@dataclass(frozen=True)
class Limits:
    seconds: float  # for each cell and each check
    memory: int  # bytes, on top of what the libraries take


@dataclass
class Marks:
    notebook: Notebook
    outcomes: dict[str, str | None] = field(default_factory=dict)  # step -> its error; None is a success

    def passed(self, name: str) -> bool:
        return self.outcomes.get(name, "") is None


class Invigilator:
    """Marks notebooks, from any number of threads. Leaving its `with` block ends every child."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Children are forked from a process that has imported torch once, so each starts in milliseconds.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([examination.__name__])
        self._starting = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> "Invigilator":
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()

    def mark(self, notebook: Notebook, topic: str) -> Marks:
        marks, fatal = Marks(notebook), dict[str, str]()
        for _ in range(MAX_RESTARTS):
            passed = [step for step in marks.outcomes if marks.passed(step) and not step.startswith("cell ")]
            stopped = self._sit(marks, topic, {*fatal, *passed})
            if stopped is None:
                break
            fatal |= stopped
        marks.outcomes |= fatal
        return marks

    def _sit(self, marks: Marks, topic: str, skip: set[str]) -> dict[str, str] | None:
        """Run the notebook once. If a step ends the child, returns {step: what happened}."""
        receiver, sender = self._context.Pipe(duplex=False)
        with receiver, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            arguments = (marks.notebook, topic, skip, self._limits.memory, folder, sender)
            child = self._context.Process(target=examination.examine, args=arguments)
            with sender, self._starting:
                child.start()
            step = "the set-up"
            try:
                while self._wait(receiver):
                    message = json.loads(receiver.recv_bytes(1 << 16))
                    if not (step := message["step"]):
                        return None
                    if "error" in message:
                        marks.outcomes[step] = message["error"]
                return {step: f"It was stopped after {self._limits.seconds:g} seconds."}
            except (EOFError, OSError, ValueError):
                child.join(5)
                return {step: self._cause_of_death(child.exitcode)}
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # type: ignore[arg-type]
                child.kill()
                child.join()

    def _wait(self, receiver: Connection) -> bool:
        """Whether a message came in time."""
        for _ in range(100):
            if self._closed.is_set():
                raise CancelledError
            if receiver.poll(self._limits.seconds / 100):
                return True
        return False

    def _cause_of_death(self, status: int | None) -> str:
        if status == examination.OUT_OF_MEMORY:
            return f"It used more than {self._limits.memory / 2**30:g} GB of memory."
        if status is not None and status < 0:
            return f"It crashed Python ({signal.strsignal(-status)})."
        return "It made Python exit."
