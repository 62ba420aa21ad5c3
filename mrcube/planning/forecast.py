"""What `mrcube plan` reports: the cube that the statistics foresee."""

from typing import Any

from mrcube.engine.cuboids import dimensions_of
from mrcube.planning.advice import advise, cells_without
from mrcube.planning.work import Build


def forecast(build: Build) -> dict[str, Any]:
    assert build.statistics and build.region_plan
    names, cuboids, plan = build.shape.definition.dimensions, build.shape.cuboids, build.region_plan
    cells = {cuboid: round(build.statistics.cells[cuboid]) for cuboid in cuboids}
    total = sum(cells.values())
    return {
        "name": build.shape.definition.name,
        "source_rows": build.source_rows,
        "cuboids": [[names[d] for d in dimensions_of(cuboid)] for cuboid in cuboids],
        "cuboid_cells": list(cells.values()),
        "defined_cuboids": len(build.statistics.cells),
        "estimated_cells": total,
        "estimated_bytes": round(sum(build.estimated_bytes.values())),
        "expansion": round(total / max(build.source_rows, 1), 3),
        "algorithm": plan.algorithm,
        "algorithm_is_set": build.settings.algorithm != "auto",
        "shuffled_cells": plan.shuffles,
        "splits": build.table.chunk_rows,
        "regions": plan.regions,
        "dimensions": [
            {"name": name, "values": values, "cells_without": cells_without(build, d)}
            for d, (name, values) in enumerate(zip(names, build.statistics.cardinalities))
        ],
        "advice": advise(build),
    }
