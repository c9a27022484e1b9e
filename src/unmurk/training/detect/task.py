"""The detector's task for the training loop."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from unmurk.errors import UsageError
from unmurk.models.catalog import BUILT_IN
from unmurk.networks.attention import FadedIn
from unmurk.networks.detector import STRIDES, DetectorNetwork, Prediction, Pyramid
from unmurk.networks.folding import adopt_statistics
from unmurk.networks.gelan import AConv, ConvNorm, CrossStage
from unmurk.networks.resnet_yolo import Backbone, ResnetYolo
from unmurk.networks.storage import save_network
from unmurk.training import parallel
from unmurk.training.detect.appearance import degrade, jitter_colours
from unmurk.training.detect.box_losses import CompleteIoU, WiseIoU
from unmurk.training.detect.data import DetectionData
from unmurk.training.detect.distillation import (
    FeatureDistillationLoss,
    feature_drift_loss,
    soft_label_loss,
)
from unmurk.training.detect.loss import DetectionLoss
from unmurk.training.detect.mosaic import Layout, draw_layout, paint, pixel_grid, place_objects
from unmurk.training.detect.pretrained import load_resnet
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.detect.start import frozen_parts, load_detector, starting_network
from unmurk.training.detect.teachers import DetectorTeacher, DinoTeacher
from unmurk.training.detect.validation import validate
from unmurk.training.task import Objective, Task

_TEACHER_FADE = 0.8  # the share of its weight that the teacher has lost by the end
# Whatever is unusual about these becomes an error in every layer, which training must undo.
_PHOTOS_FOR_STATISTICS = 256
_COMPILED_WHOLE = (CrossStage, AConv, ConvNorm, FadedIn, DetectionLoss, FeatureDistillationLoss)


class DetectTask(Task[DetectRecipe]):
    recipe_type = DetectRecipe
    network: DetectorNetwork

    def __init__(self, recipe: DetectRecipe, data: Sequence[Path], device: torch.device) -> None:
        super().__init__(recipe, data, device)
        earlier = load_detector(recipe.start_from) if recipe.start_from else None
        kept = earlier if recipe.keep_classes else None
        self.sets = DetectionData(data, recipe, kept.class_names if kept else ())
        self.photo_count = self.sets.epoch_length
        self.training_data = ", ".join(path.resolve().name for path in data)
        self.bank = self.add_bank(len(self.sets), self.sets.load)
        self._paint, self._change_look = paint, self._look

        self.network = starting_network(recipe, self.sets.class_names, earlier).to(device)
        if recipe.backbone_from and not earlier:
            assert isinstance(self.network.backbone, Backbone)
            parallel.log_once(f"Fitting the backbone to {recipe.backbone_from}.")
            load_resnet(self.network.backbone, recipe.backbone_from, self._sample_batches())
        if earlier or recipe.backbone_from:
            adopt_statistics(self.network, self._sample_batches())
        self.loss = DetectionLoss(
            WiseIoU(recipe.alpha, recipe.delta) if recipe.box_loss == "wise-iou" else CompleteIoU(),
            box_weight=recipe.box_weight,
            class_weight=recipe.class_weight,
            distribution_weight=recipe.distribution_weight,
        )
        if recipe.auxiliary_weight:
            self.auxiliary = self.network.auxiliary_branch()
            self.auxiliary_loss = copy.deepcopy(self.loss)
        for part in frozen_parts(self.network, recipe):
            part.requires_grad_(False)
        self._teacher = self._load_teacher()
        if self._teacher:
            # Checkpoints and histories know this loss by the name "imitation".
            self.imitation = FeatureDistillationLoss(
                self.network.widths, self._teacher.widths, self._teacher.projection_width
            )
        self._labeller = self._teacher if isinstance(self._teacher, DetectorTeacher) else None
        self._earlier_self = None
        if recipe.stay_near:
            near = load_detector(recipe.stay_near)
            if near.widths != self.network.widths:
                raise UsageError(f"stay_near: {recipe.stay_near} is another kind of network")
            self._earlier_self = DetectorTeacher(near, self.sets.class_names, device)
        if kept:
            self._labeller = DetectorTeacher(kept, self.sets.class_names, device)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if recipe.compile:
            self._compile()

    def _sample_batches(self) -> Iterator[Tensor]:
        self.bank.prepare(0)
        start = torch.zeros((), device=self.device)
        for _ in range(0, min(_PHOTOS_FOR_STATISTICS, self.photo_count), self.recipe.batch_size):
            yield self._pictures(draw_layout(self.bank, self.rng, self.recipe, start))[1]

    def _load_teacher(self) -> DetectorTeacher | DinoTeacher | None:
        name = self.recipe.teacher
        if name in BUILT_IN or Path(name).is_file():
            return DetectorTeacher(load_detector(name), self.sets.class_names, self.device)
        return DinoTeacher(name, self.recipe.crop // STRIDES[1], self.device) if name else None

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in frozen_parts(self.network, self.recipe):
            part.eval()
        return self

    def _compile(self) -> None:
        """Block by block: blocks of one shape share their code, so this starts far sooner."""
        torch._dynamo.config.recompile_limit = 128
        self._paint = torch.compile(paint, dynamic=False)
        self._change_look = torch.compile(self._look, dynamic=False)
        if self.device.type == "cpu":  # YOLOv9's many blocks would take longer than they save.
            self.loss.compile(dynamic=False)
            if isinstance(self.network, ResnetYolo):
                for part in self.network.children():
                    part.compile(dynamic=False)
            return
        _compile_blocks(self)
        if isinstance(self._teacher, DinoTeacher):
            for layer in self._teacher.model.encoder.layer:
                layer.compile(dynamic=False)

    def _pictures(self, layout: Layout) -> tuple[Tensor, Tensor]:
        """The batch before and after `degrade`."""
        painted = self._paint(self.bank["pixels"], self.bank["size"], layout, self.recipe.crop)
        slots = layout.slot_at(*pixel_grid(self.recipe.crop, self.device))
        kinds = (self.bank[kind][slots[:, None]] for kind in ("is_daylight", "is_grey"))
        return self._change_look(painted, *kinds)

    def _look(self, painted: Tensor, is_daylight: Tensor, is_grey: Tensor) -> tuple[Tensor, Tensor]:
        clean = jitter_colours(painted[:, :3], self.rng, self.recipe)
        degraded = degrade(clean, painted[:, 3:], is_daylight, is_grey, self.rng, self.recipe)
        return clean, degraded.contiguous(memory_format=torch.channels_last)

    def objectives(self, progress: Tensor) -> Iterator[Objective]:
        recipe = self.recipe
        layout = draw_layout(self.bank, self.rng, recipe, progress)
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
        described: Pyramid | None = None
        # Teachers see the clean picture, so the network learns to see through the weather.
        shown = clean[: max(1, round(recipe.teacher_share * len(clean)))]
        if self._earlier_self:
            with self.autocast():
                before = self._earlier_self.describe(shown)
            losses["drift"] = recipe.drift_weight * feature_drift_loss(neck, before)
        if self._teacher:
            weight = recipe.teacher_weight * (1 - _TEACHER_FADE * progress)
            with self.autocast():
                described = self._teacher.describe(shown)
                losses["imitation"] = weight * self.imitation(neck, described)
        if self._labeller:
            with self.autocast():
                if described is None or self._labeller is not self._teacher:
                    described = self._labeller.describe(degraded)
                wanted = self._labeller.predict(described)
            is_taught = self._labeller.knows & ~is_labelled[: len(wanted.class_logits)]
            losses["soft labels"] = recipe.soft_label_weight * soft_label_loss(
                prediction, wanted, is_taught
            )
        yield "network", losses

    def export(self, network: nn.Module, path: Path) -> None:
        data, size = self.training_data, self.recipe.size
        save_network(network, path, training_data=data, terms=self.terms(), size=size)

    def source_models(self) -> list[str]:
        teacher = self.recipe.teacher if isinstance(self._teacher, DetectorTeacher) else ""
        return [self.recipe.start_from, self.recipe.stay_near, teacher]

    def validate(self, network: nn.Module, pictures: Path) -> dict[str, float]:
        assert isinstance(network, DetectorNetwork)
        return validate(network, self.sets.validation, self.recipe.size, pictures)


def _compile_blocks(module: nn.Module) -> None:
    for child in module.children():
        if isinstance(child, _COMPILED_WHOLE):
            child.compile(dynamic=False)
        else:
            _compile_blocks(child)
