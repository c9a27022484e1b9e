import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from skimage.data import astronaut

from unmurk.errors import UnmurkError, UsageError
from unmurk.networks.resnet_yolo import Backbone
from unmurk.telemetry import import_hub
from unmurk.training.detect.pretrained import load_resnet
from unmurk.training.detect.recipe import DetectRecipe

RESNET = "timm/resnet18.a1_in1k"


def third_stage(weights, image):
    """ResNet-18's forward pass, as timm has it."""

    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    x = F.max_pool2d(layer((image - mean) / spread, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3) for number in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        inner = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride == 2:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + layer(inner, f"{block}.conv2", f"{block}.bn2")).relu()
    return x


def test_the_backbone_sees_what_resnet_sees_at_half_the_size():
    torch.manual_seed(0)
    photo = torch.from_numpy(astronaut()).permute(2, 0, 1)[None] / 255
    crops = photo.unfold(2, 64, 64).unfold(3, 64, 64)[0].flatten(1, 2).transpose(0, 1)
    backbone = Backbone(64)
    load_resnet(backbone, RESNET, [crops[torch.randperm(len(crops))]])
    weights = load_file(import_hub().hf_hub_download(RESNET, "model.safetensors"))
    wanted, own = third_stage(weights, F.avg_pool2d(photo, 2)), backbone.eval()(photo)[2]
    assert torch.corrcoef(torch.stack([wanted.flatten(), own.flatten()]))[0, 1] > 0.5


def test_other_weights_are_refused_by_name(tmp_path):
    save_file({"conv1.weight": torch.zeros(1)}, other := tmp_path / "other.safetensors")
    (text := tmp_path / "text.safetensors").write_text("not weights")
    for file in (other, text):
        with pytest.raises(UnmurkError, match=f"{file.name}: not a ResNet-18"):
            load_resnet(Backbone(64), str(file), [])
    with pytest.raises(UsageError, match="backbone_from needs"):
        DetectRecipe(backbone_from=RESNET)
