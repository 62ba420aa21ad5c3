from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import yaml

import mrcube
from mrcube.authoring.kylin import import_cube
from mrcube.authoring.proposal import propose
from tests.support import KYLIN, build, command, needs_kylin, sales, save


def built(source, tmp_path):
    (tmp_path / "t.yaml").write_text(propose(str(source)))
    return build(tmp_path / "t.yaml", tmp_path / "cube"), yaml.safe_load(
        (tmp_path / "t.yaml").read_text()
    )


def test_init_proposes_dimensions_measures_and_hierarchies(tmp_path):
    table = sales().append_column(
        "aisle", pa.array([f"a{len(p)}" for p in sales()["product"].to_pylist()])
    )
    cube, proposed = built(
        save(
            table.append_column("order_id", pa.array(np.arange(2000))),
            tmp_path / "2024 sales.parquet",
        ),
        tmp_path,
    )
    assert proposed["dimensions"] == ["day", "region", "store", "product", "customer", "aisle"]
    assert list(proposed["measures"].values()) == [
        "count(*)",
        "sum(quantity)",
        "sum(price)",
        "sum(weight)",
    ]
    assert proposed["aggregation_groups"] == [{"hierarchies": [["aisle", "product"]]}]
    assert cube.query("SELECT count(*) FROM t_2024_sales")[0][0].as_py() == 2000


@pytest.mark.parametrize(
    "text",
    [
        'NO,"unit: price, net #1",row_count,select,"a""b"\nx,1.5,y,2.5,3.5\nz,2,w,1,1\n',
        'when,amount\n01/02/2024,"1,200"\n03/04/2024,"2,400"\n',
        "1,2024-01-01,2.5\n2,2024-01-02,3.5\n",
        "price\n1.5\n2.5\n",
    ],
)
def test_what_init_prints_builds_as_it_stands(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert built(tmp_path / "t.csv", tmp_path)[0].info()["segments"][0]["source_rows"] == 2


@needs_kylin
def test_kylins_sample_cube(tmp_path):
    sample, out = KYLIN / "sales", tmp_path / "sales.yaml"
    descs = [
        sample / name
        for name in ("kylin_sales_cube.json", "kylin_sales_model.json", "tables", "data")
    ]
    done = command(
        "import-kylin",
        descs[0],
        "--model",
        descs[1],
        "--tables",
        descs[2],
        "--data",
        descs[3],
        "--encoding",
        "latin-1",
        "--out",
        out,
    )
    assert "override_kylin_properties" in done.stdout
    cube = build(out, tmp_path / "cube", "local")
    assert len(cube.info()["cuboids"]) == 161
    sql = "SELECT count(*), sum(price), count(DISTINCT seller_id), count(*) FILTER (part_dt = '2014-01-01'), count(kylin_cal_dt.week_beg_dt) FROM kylin_sales"
    assert [column[0].as_py() for column in cube.query(sql).columns] == [
        10_000,
        Decimal("495725.9616"),
        1000,
        12,
        10_000,
    ]
    assert cube.query("SELECT approx_count_distinct(seller_id) FROM kylin_sales")[0][
        0
    ].as_py() == pytest.approx(1000, rel=0.1)
    with pytest.raises(mrcube.Error, match="already exists"):
        import_cube(*map(str, descs), out=str(out))
    with pytest.raises(mrcube.Error, match=r"lacks 'fact_table'"):
        import_cube(*map(str, [descs[1], descs[0], *descs[2:]]), out=str(tmp_path / "swapped.yaml"))
