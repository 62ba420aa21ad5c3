"""`mrcube plan`, as text."""

import textwrap
from collections import Counter
from typing import Any

from mrcube.display import text
from mrcube.wording import counted, in_bytes


def describe(plan: dict[str, Any]) -> str:
    cells, splits, shuffles = plan["estimated_cells"], plan["splits"], plan["shuffled_cells"]
    kept, defined = len(plan["cuboids"]), plan["defined_cuboids"]
    reason = "as set" if plan["algorithm_is_set"] else "which shuffles the least"
    lines = [
        f"{plan['name']}: about {counted(cells, 'cell')} and {in_bytes(plan['estimated_bytes'])}, "
        f"{plan['expansion']:,.3g} times the source's {counted(plan['source_rows'], 'row')}",
        f"  {counted(kept, 'cuboid')}"
        + f", chosen from {defined:,} by max_expansion" * (kept < defined),
        f"  {counted(len(splits), 'split')} of up to {counted(max(splits), 'row')}, "
        f"{counted(plan['regions'], 'region')}",
        f"  algorithm {plan['algorithm']}, {reason} (cells: "
        f"{', '.join(f'{name} {n:,}' for name, n in shuffles.items())})",
    ]
    cuboids, sizes = Counter(map(len, plan["cuboids"])), Counter[int]()
    for cuboid, size in zip(plan["cuboids"], plan["cuboid_cells"]):
        sizes[len(cuboid)] += size
    levels = [[str(level), f"{cuboids[level]:,}", f"{sizes[level]:,}"] for level in sorted(cuboids)]
    costs = [
        [
            d["name"],
            f"{d['values']:,}",
            f"{d['cells_without']:,}",
            f"{1 - d['cells_without'] / max(cells, 1):.0%}",
        ]
        for d in sorted(plan["dimensions"], key=lambda d: d["cells_without"])
    ]
    blocks = [
        "\n".join(map(text.printable, lines)),
        text.table(["dimensions", "cuboids", "cells"], levels, range(3)),
        text.table(["dimension", "values", "cells without it", "saving"], costs, range(1, 4)),
    ]
    for advice in plan["advice"]:
        heading = f"{advice['why']}. This saves about {counted(advice['cells_saved'], 'cell')}:"
        blocks.append(
            f"{text.printable(heading)}\n{textwrap.indent(advice['yaml'].rstrip(), '  ')}"
        )
    return "\n\n".join(blocks)
