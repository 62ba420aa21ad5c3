"""What a finished build has to tell."""

from dataclasses import dataclass

from mrcube.planning.work import Build
from mrcube.storage.metadata import Segment, Step
from mrcube.wording import counted, in_bytes


@dataclass(frozen=True)
class Outcome:
    name: str
    path: str
    segment: Segment
    replaced: tuple[Segment, ...]
    cuboids: int
    algorithm: str
    splits: int
    regions: int
    shuffled_cells: int
    steps: tuple[Step, ...]
    notes: tuple[str, ...]  # on dropped or unmatched rows, missing columns and changed lookups

    @staticmethod
    def of(build: Build) -> "Outcome":
        assert build.segment and build.region_plan
        return Outcome(
            name=build.shape.definition.name,
            path=build.out,
            segment=build.segment,
            replaced=build.replaces,
            cuboids=len(build.shape.cuboids),
            algorithm=build.region_plan.algorithm,
            splits=len(build.table.chunks),
            regions=len(build.regions),
            shuffled_cells=build.shuffled_cells,
            steps=build.steps,
            notes=(*_losses(build), *build.notes),
        )

    def __str__(self) -> str:
        segment = self.segment
        ranged = f" {segment.label}" if segment.start else ""
        lines = [
            f"{'Merged' if self.steps[0].name == 'unpack' else 'Built'} {self.name}{ranged} in "
            f"{sum(step.seconds for step in self.steps):.1f} s: {self.path}",
            f"  {counted(segment.source_rows, 'row')} became {counted(segment.cells, 'cell')} in "
            f"{counted(self.cuboids, 'cuboid')}, {in_bytes(segment.bytes)}",
            f"  {self.algorithm}: {counted(self.splits, 'split')} shuffled "
            f"{counted(self.shuffled_cells, 'cell')} to {counted(self.regions, 'region')}",
        ]
        if self.replaced:
            before = sum(old.source_rows for old in self.replaced)
            lines.append(
                f"  replaced {counted(len(self.replaced), 'segment')}: {counted(before, 'row')} "
                f"before, {segment.source_rows:,} after (`mrcube gc` frees the old files)"
            )
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])


def _losses(build: Build) -> list[str]:
    definition, notes = build.shape.definition, []
    for name, lookup in definition.lookups.items():
        if rows := build.dropped.get(f"lookups.{name}"):
            fate = "dropped" if lookup.join == "inner" else "kept, with NULLs"
            notes.append(f"no match in {name}: {counted(rows, 'row')} {fate}")
    if definition.source.filter:
        notes.append(f"filter: {counted(build.dropped.get('filter', 0), 'row')} dropped")
    return notes
