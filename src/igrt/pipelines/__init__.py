"""One function and one options dataclass for each use case. Commands and worker jobs only call these."""
