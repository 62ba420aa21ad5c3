"""The manual's examples run, and print what it says they print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mrcube
from mrcube.cli import commands
from mrcube.definition.loading import load_settings
from mrcube.definition.model import Settings
from mrcube.measures.registry import FUNCTIONS
from tests.support import ROOT, build

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch):
    for name in ("conf", "scripts"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "console":
            for line, printed in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                done = subprocess.run(line, shell=True, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                assert printed in ("", done.stdout)
        elif kind == "python":
            exec(text, {})
        elif kind == "yaml":
            Path("cube.yaml").write_text(text)
            assert build("cube.yaml", "cube").info()["segments"]
        elif kind == "sql":
            assert len(mrcube.open("flights.cube").query(text))
    for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_every_command_setting_and_measure_is_documented():
    names = [*commands.commands, *Settings.__struct_fields__, *(f.split()[-1] for f in FUNCTIONS)]
    assert [name for name in names if not re.search(rf"[`( ]{name}[`( ]", MANUAL)] == []


def test_the_example_site_file_has_the_defaults(monkeypatch):
    monkeypatch.setenv("MRCUBE_SITE", str(ROOT / "conf" / "site.yaml"))
    assert load_settings({}) == Settings()
