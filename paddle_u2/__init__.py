"""U2 two-pass streaming speech recognition on PaddlePaddle."""

import importlib
import logging
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paddle_u2.config.decoding import DynChunkTrainConfig
    from paddle_u2.errors import UserError
    from paddle_u2.models.u2 import U2Model
    from paddle_u2.models.u2_st import U2STModel
    from paddle_u2.streaming.asr import StreamingASR
    from paddle_u2.streaming.st import StreamingST

__all__ = [
    "DynChunkTrainConfig",
    "StreamingASR",
    "StreamingST",
    "U2Model",
    "U2STModel",
    "UserError",
]

# Paddle warns at import about a compiler cache that only its C++ extension builder uses.
warnings.filterwarnings("ignore", message="No ccache found")


class _PaddleImporter(SourceFileLoader):
    """Importing Paddle gives the root logger a handler and a level, which are the host's to set.

    This undoes it, whichever of our modules happens to import Paddle first.
    """

    @classmethod
    def find_spec(cls, name: str, *_: Any) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "paddle" else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        level, handlers = logging.root.level, logging.root.handlers[:]
        super().exec_module(module)
        logging.root.setLevel(level)
        logging.root.handlers[:] = handlers


sys.meta_path.insert(0, _PaddleImporter)

# Loaded on first use: Paddle takes seconds to import, and exports run without it.
_HOMES = {
    "DynChunkTrainConfig": "paddle_u2.config.decoding",
    "StreamingASR": "paddle_u2.streaming.asr",
    "StreamingST": "paddle_u2.streaming.st",
    "U2Model": "paddle_u2.models.u2",
    "U2STModel": "paddle_u2.models.u2_st",
    "UserError": "paddle_u2.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
