"""The page at / on the metrics port, as Chromium shows it."""

import html
import re
import shutil
import subprocess

import pytest

from tests.support.common import conv, conv_feeds, timed_report
from tests.support.http_calls import call

NAME = "<img src=x onerror=document.title=1>&amp;"


def test_browser_shows_the_figures_and_a_name_as_text(start, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    server = start()
    feeds = conv_feeds(32)
    model = server.client.load([conv()], constants={"w": feeds.pop("w")}, name=NAME)
    timed_report(model, feeds)
    for _ in range(7):
        model.run(feeds)
    words = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"]
    # The browser looks up no name, and so talks to nothing but the server.
    words += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    words += ["--disable-background-networking", "--dump-dom", f"http://{server.metrics_address}/"]
    page = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>opserve</title>" in page
    assert not re.search("<(img|script|link|form)", page)
    rows = [re.findall("<td>(.*?)</td>", row) for row in page.split("<tr>")]
    (cells,) = [row for row in rows if row and html.unescape(row[0]) == NAME]
    (counts,) = server.client.cache_stats().models
    assert (cells[1], cells[2], cells[5]) == ("7", "0", f"{counts.hit_rate:.1%}")
    assert float(cells[8][:-1]) > 0
    assert re.search(r'<path d="M[\d. ]+h0', page), "the chart has a point"
    assert any(row[:1] == ["cpu"] for row in rows)


def test_page_is_read_only_and_not_for_other_sites(untuned_server):
    address = untuned_server.metrics_address
    assert "default-src 'none'" in call(address, "GET", "/").headers["Content-Security-Policy"]
    assert call(address, "POST", "/").status == 405
    assert call(address, "GET", "/", headers={"Host": "rebound.example"}).status == 403
