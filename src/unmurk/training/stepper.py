"""One training step: losses, gradients, optimizers and the moving average of the weights."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unmurk.training import parallel
from unmurk.training.optimizers import learning_rate, make_optimizers
from unmurk.training.task import Task

# A CUDA graph can only be captured once kernels are tuned and optimizers have their state.
EAGER_STEPS = 3


class Stepper:
    """Steps a task. `averaged` is the network to validate and keep."""

    def __init__(self, task: Task[Any]) -> None:
        self._task = task
        self._groups = task.parameter_groups()
        self._optimizers = {
            name: make_optimizers(parameters, task.recipe)
            for name, parameters in self._groups.items()
        }
        self.averaged = copy.deepcopy(task.network).requires_grad_(False).eval()
        self._averaged_state = _float_state(self.averaged)
        self._live_state = _float_state(task.network)
        self._progress = torch.zeros((), device=task.device)
        self._losses: dict[str, Tensor] = {}
        self._graph: torch.cuda.CUDAGraph | None = None
        self._eager_steps = 0
        uses_graph = task.device.type == "cuda" and task.recipe.cuda_graph
        is_alone = parallel.process_count() == 1
        self._graph_stream = torch.cuda.Stream() if uses_graph and is_alone else None

    def step(self, number: int, progress: float) -> dict[str, Tensor]:
        """Take step `number`, whose batch depends only on the seed, the process and `number`."""
        recipe = self._task.recipe
        for bank in self._task.banks:
            bank.prepare(number * recipe.batch_size)
        self._seed(number)
        self._progress.fill_(progress)
        self._set_rate(learning_rate(recipe, progress))
        if self._graph_stream is None:
            self._optimize()
        else:
            self._optimize_in_graph(self._graph_stream)
        decay = min(recipe.average, (1 + number) / (10 + number))
        torch._foreach_lerp_(self._averaged_state, self._live_state, 1 - decay)
        return self._losses

    def _seed(self, number: int) -> None:
        words = [self._task.recipe.seed, parallel.rank(), number]
        seed = int(np.random.SeedSequence(words).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._task.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _set_rate(self, rate: float) -> None:
        for optimizers in self._optimizers.values():
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"].fill_(rate)

    def _optimize(self) -> None:
        for name, losses in self._task.objectives(self._progress):
            parameters = self._groups[name]
            for parameter in parameters:
                parameter.grad = None
            total = torch.stack([loss.float() for loss in losses.values()]).sum()
            total.backward(inputs=parameters)
            parallel.average_gradients(parameters)
            if self._task.recipe.clip_norm:
                nn.utils.clip_grad_norm_(parameters, self._task.recipe.clip_norm)
            for optimizer in self._optimizers[name]:
                optimizer.step()
            self._losses.update({key: loss.detach() for key, loss in losses.items()})

    def _optimize_in_graph(self, stream: torch.cuda.Stream) -> None:
        """Small networks are bound by kernel launches, which a replayed graph does away with."""
        if self._eager_steps < EAGER_STEPS:
            self._eager_steps += 1
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._optimize()
            torch.cuda.current_stream().wait_stream(stream)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream):
                self._optimize()
        self._graph.replay()

    def state_dict(self) -> dict[str, Any]:
        return {
            "task": self._task.state_dict(),
            "averaged": self.averaged.state_dict(),
            "optimizers": {
                name: [optimizer.state_dict()["state"] for optimizer in optimizers]
                for name, optimizers in self._optimizers.items()
            },
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._task.load_state_dict(state["task"])
        self.averaged.load_state_dict(state["averaged"])
        for name, optimizers in self._optimizers.items():
            for optimizer, saved in zip(optimizers, state["optimizers"][name], strict=True):
                # The groups stay this run's own, so a run can resume on another device.
                optimizer.load_state_dict({**optimizer.state_dict(), "state": saved})


def _float_state(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
