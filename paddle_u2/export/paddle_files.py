"""The files of a Paddle export: which they are, and what may not lie beside them."""

from pathlib import Path

import paddle

from paddle_u2.engines.protocol import NetworkSpec
from paddle_u2.errors import UserError
from paddle_u2.models.sources import ASSETS_SUFFIX, EXPORT_FILE

ENCODING = ("forward_encoder_chunk", "ctc_activation")
RESCORING = ("forward_attention_decoder",)
TRANSLATING = ("translation_memory", "translation_decoder")
GRAPH_SUFFIXES = (".json", ".pdmodel")  # of Paddle 3 and of Paddle 2


def functions(spec: NetworkSpec) -> tuple[str, ...]:
    if not spec.translates:
        return ENCODING + RESCORING
    return ENCODING + (RESCORING if spec.has_ctc or spec.has_decoder else ()) + TRANSLATING


def graph_suffix() -> str:
    """The format that this Paddle writes and reads."""
    return GRAPH_SUFFIXES[0 if paddle.framework.use_pir_api() else 1]


def export_files(prefix: Path, spec: NetworkSpec | None = None) -> list[Path]:
    """Those of this network, or all that any export may have.

    The assets come first, to vouch for the rest, and the graphs last.
    """
    names = functions(spec) if spec else ENCODING + RESCORING + TRANSLATING
    suffixes = [graph_suffix()] if spec else GRAPH_SUFFIXES
    graphs = [f".{name}{suffix}" for suffix in suffixes for name in names]
    return [Path(f"{prefix}{end}") for end in (ASSETS_SUFFIX, ".pdiparams", ".meta", *graphs)]


def check_source(prefix: Path, spec: NetworkSpec) -> None:
    for path in export_files(prefix, spec):
        if not path.exists():
            raise UserError(f"{path} is missing; export the model again with this Paddle")
    _refuse_stray_graphs(prefix)


def _refuse_stray_graphs(prefix: Path) -> None:
    own = export_files(prefix)
    for path in sorted(prefix.parent.glob(f"*{graph_suffix()}")):
        if path.name.startswith(prefix.name) and path not in own:
            raise UserError(
                f"Paddle would load {path} as part of {prefix}, since their names start alike; "
                "give the export a folder of its own"
            )


def check_destination(prefix: Path) -> None:
    if prefix.is_dir():
        raise UserError(f"{prefix} is a folder; give a file prefix, such as {prefix / 'model'}")
    assets, *others = export_files(prefix)
    taken = [path for path in (assets, *others) if path.exists()]
    if taken and not (assets / EXPORT_FILE).is_file():
        raise UserError(
            f"{taken[0]} is not from an export of paddle_u2; move it, or export elsewhere"
        )
    _refuse_stray_graphs(prefix)
    for meta in prefix.parent.glob("*.meta"):
        if prefix.name.startswith(meta.stem) and prefix.name != meta.stem:
            raise UserError(
                f"Paddle would load {prefix} as part of {meta.with_suffix('')}, since their names "
                "start alike; give the export a folder of its own"
            )


def gather(saved: Path, prefix: Path, spec: NetworkSpec) -> None:
    """Move what `jit::Layer` reads out of the folder that `paddle.jit.save` filled.

    Paddle also saves each function's weights a second time, and 2.6.2 garbles the names.
    """
    (meta,) = saved.glob("*.meta")
    sources = [meta.with_suffix(".pdiparams"), meta]
    sources += [next(saved.glob(f"*.{function}{graph_suffix()}")) for function in functions(spec)]
    for source, target in zip(sources, export_files(prefix, spec)[1:], strict=True):
        source.rename(target)
