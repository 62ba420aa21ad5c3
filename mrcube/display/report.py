"""`mrcube report`: one page that needs no network and no server."""

import html
import json
from collections import Counter
from dataclasses import dataclass
from importlib import resources
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from mrcube.errors import StorageError
from mrcube.storage import files
from mrcube.wording import counted, in_bytes

Figure = dict[str, Any]

_DETAILED = 30  # segments, the latest built, that get charts of their own
_MAIN, _SECOND, _QUIET = "#2f6fb3", "#e08a2b", "#b4bcc6"


def write_report(info: dict[str, Any], path: str) -> None:
    path = files.absolute(path)
    if not path.lower().endswith((".html", ".htm")):
        raise StorageError(
            f"{path} would be overwritten with a web page. Give --out a name that ends in .html."
        )
    segments = info["segments"]
    latest = sorted(segments, key=lambda s: -s["build"]["steps"][0]["started"])[:_DETAILED]
    data = {
        "segments": _segments(segments),
        "builds": [
            {
                "label": _label(s),
                "summary": _summary(s),
                "figures": [_timeline(s), _splits(s), _levels(s, info), _regions(s)],
            }
            for s in latest
        ],
    }
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = Template(template).substitute(
        name=html.escape(info["name"]),
        totals=_totals(info),
        dimensions=html.escape(", ".join(info["dimensions"])),
        measures=html.escape(", ".join(info["measures"].values())),
        data=json.dumps(data).replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
    )
    files.write(path, page.encode())


def _totals(info: dict[str, Any]) -> str:
    segments = info["segments"]
    rows, cells, size = (sum(s[key] for s in segments) for key in ("source_rows", "cells", "bytes"))
    cuboids = counted(len(info["cuboids"]), "cuboid")
    return (
        f"{counted(rows, 'source row')}, {counted(cells, 'cell')} in {cuboids}, "
        f"{counted(len(segments), 'segment')}, {in_bytes(size)}"
    )


def _label(segment: dict[str, Any]) -> str:
    return f"{segment['from']} to {segment['to']}" if segment["from"] else "all time"


def _summary(segment: dict[str, Any]) -> str:
    build = segment["build"]
    return (
        f"{counted(segment['source_rows'], 'row')} in "
        f"{sum(step['seconds'] for step in build['steps']):.1f} s. "
        f"The {build['algorithm']} cut shuffled {counted(build['shuffled_cells'], 'cell')}, "
        f"{in_bytes(build['shuffled_bytes'])}."
    )


def _figure(title: str, x: str, y: str, *traces: Figure, **layout: Any) -> Figure:
    axes = {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}}}
    return {
        "title": title,
        "data": traces,
        "layout": {key: axes.get(key, {}) | layout.get(key, {}) for key in axes | layout},
    }


def _bars(name: str, colour: str, y: list[Any], **more: Any) -> Figure:
    return {
        "type": "bar",
        "name": name,
        "marker": {"color": colour},
        "x": [*range(len(y))],
        "y": y,
        **more,
    }


@dataclass(frozen=True)
class _Bar:
    name: str
    times: dict[str, Any]  # a step or a task
    place: float
    thickness: float


def _timeline(segment: dict[str, Any]) -> Figure:
    """A band for each step, with a thin bar for each task, so that a slow one stands out."""
    steps = segment["build"]["steps"]
    zero, ticks, top = steps[0]["started"], [], 0.0
    bars: dict[str, list[_Bar]] = {"step": [], "map": [], "reduce": []}
    for step in steps:
        tasks = sorted(step["tasks"], key=lambda task: task["started"])
        height = 1 + min(len(tasks), 24) / 5
        ticks.append(top + height / 2)
        bars["step"].append(_Bar(step["name"], step, ticks[-1], height * 0.92))
        for lane, task in enumerate(tasks):
            thick, name = height * 0.8 / len(tasks), f"{task['kind']} {task['number']}"
            place = top + height * 0.1 + (lane + 0.5) * thick
            bars[task["kind"]].append(_Bar(name, task, place, thick * 0.85))
        top += height
    traces = [
        _bars(
            kind,
            colour,
            [bar.place for bar in bars[kind]],
            orientation="h",
            width=[bar.thickness for bar in bars[kind]],
            base=[bar.times["started"] - zero for bar in bars[kind]],
            x=[bar.times["seconds"] for bar in bars[kind]],
            hovertext=[f"{bar.name}: {bar.times['seconds']:.3f} s" for bar in bars[kind]],
            hoverinfo="text",
        )
        for kind, colour in (("step", "#dfe4ea"), ("map", _MAIN), ("reduce", _SECOND))
        if bars[kind]
    ]
    lanes = {
        "tickvals": ticks,
        "ticktext": [step["name"] for step in steps],
        "range": [top, 0],
        "showgrid": False,
    }
    return _figure("Steps and their tasks", "seconds", "", *traces, yaxis=lanes) | {"overlay": True}


def _splits(segment: dict[str, Any]) -> Figure:
    build = segment["build"]
    before = _bars("chunks, before", _QUIET, build["chunk_rows"])
    after = _bars("splits, after", _MAIN, build["mapper_rows"])
    title = "Rows before and after redistribution"
    return _figure(title, "chunk or split", "rows", before, after, xaxis={"type": "category"})


def _levels(segment: dict[str, Any], info: dict[str, Any]) -> Figure:
    traces = []
    for name, colour, sizes in (
        ("estimated", _QUIET, segment["build"]["cuboid_estimates"]),
        ("actual", _MAIN, segment["cuboid_cells"]),
    ):
        levels = Counter[int]()
        for cuboid, size in zip(info["cuboids"], sizes):
            levels[len(cuboid)] += size
        traces.append(_bars(name, colour, list(levels.values()), x=list(levels)))
    return _figure("Cuboid sizes by level", "dimensions", "cells", *traces, xaxis={"dtick": 1})


def _regions(segment: dict[str, Any]) -> Figure:
    sizes = _bars(
        "cells",
        _MAIN,
        segment["region_cells"],
        hovertext=list(map(in_bytes, segment["region_bytes"])),
    )
    return _figure("Region sizes", "region", "cells", sizes, xaxis={"type": "category"})


def _segments(segments: list[dict[str, Any]]) -> Figure:
    labels = list(map(_label, segments))
    rows, cells = ([segment[key] for segment in segments] for key in ("source_rows", "cells"))
    traces = _bars("source rows", _QUIET, rows, x=labels), _bars("cells", _MAIN, cells, x=labels)
    return _figure("Segments", "", "", *traces, xaxis={"type": "category"})
