"""Say whether two result files differ by more than chance. Either may be PaddleSpeech's.

  paddle-u2 compare test.full.jsonl test.chunk16.jsonl --manifest data/manifest.test

With the manifest, whole speakers are resampled, so that the answer holds for new speakers too.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", type=Path, metavar="A.jsonl")
    add("b", type=Path, metavar="B.jsonl")
    add("--manifest", type=Path, metavar="PATH", help="gives the speakers and the references")
    add("--error_rate_type", choices=["wer", "cer"], help="default: cer for Chinese and Japanese")
    add_scoring_flag(parser)


def add_scoring_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exact_scoring", action="store_true", help="count letter case and punctuation as errors"
    )


def run(args: argparse.Namespace) -> None:
    from paddle_u2.evaluation.comparison import comparison_table
    from paddle_u2.evaluation.pairing import read_pairs
    from paddle_u2.text.error_rates import Scoring, type_for

    pairs = list(read_pairs(args.a, args.b, args.manifest))
    kind = args.error_rate_type or type_for([each.reference for each in pairs])
    print(comparison_table(pairs, Scoring(kind, args.exact_scoring), str(args.a), str(args.b)))
