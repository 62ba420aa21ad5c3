"""-r hadoop: Hadoop streaming on YARN."""

import getpass
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from typing import Any

from mrjob.fs.composite import CompositeFilesystem
from mrjob.fs.hadoop import HadoopFilesystem
from mrjob.fs.local import LocalFilesystem
from mrjob.hadoop import HadoopJobRunner
from mrjob.step import StepFailedException

from mrcube.errors import Error
from mrcube.planning.work import Work
from mrcube.storage import files
from mrjobs.runners.cluster import ClusterRunner, ClusterSession, RemoteFiles

log = logging.getLogger("mrjob.hadoop")

_JOB = re.compile(r"\bjob_\d+_\d+")
_SHARES = re.compile(r"map (\d+)% reduce (\d+)%")
_NO_PYTHON = re.compile(
    r"Cannot run program|configuration exception|failed with code (1|2|126|127)\b"
)
_CAUSE = re.compile(r"beyond (the )?\S+ memory|ERROR .*|Exception: .*|failed with state.*")


class _Installation(HadoopJobRunner):
    """Looks for Hadoop where mrjob will."""

    def check(self) -> None:
        if not shutil.which(self.get_hadoop_bin()[0]):
            raise Error(
                "there is no `hadoop` command. Put it on PATH, set HADOOP_HOME, or pass "
                "--hadoop-bin."
            )
        jar = self.get_hadoop_streaming_jar()
        if not jar or not files.stat(files.absolute(jar)):
            raise Error(
                "Hadoop's streaming jar was not found. Set HADOOP_HOME, or pass "
                "--hadoop-streaming-jar with its path."
            )


class HadoopRunner(ClusterRunner, HadoopJobRunner):
    @cached_property
    def fs(self) -> CompositeFilesystem:
        system = CompositeFilesystem()
        system.add_fs("remote", RemoteFiles())
        system.add_fs("hadoop", HadoopFilesystem(self._opts["hadoop_bin"] or None))
        system.add_fs("local", LocalFilesystem())
        return system

    def _run_job_in_hadoop(self) -> None:
        """mrjob's own leaves the job running on YARN when the driver is stopped."""
        job, lines = None, []
        options: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "process_group": 0,
        }
        with subprocess.Popen(self._args_for_step(0), **options, errors="replace") as client:
            assert client.stdout
            try:
                for line in client.stdout:
                    log.info(line.rstrip())
                    lines.append(line)
                    if not job and (found := _JOB.search(line)):
                        job = found[0]
                    if shares := _SHARES.search(line):
                        self.session.advanced(min(int(shares[1]) + int(shares[2]), 199) / 200)
            except BaseException:
                client.kill()
                if job:
                    kill = ["org.apache.hadoop.mapred.JobClient", "-kill", job]
                    subprocess.run([*self.get_hadoop_bin(), *kill], **options, timeout=120)
                raise
        if client.returncode:
            raise StepFailedException(self._reason("".join(lines)))

    def _reason(self, output: str) -> str:
        """For when no task lived to leave its own error."""
        if _NO_PYTHON.search(output):
            return (
                f"the tasks could not start mrcube with {' '.join(self._task_python_bin())}. "
                "Install it on every node, or pack it with scripts/pack_env.sh and pass --archives "
                "env.tar.gz#env --python-bin env/bin/python"
            )
        cause = _CAUSE.search(output)
        return f"Hadoop says: {cause[0].strip() if cause else output[-300:].strip()}"


class HadoopSession(ClusterSession):
    alias = "hadoop"
    runner_class = HadoopRunner
    schemes = ("hdfs://", "s3://")

    def temporary_folder(self) -> str:
        return f"hdfs:///user/{getpass.getuser()}/tmp/mrcube-{files.unique_name()}"

    def check_paths(self, paths: Sequence[str]) -> None:
        options = self.configured()
        _Installation(
            conf_paths=[],
            stdin=BytesIO(b"-"),
            **{n: options.get(n) for n in ("hadoop_bin", "hadoop_streaming_jar")},
        ).check()
        super().check_paths(paths)

    def defaults(self, work: Work, reducers: int) -> dict[str, Any]:
        inherited = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
        return super().defaults(work, reducers) | {
            "python_bin": [sys.executable],
            "cmdenv": inherited,
        }
