"""The command line: a thin skin on the Python API."""

import gc
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from mrcube import api
from mrcube.display.progress import progress_bars
from mrcube.errors import Error
from mrcube.startup import as_command, skip_pandas
from mrjobs.runners.registry import RUNNERS

Command = Callable[..., Any]


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _pairs(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    if odd := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"write {odd[0]!r} as KEY=VALUE.")
    return dict(pair.removeprefix("build.").split("=", 1) for pair in pairs)


def _show_log(context: click.Context, option: click.Parameter, verbose: bool) -> None:
    if verbose:
        logging.basicConfig(format="%(message)s", stream=sys.stderr)
        logging.getLogger("mrjob").setLevel(logging.INFO)


PASS_THROUGH = {"ignore_unknown_options": True}
runner = _options(
    click.option(
        "-r",
        "--runner",
        type=click.Choice(list(RUNNERS)),
        default="local",
        help="Where the jobs run.",
    ),
    click.option(
        "-v",
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=_show_log,
        help="Show the runner's log.",
    ),
    click.argument("runner_options", nargs=-1, type=click.UNPROCESSED, metavar="[MRJOB OPTIONS]"),
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_pairs,
    metavar="KEY=VALUE",
    help="Override a key of build:.",
)
window = _options(
    click.option("--from", "start", metavar="X", help="The first date or time of the range."),
    click.option("--to", "stop", metavar="Y", help="The first date or time after the range."),
)
force = click.option("--force", is_flag=True, help="Allow an empty range, or the loss of segments.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mrcube")
def commands() -> None:
    """Build OLAP cubes with MapReduce, and answer SQL from them."""


@commands.command(context_settings=PASS_THROUGH)
@click.argument("definition")
@click.option("--out", required=True, metavar="CUBE", help="The cube's folder.")
@settings
@window
@force
@runner
def build(definition: str, out: str, **options: Any) -> None:
    """Build a cube, or one segment of it.

    mrcube build flights.yaml --out flights.cube
    """
    with progress_bars() as progress:
        outcome = api.build(definition, out, progress=progress, **options)
    click.echo(outcome)


@commands.command()
@click.argument("cube")
@click.argument("sql")
@click.option("--format", type=click.Choice(["table", "csv", "json", "parquet"]), default="table")
@click.option("--explain", is_flag=True, help="Show what would be read, and the rewritten SQL.")
def query(cube: str, sql: str, format: str, explain: bool) -> None:
    """Answer SQL from a cube. Give - to read the SQL from standard input.

    mrcube query flights.cube "SELECT carrier, count(*) FROM flights GROUP BY 1"
    """
    from mrcube.display.results import write_answer

    opened, sql = api.open(cube), sys.stdin.read() if sql == "-" else sql
    if explain:
        click.echo(opened.explain(sql))
    elif format == "parquet" and sys.stdout.isatty():
        raise Error("Parquet is not for the screen. Send it to a file: > result.parquet")
    else:
        engine = opened.engine()
        write_answer(engine.answer(sql, None), format, engine.catalog.database, sys.stdout.buffer)


@commands.command()
@click.argument("cube")
@as_json
@click.option(
    "--sql", type=click.Choice(["duckdb", "spark"]), help="Print views over the live files."
)
def info(cube: str, as_json: bool, sql: str | None) -> None:
    """Describe a cube and its segments.

    mrcube info flights.cube
    """
    from mrcube.display.info import describe
    from mrcube.display.views import views

    opened = api.open(cube)
    if sql:
        click.echo(views(opened.version(), opened.readers, sql))
    else:
        click.echo(json.dumps(opened.info(), indent=1) if as_json else describe(opened.info()))


@commands.command(context_settings=PASS_THROUGH)
@click.argument("definition")
@as_json
@settings
@window
@runner
def plan(definition: str, as_json: bool, **options: Any) -> None:
    """Estimate a cube's size, and advise on pruning it. Nothing is saved.

    mrcube plan flights.yaml --set max_expansion=4
    """
    with progress_bars() as progress:
        forecast = api.plan(definition, progress=progress, **options)
    from mrcube.display.forecast import describe

    click.echo(json.dumps(forecast, indent=1) if as_json else describe(forecast))


