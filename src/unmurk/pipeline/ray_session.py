"""Starting or joining Ray so that it talks to no one else. It reads its settings on import."""

import contextlib
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from unmurk.errors import UnmurkError, UsageError, needs_extra

_RESULT_STORE_BYTES = 200_000_000  # Only detections pass through it, never pictures.
_CONNECT_SECONDS = 5


@contextlib.contextmanager
def ray_session(address: str) -> Iterator[Any]:
    """Yield the `ray` module, joined to the head at HOST:PORT or to a new `local` cluster."""
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    if address == "local":
        settings |= {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps Ray on loopback.
            "RAY_AUTH_MODE": "token",  # Whoever can reach Ray can run code through it.
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
    else:
        _check_reachable(address)
    with mock.patch.dict(os.environ, settings):
        with needs_extra("cluster"):
            import ray
        # Ray would print its own news on standard output, among the results.
        with mock.patch("ray._private.worker._worker_logs_enabled", False):
            try:
                _initialise(ray, address)
                yield ray
            finally:
                ray.shutdown()


def _initialise(ray: Any, address: str) -> None:
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        options |= {"include_dashboard": False, "object_store_memory": _RESULT_STORE_BYTES}
    try:
        # Even with the dashboard and usage statistics off, Ray starts their process, which asks
        # the metadata services of three clouds where it is. No option leaves it out.
        with mock.patch("ray._private.node.Node.start_api_server"):
            ray.init(address, **options)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UnmurkError(f"--cluster {address}: {' '.join(str(error).split())}") from error


def _check_reachable(address: str) -> None:
    """Ray would go on trying for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise UsageError(f"--cluster {address}: give 'local', or a Ray head's HOST:PORT") from None
    except OSError as error:
        raise UnmurkError(f"--cluster {address}: {str(error.strerror or error).lower()}") from error
