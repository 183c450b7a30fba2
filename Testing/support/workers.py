"""A worker process that tests share, because starting one and importing torch takes several seconds."""

import atexit
from functools import cache

from igrt.worker.client import Worker


@cache
def get_shared_worker():
    worker = Worker()
    atexit.register(worker.close)
    return worker
