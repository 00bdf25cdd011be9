"""From a model's name or folder to a model that runs."""

from functools import lru_cache
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from ..core.errors import ModelError
from .card import WEIGHTS_FILE, Card
from .catalog import CLASSICAL, find_card
from .runners.base import Model
from .runtime import find_device, fold_batch_norms, placed
from .spec import find_spec

AnyModel = TypeVar("AnyModel", bound=Model)

# The dock warms models up on one thread while another may already need them.
_loading = Lock()


def load_model(model: str | PathLike[str], kind: type[AnyModel], device: str | torch.device = "auto") -> AnyModel:
    """`kind` is `LungFinder`, `Detector`, `Segmenter` or `Classifier`; `Model` takes any stage."""
    card = find_card(model, getattr(kind, "stage", None))
    loaded: Model
    if card.architecture == CLASSICAL and card.folder is None:
        from .runners.classical_lungs import ClassicalLungs

        loaded = ClassicalLungs(card, nn.Identity(), find_device(device))
    else:
        assert card.folder is not None
        weights = card.folder / WEIGHTS_FILE
        if not weights.is_file():
            raise ModelError(f"{card.folder} has no {WEIGHTS_FILE}: the model is not trained.")
        with _loading:
            loaded = _load(card.to_json(), card.folder, weights.stat().st_mtime_ns, find_device(device))
    if not isinstance(loaded, kind):
        raise ModelError(f"The card of '{model}' gives a stage that its architecture does not serve.")
    return loaded


@lru_cache(12)
def _load(card_json: str, folder: Path, modified: int, device: torch.device) -> Model:
    card = Card.model_validate_json(card_json).model_copy(update={"folder": folder})
    network = trained_network(card).eval().requires_grad_(False)
    fold_batch_norms(network)
    return find_spec(card.architecture).runner(card, placed(network, device), device)


def trained_network(card: Card) -> nn.Module:
    assert card.folder is not None
    spec, path = find_spec(card.architecture), card.folder / WEIGHTS_FILE
    try:
        weights = load(path.read_bytes())
        # Shapes first, so that a card cannot ask for more memory than its weights take.
        with torch.device("meta"):
            shapes = {name: tensor.shape for name, tensor in spec.build(**card.options).state_dict().items()}
        if shapes != {name: tensor.shape for name, tensor in weights.items()}:
            raise ValueError
        network = spec.build(**card.options)
        network.load_state_dict(weights)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{path} cannot be read: {error}.") from error
    except (RuntimeError, TypeError, ValueError, KeyError) as error:
        raise ModelError(f"{path} does not fit the '{card.architecture}' network that its card describes.") from error
    return network


def packed_weights(network: nn.Module) -> bytes:
    """The network as fp16 safetensors."""
    largest = torch.finfo(torch.float16).max
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    return save({n: t.half() if t.is_floating_point() and t.abs().max() < largest else t for n, t in weights.items()})


def unload() -> None:
    _load.cache_clear()
