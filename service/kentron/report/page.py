"""The report: one self-contained HTML page about a result."""

import base64
from typing import Any

import jinja2

from kentron.errors import number_text
from kentron.report.drawing import draw
from kentron.report.scene import NOISE_COLOUR, Scene
from kentron.schemas.plots import PlotName
from kentron.schemas.registry import TASKS

_SCORE_TITLES = {
    "cost": "Cost",
    "log_likelihood": "Log-likelihood",
    "bic": "BIC",
    "log_evidence": "Log evidence",
}


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("kentron.report", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["number"] = number_text
_templates.filters["percent"] = lambda share: "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def render_page(scene: Scene, plots: list[PlotName], centers: list[list[Any]] | None) -> bytes:
    result = scene.result
    page = _templates.get_template("page.html").render(
        method=TASKS[scene.task].summary,
        scene=scene,
        result=result,
        centers=centers,
        noise_colour=NOISE_COLOUR,
        scores={title: result[name] for name, title in _SCORE_TITLES.items() if name in result},
        plots={name: base64.b64encode(draw(scene, name, "svg")).decode() for name in plots},
    )
    return page.encode()
