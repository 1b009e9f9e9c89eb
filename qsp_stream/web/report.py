"""The report's page: one HTML file that needs nothing else."""

import base64
import hashlib
from importlib import resources
from typing import Any

from qsp_stream.web.rendering import render


def render_report(**context: Any) -> bytes:
    """The page with its styles and scripts inside it, under a policy that allows no others."""
    style = _asset("uplot/uPlot.min.css") + _asset("style.css")
    script = f"/*! uPlot\n{_asset('uplot/LICENSE')}*/\n"
    script += "\n".join(map(_asset, ["uplot/uPlot.iife.min.js", "charts.js", "report.js"]))
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return render("report.html", style=style, script=script, policy=policy, **context)


def _asset(name: str) -> str:
    return (resources.files("qsp_stream.web") / "static" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
