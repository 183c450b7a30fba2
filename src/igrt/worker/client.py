"""The front end's client of the worker process. Requests do not block, and only ``poll`` delivers replies."""

import contextlib
import queue
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

from igrt.errors import IgrtError
from igrt.worker.jobs import Job
from igrt.worker.messages import Message, receive_message, send_message

_KILLED_EXIT_CODES = (-9, 137)  # SIGKILL, directly and through a launcher
_EXIT_TIMEOUT_S = 5
_WRITER_TIMEOUT_S = 0.5


class Worker:
    """A process that starts with the first job and is reused, so that torch and the model are loaded only once."""

    def __init__(self, python: str = sys.executable) -> None:
        self._python = python
        self._job_id = 0
        self.process: subprocess.Popen[bytes] | None = None

    def start_job(self, job: Job[Any]) -> None:
        """Start ``job``, and cancel any job that is still running."""
        if self.process is None or self.process.poll() is not None:
            self._start_process()
        self._job_id += 1
        self._requests.put({"id": self._job_id, "job": job})

    def cancel_job(self) -> None:
        self._job_id += 1
        if self.process is not None:
            self._requests.put({"id": self._job_id})

    def poll(self, timeout_s: float) -> list[Message]:
        """Return the current job's messages, waiting until it ends or ``timeout_s`` has passed.

        Slicer holds the GIL between polls, so the pipe threads run only during this wait.
        """
        messages: list[Message] = []
        deadline = time.monotonic() + timeout_s
        with contextlib.suppress(queue.Empty):
            while self.process is not None:
                message = self._replies.get(timeout=max(deadline - time.monotonic(), 0))
                if "exit_code" in message:
                    self.close()
                if message.get("id", self._job_id) == self._job_id:
                    messages.append(message)
                    if "result" in message or "error" in message:
                        break
        return messages

    def close(self) -> None:
        """Close the worker's standard input, which makes it exit."""
        if self.process is not None:
            self._requests.put({})
            self._writer.join(_WRITER_TIMEOUT_S)
            self.process = None

    def _start_process(self) -> None:
        self.close()
        startup_log = tempfile.TemporaryFile()  # noqa: SIM115 (the reader thread closes it)
        try:
            self.process = subprocess.Popen(
                [self._python, str(Path(__file__).with_name("launch.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=startup_log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            startup_log.close()
            raise IgrtError(f"Cannot start {self._python}: {error.strerror}. Check the installation.") from error
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._writer = threading.Thread(target=_write_requests, args=(self.process.stdin, self._requests), daemon=True)
        self._writer.start()
        threading.Thread(target=_read_replies, args=(self.process, startup_log, self._replies), daemon=True).start()


def _write_requests(pipe: IO[bytes], requests: "queue.SimpleQueue[Message]") -> None:
    with contextlib.suppress(OSError), pipe:
        while request := requests.get():
            send_message(pipe, request)


def _read_replies(
    process: "subprocess.Popen[bytes]", startup_log: IO[bytes], replies: "queue.SimpleQueue[Message]"
) -> None:
    assert process.stdout is not None
    has_started = False
    with contextlib.suppress(EOFError, OSError, ValueError), process.stdout:
        while True:
            replies.put(receive_message(process.stdout))
            has_started = True
    try:
        exit_code = process.wait(_EXIT_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        exit_code = process.wait()
    with startup_log:
        startup_log.seek(0)
        error_output = startup_log.read().decode(errors="replace")
    replies.put({"exit_code": exit_code, "error": _describe_exit(exit_code, has_started, error_output)})


def _describe_exit(exit_code: int, has_started: bool, error_output: str) -> str:
    if exit_code in _KILLED_EXIT_CODES:
        return "The worker process stopped unexpectedly: it was killed, perhaps for lack of memory. Try again."
    if has_started:
        return f"The worker process stopped unexpectedly, with exit code {exit_code}. Try again."
    last_lines = error_output.strip().splitlines()[-6:]
    return "\n".join(
        [f"The worker process could not start (exit code {exit_code}). Check the installation.", *last_lines]
    )
