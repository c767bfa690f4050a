"""Show a model's size, receptive field and latency. Without --model, list the published tags.

example: paddle-u2 info --model exp/an4
"""

import argparse

from paddle_u2.cli.flags import add_source_flags
from paddle_u2.errors import UserError

SHOWN_CHUNK_SIZES = (4, 8, 16, 32)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_flags(parser, required=False)


def run(args: argparse.Namespace) -> None:
    if args.model is None and args.config is not None:
        raise UserError("--config needs --model")
    rows = _tags() if args.model is None else _facts(args)
    width = max(22, *(len(name) + 2 for name in rows))
    for name, value in rows.items():
        print(f"{name:<{width}}{value}")


def _tags() -> dict[str, str]:
    from paddle_u2.models.published import read_tags

    return {name.split("-")[0]: tag["about"] for name, tag in read_tags().items()}


def _facts(args: argparse.Namespace) -> dict[str, str]:
    from paddle_u2.evaluation.latency import chunk_latency_ms
    from paddle_u2.export.description import Description
    from paddle_u2.models.sources import open_model

    bundle = open_model(args.model, args.config)
    if bundle.export is not None:
        made = Description.read(bundle.export)
        spec, rows = made.spec, {"export": f"{made.format}, {made.precision}"}
    else:
        from paddle_u2.models.networks import make_network

        spec, rows = make_network(bundle).spec(), {"weights": str(bundle.weights)}
    config, front_end = bundle.config, spec.front_end
    rows |= {
        "parameters": f"{spec.parameter_count:,}",
        "encoder": f"{config.encoder}: {spec.blocks} blocks of width {spec.width}",
        "decoders": ", ".join(spec.decoders()) or "none trained",
        "vocabulary": f"{spec.vocab_size} tokens ({config.unit_type})",
        "subsampling_rate": str(front_end.stride),
        "right_context": str(front_end.right_context),
        "receptive field": f"{front_end.get_effective_size()} feature frames",
    }
    if fbank := bundle.features.fbank:
        whole = fbank.get_filter_properties().with_on_top(front_end)
        rows["features"] = f"{fbank.n_mels} mel bins at {fbank.fs} Hz"
        rows["receptive field"] += f", {1000 * whole.get_effective_size() / fbank.fs:g} ms"
        rows["encoder frame"] = f"{1000 * whole.stride / fbank.fs:g} ms"
    rows["streams"] = f"no: {spec.streaming_obstacle}" if spec.streaming_obstacle else "yes"
    if fbank and not spec.streaming_obstacle:
        for size in SHOWN_CHUNK_SIZES:
            rows[f"latency at chunk {size}"] = (
                f"{chunk_latency_ms(bundle.features, spec, size):g} ms"
            )
    return rows
