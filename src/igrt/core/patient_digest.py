"""Digests that distinguish patients without revealing their IDs.

A digest is ``KEY_ID:HMAC``. The key stays in the user's private directory, which prevents a brute-force search for IDs.
"""

import hashlib
import hmac
from functools import cache

from igrt.private_directory import load_private_key


def digest_patient_id(patient_id: str) -> str:
    return ensure_keyed(hashlib.sha256(patient_id.casefold().encode(errors="replace")).hexdigest()[:12])


def ensure_keyed(digest: str) -> str:
    """Return ``digest`` in keyed form. Version 0.1.0 stored unkeyed digests, which are compared but never written."""
    if not digest or ":" in digest:
        return digest
    key = _load_key()
    key_id, keyed_digest = (hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest() for text in ("", digest))
    return f"{key_id[:8]}:{keyed_digest[:12]}"


def are_different_patients(first: str, second: str) -> bool:
    """Return True if the digests differ under one key. Digests from two machines have different keys."""
    first, second = ensure_keyed(first), ensure_keyed(second)
    return first != second and first.partition(":")[0] == second.partition(":")[0]


@cache
def _load_key() -> bytes:
    return load_private_key("patient.key")
