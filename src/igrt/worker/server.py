"""The worker's loop. It runs one job at a time, until the front end closes the pipe."""

import contextlib
import importlib
import os
import queue
import threading
import time
from typing import IO, Any

from igrt.errors import AmbiguousInputError, Cancelled, IgrtError, SafetyCheckError, is_out_of_memory
from igrt.worker.jobs import Channel, Job
from igrt.worker.messages import Message, receive_message, send_message

_SHUTDOWN_TIMEOUT_S = 3


class JobServer:
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests = requests
        self._replies = replies
        self._queue: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._current_id: int | None = None
        """The job that the front end is waiting for. Any other job is cancelled at its next reply."""

    def serve_jobs(self) -> None:
        threading.Thread(target=self._read_requests, daemon=True).start()
        while request := self._queue.get():
            with contextlib.suppress(Cancelled, BrokenPipeError):
                self._run_job(request["id"], request["job"])
        os._exit(0)

    def _read_requests(self) -> None:
        try:
            while True:
                request = receive_message(self._requests)
                self._current_id = request["id"]
                if "job" in request:
                    self._queue.put(request)
        finally:
            # Killing Slicer's launcher leaves this process running, so it exits by itself. The timeout lets a job
            # remove its temporary files.
            self._current_id = None
            self._queue.put({})
            time.sleep(_SHUTDOWN_TIMEOUT_S)
            os._exit(0)

    def _run_job(self, job_id: int, job: Job[Any]) -> None:
        def send_reply(**fields: object) -> None:
            if self._current_id != job_id:
                raise Cancelled
            send_message(self._replies, {"id": job_id} | fields)

        channel = Channel(
            progress=lambda fraction, step: send_reply(progress=float(fraction), step=step),
            send_part=lambda part: send_reply(part=part),
        )
        importlib.invalidate_caches()  # packages may have been installed since the last job
        try:
            channel.progress(0, "Starting")
            send_reply(result=job.run(channel))
        except AmbiguousInputError as error:
            send_reply(error=error.question, choices=error.choices)
        except IgrtError as error:
            send_reply(error=str(error), forceable=isinstance(error, SafetyCheckError))
        except Cancelled:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                send_reply(error="There is not enough memory. Close other programs, or use a smaller input.")
            else:
                send_reply(error=f"The job failed ({type(error).__name__}: {error}).")
