"""Which certificates a secure stream may present."""

import os

import certifi

from unmurk.errors import UnmurkError

_TRUST_ANY = "UNMURK_TRUST_ANY_CERTIFICATE"


def trusts_any_certificate() -> bool:
    return os.environ.get(_TRUST_ANY) == "1"


def authorities_file() -> str:
    return os.environ.get("SSL_CERT_FILE") or certifi.where()


def untrusted(name: str) -> UnmurkError:
    return UnmurkError(
        f"{name}: no secure connection; if its certificate is self-signed, "
        f"name it in SSL_CERT_FILE, or set {_TRUST_ANY}=1"
    )
