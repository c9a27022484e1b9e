"""The backend for a GPU, and for models from the Hugging Face hub."""

import torch


def has_cuda() -> bool:
    return bool(torch.cuda.is_available())
