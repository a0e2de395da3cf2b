"""`serve`: run the app until it is interrupted."""

import os
import shutil
import socket
from contextlib import closing, suppress

from batfm.config.sections import parse_size
from batfm.errors import BatfmError, needing_extra
from batfm.manifests.inputs import InputPaths
from batfm.storage.atomic import PathLike, local
from batfm.storage.lock import sole_writer
from batfm.taxa.species_lists import SpeciesLists

with needing_extra("web", "batfm serve"):
    import uvicorn

    from batfm.web.app import build_app
    from batfm.web.guard import token_for
    from batfm.web.library import Library
    from batfm.web.uploads import INCOMING


def serve(
    source: InputPaths = (),
    *,
    model: PathLike | None = None,
    workspace: PathLike = "batfm-workspace",
    species_lists: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = 8642,
    token: str | None = None,
    upload_limit: int | str = "200MB",
    time_expansion: float | None = None,
    accelerator: str = "auto",
) -> None:
    """`model` is a head or an encoder. On any `host` but loopback, every request needs a token."""
    sources = [
        os.fspath(s) for s in ([source] if isinstance(source, str | os.PathLike) else source)
    ]
    token, limit_bytes = token_for(host, token), parse_size(upload_limit)
    folder, lists = local(workspace).resolve(), SpeciesLists.read(species_lists)
    with _listening(host, port) as listener, sole_writer(folder):
        shutil.rmtree(folder / INCOMING, ignore_errors=True)  # what a killed server was receiving
        name = os.fspath(model) if model else None
        library = Library(sources, folder, name, lists, time_expansion, accelerator)
        with closing(library), suppress(KeyboardInterrupt):
            library.scan()
            shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
            address = f"{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
            print(f"Open http://{address}/{f'?token={token}' if token else ''}", flush=True)
            app = build_app(library, token, limit_bytes)
            config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False)
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BatfmError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small replies wait 40 ms
    return listener
