"""Score a restorer on paired photos."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

from unmurk.concurrency.scheduler import in_parallel
from unmurk.datasets.pairs import Pair, read_pair
from unmurk.errors import UnmurkError
from unmurk.evaluation.fidelity import psnr, ssim
from unmurk.image.pixels import Rgb8


@dataclass(frozen=True)
class PairScore:
    source: str
    psnr: float
    ssim: float


@dataclass(frozen=True)
class Fidelity:
    """Each pair's scores, and their plain means."""

    pairs: list[PairScore]

    @property
    def psnr(self) -> float:
        return fmean(score.psnr for score in self.pairs)

    @property
    def ssim(self) -> float:
        return fmean(score.ssim for score in self.pairs)


def score_pairs(restore: Callable[[Rgb8], Rgb8], pairs: Iterable[Pair]) -> Fidelity:
    """Restore each degraded photo and compare it with its reference; brightness is not matched."""

    def score(pair: Pair) -> PairScore:
        degraded, reference = read_pair(pair)
        restored = restore(degraded)
        try:
            similarity = ssim(restored, reference)
        except ValueError as error:
            raise UnmurkError(f"{pair.degraded}: {error}") from error
        return PairScore(str(pair.degraded), psnr(restored, reference), similarity)

    return Fidelity(list(in_parallel(score, pairs)))
