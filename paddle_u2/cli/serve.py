"""Serve a model: PaddleSpeech's WebSocket protocol, OpenAI's audio endpoints, and a page.

  paddle-u2 serve --model exp/demo
  paddle-u2 serve --model exp/demo --precision int8 --host 0.0.0.0 --port 8090

--num_threads is how many cores it uses (default: all).
"""

import argparse
import gc
import os
import re
import secrets
from dataclasses import replace
from socket import gethostname

from paddle_u2.cli.decoding_flags import CHUNK_SIZE_FLAGS, add_search_flags
from paddle_u2.cli.flags import add_model_flags, load_model_from, positive
from paddle_u2.cli.listening import chunking_from, settings_from
from paddle_u2.config.decoding import DecodingMethod
from paddle_u2.errors import UserError
from paddle_u2.machine import core_count

TOKEN_VARIABLE = "PADDLE_U2_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs a token (default: 127.0.0.1)")
    add("--port", type=int, default=8090, help="0 takes a free one (default: 8090)")
    add("--token", help=f"default: ${TOKEN_VARIABLE}, else a new one if --host needs it")
    listed: dict = {"action": "append", "default": []}
    add("--allow_host", metavar="NAME", help="a name that clients reach it by", **listed)
    add("--allow_origin", metavar="URL", help="a site whose pages may use it", **listed)
    add("--max_streams", type=positive, metavar="N", help="default: what its measured speed allows")
    add(*CHUNK_SIZE_FLAGS, type=positive, metavar="N", help="of streams that ask for none")
    add_search_flags(parser, DecodingMethod)


def run(args: argparse.Namespace) -> None:
    from paddle_u2.server.app import make_app
    from paddle_u2.server.guards import Access, is_loopback
    from paddle_u2.server.limits import Limits
    from paddle_u2.server.listener import Listener, bind
    from paddle_u2.server.memory import share_one_heap
    from paddle_u2.server.scheduler import UPLOAD_BATCH, stop_preempting
    from paddle_u2.server.service import Service
    from paddle_u2.streaming.asr import StreamingASR
    from paddle_u2.streaming.st import StreamingST

    given = args.token or os.environ.get(TOKEN_VARIABLE)
    if given and not re.fullmatch(r"[\w.~=/-]+", given, re.ASCII):
        raise UserError("the token must fit in an address: use letters, digits and . _ ~ = / -")
    made = None if given or is_loopback(args.host) else secrets.token_urlsafe(24)
    hosts, origins = list(map(_host, args.allow_host)), list(map(_origin, args.allow_origin))
    access = Access(args.host, given or made, hosts, origins)

    share_one_heap()
    with bind(args.host, args.port) as socket:
        # Streams share the cores out better than the threads of one operator do.
        workers, args.num_threads = args.num_threads or core_count(), 1
        loaded = load_model_from(args)
        settings, spec = settings_from(args, loaded.bundle), loaded.engine.spec
        settings = replace(settings, decode_batch_size=UPLOAD_BATCH)
        recogniser = StreamingASR(loaded, settings) if spec.has_ctc or spec.has_decoder else None
        translates = spec.translates or settings.translates or recogniser is None
        model = StreamingST(loaded, settings) if translates else recogniser
        assert model
        model.default_config = chunking_from(args, model.default_config)
        options = {"simultaneous": False} if args.decoding_method == "fullsentence" else {}
        service = Service(model, workers, Limits(streams=args.max_streams), **options)
        listener = Listener(make_app(service, recogniser, access), service)
        service.warm_up()
        gc.freeze()  # or each full collection would stall every stream
        stop_preempting()

        host = gethostname() if args.host in ("", "0.0.0.0", "::") else args.host
        host = f"[{host}]" if ":" in host else host
        address = f"http://{host}:{socket.getsockname()[1]}/"
        print(f"Serving at {address}" + (f"#token={made}" if made else ""), flush=True)
        listener.run([socket])


def _host(text: str) -> str:
    """The name alone, since a Host is known at any port."""
    if not (found := re.fullmatch(r"(?:\w+://)?([\w.-]+|\[[\w:.]+\])(?::\d+)?/?", text)):
        raise UserError("--allow_host takes one name, as in asr.example.com")
    return found[1].strip("[]")


def _origin(text: str) -> str:
    """As browsers write it: in lower case, and without the scheme's usual port."""
    if not re.fullmatch(r"[a-z-]+://[^/*]+", origin := text.lower().rstrip("/")):
        raise UserError("--allow_origin takes a scheme and a host, as in https://example.com")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
