"""A stand-in for an EMR cluster. It takes the steps that moto only records, and runs them."""

import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

from moto.core import DEFAULT_ACCOUNT_ID
from moto.emr.models import emr_backends

from mrcube.storage import files


def partition(key, reducers):
    """As KeyFieldBasedPartitioner does it."""
    hashed = 0
    for byte in key:
        hashed = (31 * hashed + byte) & 0xFFFFFFFF
    return (hashed & 0x7FFFFFFF) % reducers


class StandIn(threading.Thread):
    def __init__(self, folder):
        super().__init__(daemon=True)
        self.backend = emr_backends[DEFAULT_ACCOUNT_ID]["us-east-1"]
        self.backend.clusters.clear()
        self.folder, self.done, self.paused = folder, threading.Event(), False

    def run(self):
        while not self.done.wait(0.05):
            for cluster in list(self.backend.clusters.values()):
                for step in [
                    s for s in cluster.steps if s.state in ("STARTING", "PENDING", "RUNNING")
                ]:
                    if not self.paused and cluster.state != "TERMINATED":
                        try:
                            self.stream(step.args, self.bootstrap(cluster))
                            step.state = "COMPLETED"
                        except Exception:
                            step.state = "FAILED"

    def bootstrap(self, cluster):
        """Unpack the code that the bootstrap action installs. Its libraries are this machine's."""
        home = self.folder / cluster.id
        for action in cluster.bootstrap_actions if not home.exists() else ():
            script = files.read(action.script_path).decode()
            files.copy(re.search(r"s3://\S+mrcube.tar.gz", script)[0], str(home / "code.tar.gz"))
            with tarfile.open(home / "code.tar.gz") as archive:
                archive.extractall(home, filter="data")
        return home

    def stream(self, args, home):
        assert args[0] == "hadoop-streaming"
        pairs = list(zip(args[1::2], args[2::2]))
        options = dict(pairs)
        settings, environment = (
            dict(v.split("=", 1) for f, v in pairs if f == flag) for flag in ("-D", "-cmdenv")
        )
        with tempfile.TemporaryDirectory() as work:
            for uri, _, name in (file.partition("#") for file in options["-files"].split(",")):
                Path(work, name).write_bytes(files.read(uri))

            def task(kind, lines):
                python, *rest = shlex.split(options[kind])
                assert python == "/opt/mrcube/bin/python"
                env = os.environ | environment | {"PYTHONPATH": str(home)}
                done = subprocess.run(
                    [sys.executable, *rest],
                    input=b"".join(lines),
                    cwd=work,
                    env=env,
                    capture_output=True,
                    check=True,
                )
                return done.stdout.splitlines(keepends=True)

            outputs = [
                task("-mapper", [b"0\t" + line])
                for line in files.read(options["-input"]).splitlines(True)
            ]
            if reducers := int(settings["mapreduce.job.reduces"]):
                shuffled = sorted(line for lines in outputs for line in lines)
                inputs = [
                    [s for s in shuffled if partition(s.split(b"\t")[0], reducers) == n]
                    for n in range(reducers)
                ]
                outputs = [task("-reducer", lines) for lines in inputs]
        for number, lines in enumerate(outputs):
            files.write(files.join(options["-output"], f"part-{number:05}"), b"".join(lines))
