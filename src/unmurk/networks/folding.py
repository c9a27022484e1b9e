"""Folding batch normalisation and RepConv branches into plain convolutions, and back."""

from collections.abc import Iterable, Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.networks.gelan import ConvNorm


def _blocks(network: nn.Module) -> Iterator[tuple[str, ConvNorm]]:
    return ((name, m) for name, m in network.named_modules() if isinstance(m, ConvNorm))


def _statistics(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None and norm.running_var is not None
    return norm.running_mean, norm.running_var


def _scale_and_shift(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    mean, variance = _statistics(norm)
    scale = norm.weight / (variance + norm.eps).sqrt()
    return scale, norm.bias - scale * mean


def _set_scale_and_shift(
    norm: nn.BatchNorm2d, scale: Tensor | float, shift: Tensor | float
) -> None:
    mean, variance = _statistics(norm)
    norm.weight.copy_(scale * (variance + norm.eps).sqrt())
    norm.bias.copy_(shift + scale * mean)


@torch.no_grad()
def fold(network: nn.Module) -> None:
    """Re-parameterise `network` in place for inference: each block becomes one convolution."""
    for _, block in list(_blocks(network)):
        scale, bias = _scale_and_shift(block.norm)
        kernel = block.conv.weight * scale.view(-1, 1, 1, 1)
        if block.shortcut is not None and block.shortcut_norm is not None:
            scale, shift = _scale_and_shift(block.shortcut_norm)
            kernel += F.pad(block.shortcut.weight * scale.view(-1, 1, 1, 1), [1, 1, 1, 1])
            bias += shift
        block.conv.weight, block.conv.bias = nn.Parameter(kernel), nn.Parameter(bias)
        block.add_module("norm", nn.Identity())
        block.shortcut = block.shortcut_norm = None


@torch.no_grad()
def load_folded(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Give an unfolded `network` the function of the folded `weights`, in eval mode."""
    in_blocks = tuple(f"{name}." for name, _ in _blocks(network))
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and not name.startswith(in_blocks):
            tensor.copy_(weights[name])
    for name, block in _blocks(network):
        kernel = weights[f"{name}.conv.weight"].float()
        # Filters of one length learn at one pace; the normalisation takes their scale.
        length = kernel.flatten(1).norm(dim=1).clamp_min(1e-8)
        block.conv.weight.copy_(kernel / length.view(-1, 1, 1, 1))
        _set_scale_and_shift(block.norm, length, weights[f"{name}.conv.bias"].float())
        if block.shortcut_norm is not None:
            _set_scale_and_shift(block.shortcut_norm, 0, 0)


@torch.no_grad()
def adopt_statistics(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Move every normalisation's statistics to the mean of the batches', keeping its function.

    Training normalises by each batch's own statistics, which would otherwise wreck loaded weights.
    """
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    seen: dict[nn.Module, list[Tensor]] = {norm: [] for norm in norms}

    def note(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        seen[norm].append(torch.stack(torch.var_mean(inputs[0], (0, 2, 3), correction=0)))

    hooks = [norm.register_forward_pre_hook(note) for norm in norms]
    was_training = network.training
    for images in batches:
        network.eval()(images)
    network.train(was_training)
    for norm, hook in zip(norms, hooks, strict=True):
        hook.remove()
        scale, shift = _scale_and_shift(norm)
        mean, variance = _statistics(norm)
        variance[:], mean[:] = torch.stack(seen[norm]).mean(0)
        _set_scale_and_shift(norm, scale, shift)
