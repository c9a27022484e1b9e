"""Which certificates a secure stream may present."""

import os
import ssl

import certifi

from unmurk.errors import UnmurkError

_TRUST_ANY = "UNMURK_TRUST_ANY_CERTIFICATE"


def trusts_any_certificate() -> bool:
    return os.environ.get(_TRUST_ANY) == "1"


def authorities_file() -> str:
    return os.environ.get("SSL_CERT_FILE") or certifi.where()


def tls_context() -> ssl.SSLContext:
    """The settings for a connection that Python makes, not FFmpeg."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trusts_any_certificate():
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context.load_verify_locations(authorities_file())
    return context


def untrusted(name: str) -> UnmurkError:
    return UnmurkError(
        f"{name}: no secure connection; if its certificate is self-signed, "
        f"name it in SSL_CERT_FILE, or set {_TRUST_ANY}=1"
    )
