"""The options of the two jobs that work on any table, cube or no cube."""

from mrcube.definition import names
from mrcube.definition.loading import load_settings
from mrcube.definition.model import Reading
from mrcube.errors import Error, StorageError
from mrcube.planning.work import Work
from mrcube.sources.opening import open_table
from mrcube.sources.table import Request
from mrcube.storage import files
from mrjobs.base import Job
from mrjobs.runners.session import Session


class TableJob(Job[Work]):
    def configure_args(self) -> None:
        super().configure_args()
        add = self.arg_parser.add_argument
        add("--out", help="the new or empty folder that the rows are dealt into")
        add("--rows", type=int, help="the most rows in one output file (default: 1000000)")
        add("--by", help="keep together the rows that agree on these columns: a,b")
        add("--header", choices=["true", "false"], help="whether text files have a header line")
        for option in ("format", "delimiter", "encoding"):
            add(f"--{option}", help="as in a definition's source, if the files do not say")

    def first_state(self, session: Session) -> Work:
        options = self.options
        if not options.args:
            raise Error("give the table to read: a file, a folder or a glob.")
        paths = tuple(map(files.absolute, options.args))
        out = files.absolute(options.out) if options.out else ""
        session.check_paths([*paths, *filter(None, [out])])
        if out and (entry := files.stat(out)) and (not entry.is_folder or files.listing(out)):
            raise StorageError(f"{out} is not empty. Give a new or empty folder.")
        by = [name.strip() for name in options.by.split(",")] if options.by else "rand"
        rows = {} if options.rows is None else {"mapper_input_rows": options.rows}
        settings = load_settings({"redistribute": by, **rows})
        reading = Reading(
            path=paths,
            format=options.format,
            delimiter=options.delimiter,
            encoding=options.encoding,
            header=options.header and options.header == "true",
        )
        table = open_table(reading, "input", Request(settings.mapper_input_rows, verbatim=True))
        for name in settings.dealt_by:
            names.require(name, table.schema.names, "--by")
        scratch = files.join(out, "_temporary") if out else session.temporary_folder()
        return Work(settings=settings, out=out, scratch=scratch, table=table)
