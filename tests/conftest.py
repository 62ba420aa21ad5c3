import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def sandboxed(tmp_path_factory):
    """No site file, mrjob.conf or AWS account of the person running the tests is ever used."""
    home = tmp_path_factory.mktemp("home")
    (home / "mrjob.conf").write_text("runners: {inline: {}, local: {}, hadoop: {}, emr: {}}")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "MRCUBE_SITE"))]:
            patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("MRJOB_CONF", str(home / "mrjob.conf"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        yield


@pytest.fixture(scope="session")
def aws(sandboxed):
    """moto's server on loopback, with a bucket. Gives the bucket's URI."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_ACCESS_KEY_ID", "test-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        boto3.Session().client("s3").create_bucket(Bucket="cubes")
        yield "s3://cubes"
    server.stop()


@pytest.fixture
def hdfs(tmp_path):
    """A new folder on the test cluster."""
    if not (address := os.environ.get("MRCUBE_TEST_HDFS")):
        reason = 'needs the test cluster: eval "$(scripts/cluster.sh start)"'
        pytest.fail(reason) if os.environ.get("MRCUBE_REQUIRE_CLUSTER") else pytest.skip(reason)
    return f"{address}/tests/{tmp_path.name}-{os.urandom(4).hex()}"


@pytest.fixture(params=["local", "s3", "hdfs"])
def anywhere(request, tmp_path):
    """A new folder on each file system."""
    if request.param == "s3":
        return f"{request.getfixturevalue('aws')}/{os.urandom(4).hex()}"
    return request.getfixturevalue("hdfs") if request.param == "hdfs" else str(tmp_path / "place")
