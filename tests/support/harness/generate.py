"""Writes the committed files that come from a server's op registry."""

import tempfile
from pathlib import Path

from tests.support.harness import graph_methods, ops_page
from tests.support.harness.server import Server

ROOT = Path(__file__).parents[3]
RENDERERS = {
    ROOT / "docs/ops.md": ops_page.render,
    ROOT / "client/python/src/opserve/_graph_ops.py": graph_methods.render,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, Server(Path(cache)) as server:
        for path, render in RENDERERS.items():
            path.write_text(render(server.client.ops()))
