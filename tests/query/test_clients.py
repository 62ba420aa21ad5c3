import pandas as pd
import pytest
import sqlalchemy as sa

import mrcube
from mrcube import dbapi
from tests.support import cube_of, oracle, sales

SQL = "SELECT region, sum(quantity) AS q FROM t WHERE store > ? GROUP BY 1 ORDER BY 1"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return cube_of(sales(), tmp_path_factory.mktemp("cube")).store.root


@pytest.fixture(scope="module")
def expected():
    return oracle(t=sales()).execute(SQL, [3]).fetchall()


def test_a_cursor_gives_rows_as_duckdbs_does(path, expected):
    with mrcube.connect(path) as connection:
        cursor = connection.cursor().execute(SQL, [3])
        assert [column[:2] for column in cursor.description] == [
            ("region", dbapi.STRING),
            ("q", dbapi.NUMBER),
        ]
        assert [cursor.fetchone(), *cursor.fetchmany(2), *cursor.fetchall()] == expected
        assert type(expected[0][1]) is type(cursor.execute(SQL, [3]).fetchone()[1])
        with pytest.raises(dbapi.ProgrammingError, match="source rows"):
            cursor.execute("SELECT * FROM t")
    with pytest.raises(dbapi.InterfaceError):
        connection.cursor()


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_reads_through_either_interface(path, expected):
    for connection in (
        mrcube.connect(path),
        sa.create_engine(f"mrcube://{path}"),
        f"mrcube:///{path}",
    ):
        frame = pd.read_sql(SQL, connection, params=(3,))
        assert frame["q"].tolist() == [q for _, q in expected]
        assert frame["q"].dtype == "int64"


def test_sqlalchemy_core_on_a_reflected_table(path, expected):
    engine = sa.create_engine(f"mrcube://{path}")
    metadata = sa.MetaData()
    metadata.reflect(engine)
    t = metadata.tables["t"].c
    assert t.keys() == ["region", "store", "product", "quantity", "price"]
    assert (t.price.type.precision, t.price.type.scale) == (9, 2)
    total = sa.func.sum(t.quantity).label("q")
    query = sa.select(t.region, total).where(
        t.store > 3, t.product.like("p%"), t.store.not_in([98, 99])
    )
    halves = (t.store // 2).label("half")
    with engine.connect() as connection:
        assert (
            connection.execute(query.group_by(t.region).order_by(t.region).limit(3).offset(1)).all()
            == expected[1:4]
        )
        assert len(connection.execute(sa.select(halves, total / 2).group_by(halves)).all()) == 8
    assert not sa.inspect(engine).has_table("other")
