import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import definition, sales, save

_HOST = """
import json, sys, mrcube
mrcube.build(json.loads(sys.argv[1]), sys.argv[2], runner="inline")
import setuptools, distutils.core
print(distutils.core.__file__)
"""


@pytest.mark.skipif(not find_spec("setuptools"), reason="only setuptools replaces distutils")
def test_a_program_that_has_built_a_cube_still_gets_the_distutils_of_setuptools(tmp_path):
    spec = json.dumps(definition(save(sales(), tmp_path / "t.parquet")))
    command = [sys.executable, "-W", "error::UserWarning", "-c", _HOST, spec, tmp_path / "cube"]
    assert (
        "setuptools" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )
