"""A cube's description, as data and as text."""

from typing import Any

import msgspec

from mrcube.display import text
from mrcube.engine.cuboids import dimensions_of
from mrcube.storage import segments
from mrcube.storage.metadata import Shape, Version, moment_label
from mrcube.storage.segment_reader import SegmentReader, SegmentReaders
from mrcube.wording import counted, in_bytes


def info(version: Version, readers: SegmentReaders) -> dict[str, Any]:
    shape, definition = version.shape, version.shape.definition
    return {
        "name": definition.name,
        "format": version.format,
        "version": version.number,
        "dimensions": list(definition.dimensions),
        "derived": list(definition.derived),
        "measures": dict(definition.measures),
        "partition": definition.partition,
        "timezone": definition.timezone,
        "cuboids": [[definition.dimensions[d] for d in dimensions_of(c)] for c in shape.cuboids],
        "gaps": [
            {"from": moment_label(a), "to": moment_label(b)}
            for a, b in segments.gaps(version.segments)
        ],
        "segments": [_segment(readers.of(segment), shape) for segment in version.segments],
    }


def _segment(reader: SegmentReader, shape: Shape) -> dict[str, Any]:
    segment, regions, record = reader.segment, reader.manifest.regions, reader.manifest.build
    return {
        "from": segment.start and moment_label(segment.start),
        "to": segment.stop and moment_label(segment.stop),
        "source_rows": segment.source_rows,
        "cells": segment.cells,
        "bytes": segment.bytes,
        "dropped_rows": segment.dropped,
        "cuboid_cells": [reader.cells[cuboid] for cuboid in shape.cuboids],
        "regions": [region.file.path for region in regions],
        "region_cells": [region.cells for region in regions],
        "region_bytes": [region.file.bytes for region in regions],
        "build": {
            "algorithm": record.algorithm,
            "estimated_cells": sum(record.estimates),
            "cuboid_estimates": list(record.estimates),
            "shuffled_cells": record.shuffled_cells,
            "shuffled_bytes": record.shuffled_bytes,
            "chunk_rows": list(record.chunk_rows),
            "mapper_rows": list(record.mapper_rows),
            "steps": [
                {
                    "name": step.name,
                    "started": step.started,
                    "seconds": step.seconds,
                    "task_seconds": [task.seconds for task in step.tasks],
                    "tasks": msgspec.to_builtins(list(step.tasks)),
                }
                for step in record.steps
            ],
        },
    }


def describe(info: dict[str, Any]) -> str:
    facts = {
        "dimensions": ", ".join(info["dimensions"]),
        "derived": ", ".join(info["derived"]),
        "measures": ", ".join(f"{name} = {sql}" for name, sql in info["measures"].items()),
        "partition": info["partition"] and f"{info['partition']} ({info['timezone']})",
    }
    rows = [
        [
            s["from"] or "all time",
            s["to"] or "",
            f"{s['source_rows']:,}",
            f"{s['cells']:,}",
            in_bytes(s["bytes"]),
            str(len(s["regions"])),
        ]
        for s in info["segments"]
    ]
    rows += [[gap["from"], gap["to"], "gap", "", "", ""] for gap in info["gaps"]]
    counts = (
        f"{counted(len(info['cuboids']), 'cuboid')}, {counted(len(info['segments']), 'segment')}"
    )
    return "\n".join(
        [
            text.printable(f"{info['name']}: {counts}, version {info['version']}"),
            *(text.printable(f"  {label:<11} {value}") for label, value in facts.items() if value),
            "",
            text.table(
                ["from", "to", "source rows", "cells", "size", "regions"], sorted(rows), range(2, 6)
            ),
        ]
    )
