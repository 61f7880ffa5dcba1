"""The report: one HTML page about a result, with no script and nothing outside it."""

from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup

from kentron.errors import counted, number_text
from kentron.report import grids, inline, plots, wording
from kentron.report.colours import ink_on
from kentron.report.dendrogram import dendrogram
from kentron.report.glossary import terms_in
from kentron.report.notation import (
    column_title,
    name_html,
    plain,
    prose_html,
    row_title,
    setting_text,
)
from kentron.report.scene import Scene
from kentron.results.traits import percent
from kentron.schemas.registry import TASKS

# These notices qualify the answer, and so stand beside it. The others are about the data.
_WARNINGS = {
    *("mostly_noise", "not_converged", "range_too_short", "weak_component", "weak_structure"),
    *("rough_rules", "no_rule", "rows_left_out", "unseen_categories", "unmatched_rows"),
    *("shares_moved", "many_unusual", "by_position", "sampled"),
}
_SAID_ELSEWHERE = {"k_chosen", "no_structure"}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("kentron.report"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"inline": inline, "plots": plots, "grids": grids, "wording": wording}
_templates.filters |= {
    "column": column_title,
    "commas": "{:,}".format,
    "counted": counted,
    "ink": ink_on,
    "name": name_html,
    "number": number_text,
    "percent": percent,
    "place": "{:.2%}".format,
    "plain": plain,
    "row": row_title,
    "setting": setting_text,
}


def render_page(scene: Scene, table_link: str | None = None) -> bytes:
    """`table_link` leads from the page to the labelled table, and lacks the file's extension."""
    kind = scene.task if scene.task in ("compare", "preprocess", "proximity") else "clustering"
    notices = _notices(scene)
    content = _templates.get_template(f"{kind}.html").make_module(
        {
            "scene": scene,
            "result": scene.result,
            "method": TASKS[scene.task].summary,
            "warnings": [text for text, code in notices.items() if code in _WARNINGS],
            "notes": [text for text, code in notices.items() if code not in _WARNINGS],
            "prose": partial(
                prose_html, names=[*scene.result["columns"], *scene.result["ignored"]]
            ),
            "heading": partial(grids.cluster_heading, scene),
            "dendrogram": dendrogram,
        }
    )
    body = Markup(content)
    page = _templates.get_template("page.html").render(
        content=content, body=body, table_link=table_link, terms=terms_in(body)
    )
    return page.encode()


def _notices(scene: Scene) -> dict[str, str]:
    """Each message once, with its code."""
    found: list[dict[str, Any]] = [*scene.result["notices"]]
    found += scene.explanation["notices"] if scene.explanation else []
    return {each["message"]: each["code"] for each in found if each["code"] not in _SAID_ELSEWHERE}
