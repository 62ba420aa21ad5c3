"""-r emr: one Amazon EMR cluster for the whole build, started here or given by --cluster-id."""

import importlib.metadata
import shlex
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from mrjob.emr import EMRJobRunner
from mrjob.step import StepFailedException

import mrcube
import mrjobs
from mrcube.errors import BuildError, Error
from mrcube.planning.work import Work
from mrcube.storage import files
from mrjobs.runners.cluster import ClusterRunner, ClusterSession

RELEASE = "emr-7.12.0"
_HOME = "/opt/mrcube"
_IDLE_SECONDS = 1800  # after which a cluster ends itself, should its driver be killed outright


class EmrRunner(ClusterRunner, EMRJobRunner):
    session: "EmrSession"

    def _add_tags(self, tags: dict[str, str], cluster_id: str) -> None:
        """The first thing that mrjob does with a cluster that it has just started."""
        self.session.own(cluster_id, self.make_emr_client())
        super()._add_tags(tags, cluster_id)

    def _run(self) -> None:
        try:
            super()._run()
        except StepFailedException:
            raise StepFailedException(self._reason()) from None
        except BaseException as error:
            self._stop_steps()
            if isinstance(error, (BotoCoreError, ClientError)):
                raise BuildError(
                    f"AWS says: {error}. Check the credentials, region and roles."
                ) from None
            raise

    def _reason(self) -> str:
        """For when no task lived to leave its own error."""
        client = self.make_emr_client()
        step = client.describe_step(ClusterId=self._cluster_id, StepId=self._step_ids[-1])
        status, cluster = step["Step"]["Status"], self._describe_cluster()["Status"]
        causes = status.get("FailureDetails", {}), cluster.get("StateChangeReason", {})
        details = causes[0].get("Message") or causes[1].get("Message")
        return (
            f"the step {self._step_ids[-1]} on {self._cluster_id} is {status['State']} "
            f"({details}). Check that the nodes have mrcube under "
            f"{' '.join(self._task_python_bin())}, and set --cloud-log-dir to keep their logs"
        )

    def _stop_steps(self) -> None:
        """On a borrowed cluster. Cancelling ends a step's client, and leaves its job on YARN."""
        if self._step_ids and not self.session.cluster:
            client = self.make_emr_client()
            client.cancel_steps(
                ClusterId=self._cluster_id,
                StepIds=self._step_ids,
                StepCancellationOption="TERMINATE_PROCESS",
            )
            tag = shlex.quote(self._opts["jobconf"]["mapreduce.job.tags"])
            script = (
                f"yarn application -list -appTags {tag} | grep -o '^application_[0-9_]*' | xargs "
                "-r yarn application -kill"
            )
            command = {"Jar": "command-runner.jar", "Args": ["bash", "-c", script]}
            step = {"Name": "mrcube: stop", "ActionOnFailure": "CONTINUE", "HadoopJarStep": command}
            client.add_job_flow_steps(JobFlowId=self._cluster_id, Steps=[step])

    def cleanup(self, mode: object = None) -> None:
        """The session ends the cluster, and the build's clean-up takes the uploaded files."""
        self._kill_ssh_tunnel()


class EmrSession(ClusterSession):
    alias = "emr"
    runner_class = EmrRunner
    schemes = ("s3://",)
    cluster: str | None = None  # that this session started

    def temporary_folder(self) -> str:
        if not (folder := self.configured().get("cloud_tmp_dir")):
            raise Error("this needs a place on S3 for its scratch files. Pass --cloud-tmp-dir.")
        return files.join(folder, f"mrcube-{files.unique_name()}")

    def own(self, cluster: str, client: Any) -> None:
        self.cluster = cluster
        self.resources.callback(client.terminate_job_flows, JobFlowIds=[cluster])

    def runner(self, job: Any, work: Work) -> ClusterRunner:
        job.options.cluster_id = self.cluster or job.options.cluster_id
        return super().runner(job, work)

    def defaults(self, work: Work, reducers: int) -> dict[str, Any]:
        shared = super().defaults(work, reducers)
        shared["jobconf"]["mapreduce.job.tags"] = f"mrcube-{files.unique_name()}"
        # Without a folder of their own, EMR's logs would land in scratch after the clean-up.
        logs = {} if self.configured().get("cloud_log_dir") else {"LogUri": None}
        return shared | {
            "release_label": RELEASE,
            "applications": ["Hadoop"],
            "region": boto3.Session().region_name,
            "iam_service_role": "EMR_DefaultRole",
            "iam_instance_profile": "EMR_EC2_DefaultRole",
            "cloud_tmp_dir": files.join(work.scratch, "emr/"),
            "cloud_fs_sync_secs": 0,  # S3 has been consistent since 2020
            "check_cluster_every": 5,
            "emr_action_on_failure": "CONTINUE",  # others' steps on a shared cluster are not ours
            "extra_cluster_params": {
                "Instances.KeepJobFlowAliveWhenNoSteps": True,
                "AutoTerminationPolicy": {"IdleTimeout": _IDLE_SECONDS},
                **logs,
            },
            "python_bin": [f"{_HOME}/bin/python"],
            "bootstrap": [] if self.cluster else self._bootstrap(),
        }

    def _bootstrap(self) -> list[str]:
        """Commands that give each node this very mrcube, and its libraries from PyPI."""
        folder = self.resources.enter_context(tempfile.TemporaryDirectory())
        needs = [
            line for line in importlib.metadata.requires("mrcube") or () if "extra ==" not in line
        ]
        Path(folder, "requirements.txt").write_text("\n".join(needs) + "\n")
        with tarfile.open(f"{folder}/mrcube.tar.gz", "w:gz") as archive:
            for package in (mrcube, mrjobs):
                root = Path(package.__path__[0])
                for source in root.rglob("*.py"):
                    archive.add(source, str(source.relative_to(root.parent)))
        return [
            "sudo dnf install -y python3.11 python3.11-pip",
            f"sudo python3.11 -m venv {_HOME}",
            f"sudo {_HOME}/bin/pip install --quiet -r {folder}/requirements.txt#",
            f"sudo tar -xzf {folder}/mrcube.tar.gz# -C {_HOME}/lib/python3.11/site-packages",
        ]
