"""The detector's task for the training loop."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from unmurk.networks.attention import FadedIn
from unmurk.networks.folding import adopt_statistics
from unmurk.networks.gelan import AConv, ConvNorm, CrossStage
from unmurk.networks.yolo import STRIDES, Prediction, YoloV9
from unmurk.training.detect.appearance import degrade, jitter_colours
from unmurk.training.detect.box_losses import CompleteIoU, WiseIoU
from unmurk.training.detect.data import DetectionData
from unmurk.training.detect.distillation import Imitation, Teacher
from unmurk.training.detect.loss import DetectionLoss
from unmurk.training.detect.mosaic import Layout, draw_layout, paint, pixel_grid, place_objects
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.detect.start import starting_network
from unmurk.training.detect.validation import validate
from unmurk.training.task import Objective, Task

_TEACHER_FADE = 0.8  # the share of its weight that the teacher has lost by the end
# Whatever is unusual about these becomes an error in every layer, which training must undo.
_PHOTOS_FOR_STATISTICS = 256


class DetectTask(Task[DetectRecipe]):
    recipe_type = DetectRecipe
    network: YoloV9

    def __init__(self, recipe: DetectRecipe, data: Sequence[Path], device: torch.device) -> None:
        super().__init__(recipe, data, device)
        self.sets = DetectionData(data, recipe.classes, recipe.size, with_depth=recipe.haze > 0)
        self.photo_count = len(self.sets)
        self.training_data = ", ".join(path.resolve().name for path in data)
        self.bank = self.add_bank(len(self.sets), self.sets.load)
        self._paint, self._change_look = paint, self._look

        self.network = starting_network(recipe, self.sets.class_names).to(device)
        if recipe.start_from:
            self.bank.prepare(0)
            start = torch.zeros((), device=device)
            count = -(-min(_PHOTOS_FOR_STATISTICS, self.photo_count) // recipe.batch_size)
            layouts = (draw_layout(self.bank, self.dice, recipe, start) for _ in range(count))
            adopt_statistics(self.network, (self._pictures(layout)[1] for layout in layouts))
        self.loss = DetectionLoss(
            WiseIoU(recipe.alpha, recipe.delta) if recipe.box_loss == "wise-iou" else CompleteIoU(),
            box_weight=recipe.box_weight,
            class_weight=recipe.class_weight,
            distribution_weight=recipe.distribution_weight,
        )
        if recipe.auxiliary_weight:
            self.auxiliary = self.network.auxiliary_branch()
            self.auxiliary_loss = copy.deepcopy(self.loss)
        if recipe.teacher:
            self.teacher = Teacher(recipe.teacher, recipe.crop // STRIDES[1], device)
            self.imitation = Imitation(self.network.widths, self.teacher.width)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if recipe.compile:
            self._compile()

    def _compile(self) -> None:
        """Block by block: blocks of one shape share their code, so this starts far sooner."""
        torch._dynamo.config.recompile_limit = 128
        self._paint = torch.compile(paint, dynamic=False)
        self._change_look = torch.compile(self._look, dynamic=False)
        _compile_blocks(self)
        if self.recipe.teacher:
            for layer in self.teacher.model.encoder.layer:
                layer.compile(dynamic=False)

    def _pictures(self, layout: Layout) -> tuple[Tensor, Tensor]:
        """The batch before and after haze, darkness and monochrome."""
        painted = self._paint(self.bank["pixels"], self.bank["size"], layout, self.recipe.crop)
        slots = layout.slot_at(*pixel_grid(self.recipe.crop, self.device))
        return self._change_look(painted, self.bank["is_daylight"][slots[:, None]])

    def _look(self, painted: Tensor, is_daylight: Tensor) -> tuple[Tensor, Tensor]:
        clean = jitter_colours(painted[:, :3], self.dice, self.recipe)
        degraded = degrade(clean, painted[:, 3:], is_daylight, self.dice, self.recipe)
        return clean, degraded.contiguous(memory_format=torch.channels_last)

    def objectives(self, progress: Tensor) -> Iterator[Objective]:
        recipe = self.recipe
        layout = draw_layout(self.bank, self.dice, recipe, progress)
        clean, degraded = self._pictures(layout)
        objects = place_objects(self.bank, layout)
        with self.autocast():
            backbone = self.network.backbone(degraded)
            neck = self.network.neck(backbone)
            prediction: Prediction = self.network.head(neck)
        is_labelled = self.bank["is_labelled"][layout.slot_at(*prediction.centres)]
        losses = self.loss(prediction, objects, is_labelled)
        if recipe.auxiliary_weight:
            with self.autocast():
                second = self.auxiliary(backbone)
            parts = self.auxiliary_loss(second, objects, is_labelled).values()
            losses["auxiliary"] = recipe.auxiliary_weight * sum(parts)
        if recipe.teacher:
            # The teacher sees the clean picture, so the network learns to see through the weather.
            shown = clean[: max(1, round(recipe.teacher_share * len(clean)))]
            described = self.teacher.describe(shown)
            weight = recipe.teacher_weight * (1 - _TEACHER_FADE * progress)
            with self.autocast():
                losses["imitation"] = weight * self.imitation(neck, described)
        yield "network", losses

    def validate(self, network: nn.Module, pictures: Path) -> dict[str, float]:
        assert isinstance(network, YoloV9)
        return validate(network, self.sets.validation, self.recipe.size, pictures)


def _compile_blocks(module: nn.Module) -> None:
    for child in module.children():
        if isinstance(child, CrossStage | AConv | ConvNorm | FadedIn | DetectionLoss | Imitation):
            child.compile(dynamic=False)
        else:
            _compile_blocks(child)
