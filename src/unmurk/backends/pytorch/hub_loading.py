"""Load a Transformers vision model from the hub or a folder, running none of its code."""

import logging
from collections.abc import Callable
from typing import Any

import transformers

from unmurk.errors import UnmurkError
from unmurk.telemetry import import_hub


def load_pretrained(
    kind: Any, name: str, adapt: Callable[[Any], dict[str, str] | None] = lambda config: None
) -> tuple[Any, Any]:
    """Load a model's image processor, and its network as the auto class `kind` builds it.

    `adapt` may change the configuration, and returns how the checkpoint's names then change.
    """
    import_hub()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(logging.ERROR)  # Or it lists all unused weights.
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        network, report = kind.from_pretrained(
            name,
            config=config,
            key_mapping=adapt(config),
            trust_remote_code=False,
            output_loading_info=True,
        )
        if report["missing_keys"]:  # Transformers would fill them with random numbers
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        cause = " ".join(str(error).strip().splitlines()[:2])
        raise UnmurkError(f"hf:{name}: cannot load: {cause}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    return processor, network.eval()
