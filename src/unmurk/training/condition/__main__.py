"""python -m unmurk.training.condition --fine FOLDER --dark FOLDER --hazy FOLDER -o FILE.npy"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from unmurk.media.photos import list_photos
from unmurk.training.condition.examples import dark_examples, fine_examples, hazy_examples
from unmurk.training.condition.fit import fit, save


def main(
    fine: Annotated[list[Path], typer.Option(help="A folder of photos that need nothing.")],
    dark: Annotated[list[Path], typer.Option(help="A folder of dark photos.")],
    hazy: Annotated[list[Path], typer.Option(help="A folder of hazy photos.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights file to write.")],
    steps: Annotated[int, typer.Option(min=10)] = 20000,
    seed: int = 0,
) -> None:
    """Fit the check behind --mode auto. Each folder option may be given several times."""
    random = np.random.default_rng(seed)
    examples = [
        example
        for make, folders in ((fine_examples, fine), (dark_examples, dark), (hazy_examples, hazy))
        for folder in folders
        for example in make(list_photos(folder), random)
    ]
    save(fit(examples, steps, seed), output)


if __name__ == "__main__":
    typer.run(main)