@commands.command(context_settings=PASS_THROUGH)
@click.argument("cube")
@settings
@window
@runner
def merge(cube: str, **options: Any) -> None:
    """Join neighbouring segments, without the source.

    mrcube merge flights.cube --from 2013-01-01 --to 2013-02-01
    """
    with progress_bars() as progress:
        outcomes = api.merge(cube, progress=progress, **options)
    click.echo(
        "\n".join(map(str, outcomes)) or "Nothing to merge: no two segments here are neighbours."
    )


@commands.command()
@click.argument("cube")
@window
def drop(cube: str, start: str, stop: str) -> None:
    """Remove the segments in a range.

    mrcube drop flights.cube --from 2013-01-01 --to 2013-01-08
    """
    for segment in api.drop(cube, start, stop):
        click.echo(f"Dropped {segment.label}, of {segment.source_rows:,} source rows.")


@commands.command(context_settings=PASS_THROUGH)
@click.argument("cube")
@click.option("--source", metavar="DEFINITION", help="Also count each range again in this source.")
@runner
def verify(cube: str, **options: Any) -> None:
    """Check a cube's files, and that its cuboids add up.

    mrcube verify flights.cube --source flights.yaml
    """
    verdict = api.verify(cube, **options)
    click.echo(verdict)
    if not verdict.sound:
        raise Error(f"{cube} is {'damaged' if verdict.faults else 'out of date'}. See above.")


@commands.command("gc")
@click.argument("cube")
@click.option(
    "--keep-minutes",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    help="How long readers may use an old version.",
)
def collect(cube: str, keep_minutes: float) -> None:
    """Delete the files that no version, build or reader needs.

    mrcube gc flights.cube
    """
    click.echo(api.gc(cube, keep_minutes))


@commands.command()
@click.argument("cube")
@click.option("--out", required=True, metavar="FILE.html")
def report(cube: str, out: str) -> None:
    """Write a page that shows how a cube was built.

    mrcube report flights.cube --out flights.html
    """
    from mrcube.display.report import write_report

    write_report(api.open(cube).info(), out)
    click.echo(f"Wrote {out}")


@commands.command()
@click.argument("source")
def init(source: str) -> None:
    """Propose a definition from a look at the data.

    mrcube init sales.csv > sales.yaml
    """
    from mrcube.authoring.proposal import propose

    sys.stdout.buffer.write(propose(source).encode())


@commands.command("import-kylin")
@click.argument("cube_desc")
@click.option("--model", required=True, metavar="MODEL_DESC")
@click.option("--tables", required=True, metavar="DIR", help="The table descs.")
@click.option("--data", required=True, metavar="DIR", help="A file or folder for each table.")
@click.option("--encoding", metavar="NAME", help="Of the data, if it is not UTF-8.")
@click.option("--out", required=True, metavar="DEFINITION")
def import_kylin(cube_desc: str, out: str, **options: Any) -> None:
    """Turn Apache Kylin's descs into a definition.

    mrcube import-kylin cube.json --model model.json --tables tables --data data --out sales.yaml
    """
    from mrcube.authoring.kylin import import_cube

    left = import_cube(cube_desc, out=out, **options)
    click.echo("\n  ".join([f"Wrote {out}" + ". Not carried over:" * bool(left), *left]))


@commands.command(context_settings=PASS_THROUGH)
@click.argument(
    "name", type=click.Choice(["begin", "statistics", "region-plan", "publish", "clean-up"])
)
@click.option("--state", required=True, metavar="FILE", help="What one step leaves for the next.")
@click.option("--definition", metavar="DEFINITION", help="For begin.")
@click.option("--out", metavar="CUBE", help="For begin.")
@settings
@window
@force
@runner
def step(
    name: str, state: str, runner: str, runner_options: tuple[str, ...], **options: Any
) -> None:
    """Run one of the driver's steps, between jobs that a script runs by itself.

    mrcube step begin --definition flights.yaml --out flights.cube --state state.json
    """
    from mrcube.driver.chain import run_step

    if outcome := run_step(name, state, runner, runner_options, **options):
        click.echo(outcome)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin while we start
    skip_pandas()
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    with as_command():
        try:
            commands.main(prog_name="mrcube", standalone_mode=False)
        except click.ClickException as error:
            error.show()
            sys.exit(error.exit_code)
        except click.Abort:
            raise KeyboardInterrupt from None
        sys.stdout.flush()
    gc.freeze()  # nothing is worth collecting on the way out
