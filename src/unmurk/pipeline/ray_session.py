"""Starting or joining Ray so that it talks to no one else."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from types import ModuleType
from urllib.parse import urlsplit

from unmurk.errors import UnmurkError, UsageError, needs_extra

_RESULT_STORE_BYTES = 200_000_000  # Only detections pass through it, never pictures.
_CONNECT_SECONDS = 5
_MIN_LOCAL_VERSION = (2, 61)  # The first that is known to keep to loopback, behind a token.


@contextmanager
def ray_session(address: str) -> Iterator[ModuleType]:
    """Yield the `ray` module, joined to the head at HOST:PORT or to a new `local` cluster.

    Ray prints its own news among the results, so `sys.stdout` discards everything meanwhile.
    """
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    if address == "local":
        settings |= {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps Ray on loopback.
            "RAY_AUTH_MODE": "token",  # Whoever can reach Ray can run code through it.
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
    else:
        _check_reachable(address)
    with ExitStack() as stack:
        stack.callback(os.environ.update, os.environ.copy())
        for name, value in settings.items():  # Ray reads them as it is imported.
            os.environ[name] = value
            stack.callback(os.environ.pop, name, None)
        with needs_extra("cluster"):
            import ray
        stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))  # noqa: PTH123
        stack.callback(ray.shutdown)
        try:
            if address == "local":
                _start_local(ray)
            else:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = " ".join(str(error).split()) or "Ray could not connect"
            raise UnmurkError(f"--cluster {address}: {cause}") from error
        yield ray


def _start_local(ray: ModuleType) -> None:
    # Even with the dashboard and usage statistics off, Ray starts their process, which asks the
    # metadata services of three clouds where it is. No option leaves it out.
    node = ray._private.node.Node
    version = tuple(int(number) for number in ray.__version__.split(".")[:2])
    if version < _MIN_LOCAL_VERSION or not hasattr(node, "start_api_server"):
        raise RuntimeError(f"Ray {ray.__version__} cannot be kept private; install Ray 2.61")
    start_api_server, node.start_api_server = node.start_api_server, lambda *_, **__: None
    try:
        ray.init(
            "local",
            logging_level=logging.ERROR,
            log_to_driver=False,
            include_dashboard=False,
            object_store_memory=_RESULT_STORE_BYTES,
        )
    finally:
        node.start_api_server = start_api_server


def _check_reachable(address: str) -> None:
    """Fail at once on a wrong address, which Ray would go on trying for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise UsageError(f"--cluster {address}: give 'local', or a Ray head's HOST:PORT") from None
    except OSError as error:
        raise UnmurkError(f"--cluster {address}: {str(error.strerror or error).lower()}") from error
