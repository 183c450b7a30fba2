"""Runs one worker job at a time, and holds the status message or question that the user sees."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from igrt.errors import IgrtError
from igrt.worker.client import Worker
from igrt.worker.jobs import Job
from igrt.worker.messages import Message

OVERRIDE_LABEL = "Continue anyway"
_POLL_TIMEOUT_S = 0.008


@dataclass(frozen=True)
class Status:
    text: str = ""
    is_error: bool = False
    fraction: float | None = None
    """Set while a job runs."""
    options: Sequence[str] = ()
    """Set while a question waits for ``JobRunner.answer_question``."""


@dataclass(frozen=True)
class _Task:
    job: Job[Any]
    on_result: Callable[[Any], None]
    on_part: Callable[[Any], None]
    on_abort: Callable[[], None]


class JobRunner:
    def __init__(self, worker: Worker, install: Callable[[Sequence[str]], None], on_change: Callable[[], None]) -> None:
        """``install`` provides requirements or raises; ``on_change`` is called after each change of ``status``."""
        self.worker, self._install, self.on_change = worker, install, on_change
        self.status = Status()
        self._running: _Task | None = None
        self._pending_steps: Iterator[None] | None = None
        self._installing = self._cancelled_during_install = False
        self._on_answer: Callable[[int], None] | None = None
        self._deferred_error = ""

    @property
    def is_busy(self) -> bool:
        return self._running is not None or self._installing or self._pending_steps is not None

    def start_job[Result](
        self,
        job: Job[Result],
        on_result: Callable[[Result], None],
        on_part: Callable[[Any], None] = lambda part: None,
        on_abort: Callable[[], None] = lambda: None,
    ) -> None:
        """``on_abort`` is called instead of ``on_result`` after an error, a crash or a cancellation."""
        self._start_task(_Task(job, on_result, on_part, on_abort))

    def run_incrementally(self, steps: Iterator[None]) -> None:
        """Advance ``steps`` once in each poll, so that a long change of the scene does not block the event loop."""
        self._pending_steps = steps

    def cancel(self) -> None:
        """Cancel the running job, and dismiss the pending question."""
        if self._installing:
            self._cancelled_during_install = True
            self._set_status(Status("Cancelled. Waiting for the installation to end."))
            return
        self._pending_steps, self._deferred_error = None, ""
        task, self._running = self._running, None
        if task is not None:
            self.worker.cancel_job()
            task.on_abort()
        self._set_status(Status("Cancelled." if task else ""))

    def poll(self) -> None:
        if self._pending_steps is not None:
            with self._cancel_on_error():
                self._run_next_step(self._pending_steps)
        for message in self.worker.poll(_POLL_TIMEOUT_S) if self._running else ():
            if self._running is not None:
                with self._cancel_on_error():
                    self._handle_message(self._running, message)
        if self._deferred_error and not self.is_busy and not self.status.options:
            text, self._deferred_error = f"{self._deferred_error}\n{self.status.text}".strip(), ""
            self._set_status(Status(text, is_error=True))

    def dismiss_error(self) -> None:
        if self.status.is_error:
            self._set_status(Status())

    def set_status_message(self, *notes: str) -> None:
        self._set_status(Status("\n".join(notes)))

    def show_background_error(self, text: str) -> None:
        """Show an error of background work, unless that would hide a job's progress or a question."""
        if not self.is_busy and not self.status.options:
            self._set_status(Status(text, is_error=True))

    def ask_question(self, question: str, options: Sequence[str], on_answer: Callable[[int], None]) -> None:
        if self.is_busy:  # its progress would replace the question
            raise IgrtError("A job was running. Try again.")
        self._set_status(Status(question, options=options), on_answer)

    def answer_question(self, index: int) -> None:
        if (on_answer := self._on_answer) is not None:
            self._set_status(Status())
            on_answer(index)

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show an ``IgrtError`` as the status. It is not logged, since a path may identify the patient."""
        try:
            yield
        except IgrtError as error:
            if self.is_busy:  # the error is not the job's, so the job continues
                self._deferred_error = str(error)
            else:
                self._set_status(Status(str(error), is_error=True))

    @contextmanager
    def _cancel_on_error(self) -> Iterator[None]:
        try:
            yield
        except IgrtError as error:
            self.cancel()
            self._set_status(Status(str(error), is_error=True))

    def _start_task(self, task: _Task) -> None:
        """An installer processes GUI events, so this can be re-entered, and the job cancelled before it starts."""
        if self._installing:
            return
        self.cancel()
        self._cancelled_during_install = False
        try:
            if packages := task.job.list_requirements():
                self._installing = True
                self._set_status(Status("Installing packages. This can take several minutes.", fraction=0))
                self._install(packages)
        finally:
            self._installing = False
            self._set_status(Status("Cancelled." if self._cancelled_during_install else ""))
        if not self._cancelled_during_install:
            self.worker.start_job(task.job)
            self._running = task
            self._set_status(Status("Starting", fraction=0))

    def _run_next_step(self, steps: Iterator[None]) -> None:
        try:
            next(steps)
        except StopIteration:
            self._pending_steps = None
            self.on_change()

    def _handle_message(self, task: _Task, message: Message) -> None:
        if "progress" in message:
            self._set_status(Status(message["step"], fraction=message["progress"]))
        elif "part" in message:
            task.on_part(message["part"])
        elif "result" in message:
            self._running = None
            self._set_status(Status())
            task.on_result(message["result"])
        else:
            self._running = None
            task.on_abort()
            self._handle_error(task, message)

    def _handle_error(self, task: _Task, message: Message) -> None:
        def retry_with_choice(index: int) -> None:
            chosen_paths = [*task.job.chosen_paths, message["choices"][index][1]]
            self._start_task(replace(task, job=replace(task.job, chosen_paths=chosen_paths)))

        def retry_with_force(_: int) -> None:
            self._start_task(replace(task, job=replace(task.job, force=True)))

        if message.get("choices"):
            self.ask_question(message["error"], [label for label, _ in message["choices"]], retry_with_choice)
        elif message.get("forceable"):
            self.ask_question(message["error"], [OVERRIDE_LABEL], retry_with_force)
        else:
            raise IgrtError(message["error"])

    def _set_status(self, status: Status, on_answer: Callable[[int], None] | None = None) -> None:
        self.status, self._on_answer = status, on_answer
        self.on_change()
