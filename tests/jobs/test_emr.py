import signal
import subprocess
import sys
import time

import boto3
import pytest
from moto.emr.responses import ElasticMapReduceResponse

import mrcube
from mrcube.storage import files
from tests.jobs.streaming import StandIn
from tests.support import as_file, assert_cube_equals, build, definition, sales, save

QUICK = ["--check-cluster-every=0.05"]


@pytest.fixture
def cloud(aws, tmp_path):
    stand_in = StandIn(tmp_path)
    stand_in.start()
    yield stand_in
    stand_in.done.set()
    stand_in.join()


@pytest.fixture
def bystander(cloud):
    """Someone else's cluster."""
    return (
        boto3.Session()
        .client("emr")
        .run_job_flow(
            Name="theirs",
            ReleaseLabel="emr-7.12.0",
            Applications=[{"Name": "Hadoop"}],
            Instances={
                "InstanceCount": 1,
                "MasterInstanceType": "m5.xlarge",
                "SlaveInstanceType": "m5.xlarge",
                "KeepJobFlowAliveWhenNoSteps": True,
            },
            JobFlowRole="role",
            ServiceRole="role",
        )["JobFlowId"]
    )


@pytest.fixture
def place(aws, tmp_path):
    return f"{aws}/{tmp_path.name}"


def states(cloud):
    return [cluster.state for cluster in cloud.backend.clusters.values()]


def test_one_cluster_builds_the_cube_and_is_then_terminated(cloud, bystander, place):
    defined = definition(save(sales(), f"{place}/t.parquet", row_group_size=1000))
    settings = {"mapper_input_rows": 1000, "region_cells": 1500}
    cube = build(defined, f"{place}/cube", "emr", settings=settings, runner_options=QUICK)

    assert_cube_equals(cube, sales())
    assert states(cloud) == ["WAITING", "TERMINATED"]
    ours = list(cloud.backend.clusters.values())[1]
    assert (len(ours.steps), ours.release_label[:6]) == (3, "emr-7.")
    stored = [
        entry for entry in files.listing(f"{place}/cube", recursive=True) if not entry.is_folder
    ]
    assert not [entry for entry in stored if "/scratch/" in entry.path]
    assert "test-secret" not in str([step.args for step in ours.steps]) + str(
        [files.read(e.path) for e in stored]
    )


def test_a_tasks_own_error_reaches_the_user_and_ends_the_cluster(cloud, bystander, place):
    files.write(f"{place}/t.csv", b"d,x\na,1\nb,oops\n")
    with pytest.raises(mrcube.Error, match=r"step 1 of 9, flat-table, failed: .*row 3, column 'x'"):
        build(
            definition(f"{place}/t.csv", ["d"], {"s": "sum(x)"}),
            f"{place}/cube",
            "emr",
            runner_options=QUICK,
        )
    assert states(cloud) == ["WAITING", "TERMINATED"]


@pytest.mark.parametrize("borrowed", [False, True])
def test_sigterm_stops_the_step_and_ends_only_a_cluster_of_our_own(
    borrowed, cloud, bystander, place, tmp_path, monkeypatch
):
    cancelled = []

    def cancel_steps(response):  # which moto lacks
        cancelled.extend(response._get_param("StepIds"))
        return "{}"

    monkeypatch.setattr(ElasticMapReduceResponse, "cancel_steps", cancel_steps, raising=False)
    cloud.paused = True
    path = as_file(definition(save(sales(), f"{place}/t.parquet")), tmp_path / "t.yaml")
    args = [
        "build",
        path,
        "--out",
        f"{place}/cube",
        "-r",
        "emr",
        *["--cluster-id", bystander] * borrowed,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "mrcube", *args], stderr=subprocess.PIPE
    ) as driver:
        while not (
            steps := [s for cluster in list(cloud.backend.clusters.values()) for s in cluster.steps]
        ):
            assert driver.poll() is None, driver.stderr.read()
            time.sleep(0.05)
        time.sleep(0.5)
        driver.send_signal(signal.SIGTERM)
        assert driver.wait(60) == 130
    assert states(cloud) == (["RUNNING"] if borrowed else ["WAITING", "TERMINATED"])
    if borrowed:
        assert cancelled == [steps[0].id]
        assert "yarn application -kill" in cloud.backend.clusters[bystander].steps[-1].args[-1]


def test_a_local_path_is_refused_before_any_cluster_starts(cloud, place, tmp_path):
    with pytest.raises(mrcube.Error, match=r"cannot see .*t.parquet.*s3://"):
        build(definition(save(sales(), tmp_path / "t.parquet")), f"{place}/cube", "emr")
    assert not states(cloud)
