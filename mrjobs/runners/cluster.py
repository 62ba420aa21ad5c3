"""What the Hadoop and EMR runners share: how a job is put to Hadoop streaming."""

import os
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from mrjob.conf import load_opts_from_mrjob_confs
from mrjob.fs.base import Filesystem
from mrjob.job import MRJob
from mrjob.options import _add_basic_args, _add_runner_args
from mrjob.runner import MRJobRunner

from mrcube.errors import Error
from mrcube.planning.work import Work
from mrcube.storage import files
from mrjobs.runners.session import Session

_HEAP_MB = 384  # the JVM only pipes and sorts blocks
_JVM_MB = _HEAP_MB + 128


class RemoteFiles(Filesystem):
    """mrjob's view of HDFS, without the JVM that it would start for each call."""

    def can_handle_path(self, path: str) -> bool:
        return not files.is_local(path)

    def exists(self, path: str) -> bool:
        return files.stat(path) is not None

    def ls(self, path: str) -> Iterator[str]:
        return (e.path for e in files.listing(path, recursive=True) if not e.is_folder)

    def _cat_file(self, path: str) -> Iterator[bytes]:
        yield files.read(path)

    def mkdir(self, path: str) -> None:
        """Writing a file makes its folder."""

    def put(self, source: str, path: str) -> None:
        files.copy(source, path)

    def rm(self, path: str) -> None:
        files.remove(path)


class ClusterRunner(MRJobRunner):
    """Comes before one of mrjob's runners in a class's bases."""

    def __init__(
        self, session: "ClusterSession", work: Work, defaults: dict[str, Any], **options: Any
    ) -> None:
        self.session, self.work, self.defaults = session, work, defaults
        # A map task for each line of input.
        options["hadoop_input_format"] = "org.apache.hadoop.mapred.lib.NLineInputFormat"
        super().__init__(**options)

    def _default_opts(self) -> dict[str, Any]:
        """Below mrjob.conf and the command line, so that either can override ours."""
        return super()._default_opts() | self.defaults

    def _combine_confs(self, sources: Any) -> dict[str, Any]:
        options = super()._combine_confs(sources)
        options["upload_archives"] = [
            self._uploaded(archive) for archive in options["upload_archives"]
        ]
        return options

    def _uploaded(self, archive: str) -> str:
        """mrjob would upload a local archive for each job. In scratch, it serves them all."""
        path, mark, name = archive.partition("#")
        if not files.is_local(path):
            return archive
        if not Path(path).is_file():
            raise Error(f"the archive {path} does not exist. scripts/pack_env.sh makes one.")
        remote = files.join(self.work.scratch, "archives", os.path.basename(path))
        if not (entry := files.stat(remote)) or entry.size != os.path.getsize(path):
            files.copy(path, remote)
        return remote + mark + name

    def get_hadoop_version(self) -> str:
        return "3"  # asking costs a JVM, and mrjob only wants to know that it is past 1

    def _wd_filenames_must_match(self) -> bool:
        return False  # or mrjob downloads a remote archive, only to upload it under another name


class ClusterSession(Session):
    runner_class: ClassVar[type[ClusterRunner]]
    schemes: ClassVar[tuple[str, ...]]

    def check_paths(self, paths: Sequence[str]) -> None:
        for path in paths:
            if not path.startswith(self.schemes):
                raise Error(
                    f"the tasks of -r {self.alias} cannot see {path}. Give a path on "
                    f"{' or '.join(self.schemes)}, or use -r local."
                )

    def configured(self) -> dict[str, Any]:
        """mrjob's options as the user has set them, in mrjob.conf or on the command line."""
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        _add_basic_args(parser)
        _add_runner_args(parser)
        given = vars(parser.parse_known_args(self.args)[0])
        layers = [
            *(opts for _, opts in load_opts_from_mrjob_confs(self.alias, given["conf_paths"])),
            given,
        ]
        return {name: value for layer in layers for name, value in (layer or {}).items() if value}

    def scratch_for(self, inside_output: str) -> str:
        return inside_output

    def defaults(self, work: Work, reducers: int) -> dict[str, Any]:
        jobconf: dict[str, object] = {
            "mapreduce.job.reduces": reducers,
            "mapreduce.task.io.sort.mb": 100,
        }
        for kind in ("map", "reduce"):
            jobconf[f"mapreduce.{kind}.memory.mb"] = work.settings.task_memory_mb + _JVM_MB
            jobconf[f"mapreduce.{kind}.java.opts"] = f"-Xmx{_HEAP_MB}m"
        return {
            "bootstrap_mrjob": False,
            "cleanup_on_failure": ["ALL"],
            "jobconf": jobconf,
            "read_logs": False,
        }

    def runner(self, job: MRJob, work: Work) -> ClusterRunner:
        return self.runner_class(
            self, work, self.defaults(work, job.options.reducers), **job._runner_kwargs()
        )
