"""See, and find things, in darkness and haze."""

import lazy_loader

from unmurk.version import VERSION

# Each name in __init__.pyi is imported on first use, so that a program pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = VERSION
