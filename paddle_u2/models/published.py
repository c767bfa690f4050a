"""Tells paths from the names of published models, and fetches those. Free of Paddle."""

import json
import os
import re
from difflib import get_close_matches
from pathlib import Path

from paddle_u2.errors import UserError

ARCHIVE_SUFFIXES = (".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tgz", ".zip")
FILE_SUFFIXES = (*ARCHIVE_SUFFIXES, ".onnx", ".pdparams", ".pt", ".pth", ".yaml")
RECIPE_WEIGHTS = "exp/*/checkpoints/*.pdparams"
HUB_NAME = re.compile(r"(hf://|https://huggingface\.co/)?(\w[\w-]*)/(\w[\w.-]*)(?:@([\w./-]+))?/?")
# Anyone can take such a name on the hub, and wait for a command run from the wrong folder.
USUAL_FOLDERS = re.compile(
    r"(checkpoint|ckpt|data|download|exp|experiment|export|model|out|output|pretrained|result|run"
    r"|tmp|work)s?([_-].*|\d+)?",
    re.IGNORECASE,
)


def read_tags() -> dict[str, dict[str, str]]:
    """PaddleSpeech's U2 models by full tag. A tag may also stop at its first hyphen."""
    return json.loads(Path(__file__).with_name("tags.json").read_text())


def fetch(source: str | Path) -> Path:
    """The cached copy of a model whose name is no local path."""
    tags = {name: tag for full, tag in read_tags().items() for name in (full, full.split("-")[0])}
    if isinstance(source, str) and source in tags:
        from paddle_u2.models.downloads import from_tag

        return from_tag(tags[source])
    path = Path(source).expanduser()
    siblings = [str(each) for each in path.parent.glob("*")]
    hint = "`paddle-u2 info` lists the published ones"
    if isinstance(source, str) and (match := HUB_NAME.fullmatch(source)):
        explicit, owner, name, revision = match.groups()
        like_owner = get_close_matches(owner, (each.name for each in Path().iterdir()), cutoff=0.65)
        siblings += [str(twin) for each in like_owner if (twin := Path(each, name)).exists()]
        local = siblings or os.path.lexists(owner) or USUAL_FOLDERS.fullmatch(owner)
        if explicit or not (local or source.lower().endswith(("/", *FILE_SUFFIXES))):
            from paddle_u2.models.downloads import from_hub

            return from_hub(f"{owner}/{name}", revision or "main")
        hint = f"for the Hugging Face repository, write hf://{source}"
    for nearest in get_close_matches(str(path), [*siblings, *tags], n=1, cutoff=0.8):
        hint = hint if nearest == source else f"did you mean {nearest}?"
    raise UserError(f"there is no model at {source}; {hint}")
