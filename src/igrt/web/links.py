"""The port and the secrets of a server, stored privately so that its links still work after a restart."""

import hashlib
import json
import secrets
import socket
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from igrt.io.files import write_text
from igrt.private_directory import create_private_directory


@dataclass
class Links:
    port: int
    secrets: list[str]

    @classmethod
    def create(cls, count: int = 1) -> "Links":
        return cls(0, [secrets.token_hex(24) for _ in range(count)])

    @classmethod
    def load(cls, path: Path, count: int = 1) -> "Links":
        """Return the stored links, or new ones. The port is 0 if another program has taken it."""
        if not path.exists():
            return cls.create(count)
        links = cls(**json.loads(path.read_text(encoding="utf-8")))
        try:
            socket.create_server(("127.0.0.1", links.port)).close()
        except OSError:
            links.port = 0
        return links

    def save(self, path: Path) -> None:
        write_text(json.dumps(asdict(self)), path, overwrite=True)


def get_links_path(key: Sequence[object]) -> Path:
    """Return the file for the server that ``key`` identifies."""
    return create_private_directory("links") / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}.json"
