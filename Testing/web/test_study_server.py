import pytest

from igrt.errors import IgrtError
from igrt.web.study_server import _create_tls_context


def test_network_address_requires_certificate():
    with pytest.raises(IgrtError, match="certificate is required"):
        _create_tls_context("192.0.2.1", None)


def test_invalid_certificate_is_rejected(tmp_path):
    (path := tmp_path / "server.pem").write_text("text")
    with pytest.raises(IgrtError, match="must be a PEM file"):
        _create_tls_context("127.0.0.1", path)
