"""Reading a report back."""

import base64
import html
import re
from xml.etree import ElementTree

import pandas as pd

from tests.support import HOUR, job

SCATTERED = [
    job("eval-1", 0, 2 * HOUR, 5, "vision"),
    job("eval-2", 0, 3 * HOUR, 4, "speech"),
    job("pretrain", HOUR, 4 * HOUR, 6, "language"),
]
"""On two nodes, the last waits an hour, with 7 GPUs free."""

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    '"><script>alert(1)<',
    r"$\frac{$ and $x$",
    "[bold red]a[link=b]:smile:",
    '=HYPERLINK("a")',
    "@SUM(1)",
    "_hidden",
    "{{ 7*7 }} %s",
]


def recorded_jobs():
    """`SCATTERED`, as a history in which the last job waited two hours."""
    return pd.DataFrame(SCATTERED).assign(start=[0, 0, 3 * HOUR])


def page_in(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def text_in(page):
    """Without tags, on one line."""
    body = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def first_page_in(folder):
    """The text of the report's first page."""
    return text_in(re.search('(?s)<section class="first-page">.*?</section>', page_in(folder))[0])


def svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def figure_texts(page):
    """By each figure's description."""
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)" alt="([^"]+)"', page)
    return {alt: svg_texts(base64.b64decode(image)) for image, alt in images}
