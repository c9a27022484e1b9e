"""See, and find things, in darkness and haze."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that a program pays only for what it needs.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version  # Slow to import.

        return version("unmurk")
    return _load(name)
