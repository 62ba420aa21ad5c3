import os
import re
import shutil
import subprocess

import pytest

from mrcube.display.report import write_report
from tests.support import build, definition, sales, save

HOSTILE = "</script><img src=x onerror=document.title='run'>"


def test_the_page_draws_every_chart_offline_and_names_stay_text(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.fail("needs Chromium") if os.environ.get("CI") else pytest.skip("needs Chromium")
    table = sales().rename_columns({"region": HOSTILE})
    defined = definition(
        save(table, tmp_path / "t.parquet"), [HOSTILE, "store"], partition="day"
    ) | {"name": HOSTILE}
    for start, stop in [("2024-01-01", "2024-01-05"), ("2024-01-05", "2024-02-01")]:
        cube = build(
            defined, tmp_path / "cube", start=start, stop=stop, settings={"mapper_input_rows": 300}
        )
    write_report(cube.info(), str(tmp_path / "report.html"))

    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    page = subprocess.run(
        [browser, *flags, "--dump-dom", (tmp_path / "report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    drawn = re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)

    assert drawn.count('class="chart js-plotly-plot"') == 5
    assert drawn.count('class="point"') > 30
    assert drawn.count("<option") == 2
    assert "<img" not in drawn
    assert "<h1>&lt;/script&gt;&lt;img" in drawn
