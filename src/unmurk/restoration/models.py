"""Loading a restorer, whether it is a network or a classical method."""

from unmurk.backends.interface import RestoringModel
from unmurk.image.formats import PLAIN, Formats
from unmurk.models.loader import ModelChoice, load_restorer


def load_model(choice: ModelChoice, formats: Formats = PLAIN) -> RestoringModel:
    """Load a restorer, once. `formats` are those of its first use."""
    if choice.path:
        return load_restorer(choice, formats)
    from unmurk.restoration.classical import METHODS  # They need OpenCV.

    return METHODS[choice.name]
