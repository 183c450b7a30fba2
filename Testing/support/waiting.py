"""Polling with a timeout."""

import time


def wait_until(predicate, poll=lambda: None, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not predicate():
        assert time.monotonic() < deadline, f"predicate was still false after {timeout_s} s"
        poll()
        time.sleep(0.001)
