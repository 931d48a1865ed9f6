"""Builds a self-contained HTML page: its images and videos are data URLs."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("freshrl.studies"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class HtmlReport:
    def __init__(self, title: str) -> None:
        self._title = title
        self._elements: list[dict[str, object]] = []

    def add_heading(self, text: str) -> None:
        self._elements.append({"kind": "heading", "text": text})

    def add_text(self, text: str) -> None:
        self._elements.append({"kind": "paragraph", "text": text})

    def add_table(self, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        self._elements.append({"kind": "table", "header": list(header), "rows": [list(row) for row in rows]})

    def add_figure(self, figure: Figure, description: str) -> None:
        figure.savefig(png := io.BytesIO(), format="png", dpi=130)
        url = _encode_data_url("image/png", png.getvalue())
        self._elements.append({"kind": "figure", "url": url, "description": description})

    def add_video(self, mp4: bytes, caption: str) -> None:
        self._elements.append({"kind": "video", "url": _encode_data_url("video/mp4", mp4), "caption": caption})

    def write(self, path: Path) -> None:
        html = TEMPLATES.get_template("report.html.jinja").render(title=self._title, elements=self._elements)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, "utf-8")


def _encode_data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
