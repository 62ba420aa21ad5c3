import pytest

from mrcube.definition.loading import load
from mrcube.errors import DefinitionError, StorageError

PLAIN = "name: t\nsource: {path: data/t.csv}\ndimensions: [a, b]\nmeasures: {n: count(*)}\n"


@pytest.fixture
def loaded(tmp_path):
    def load_text(text, settings=None):
        (tmp_path / "cube.yaml").write_text(text)
        return load(tmp_path / "cube.yaml", settings)

    return load_text


def test_paths_are_from_the_definitions_folder(loaded, tmp_path):
    assert loaded(PLAIN).source.paths == (str(tmp_path / "data" / "t.csv"),)


def test_names_stay_text_whatever_yaml_makes_of_them(loaded):
    assert loaded(PLAIN.replace("a, b", "NO, on, null, 2024")).dimensions == (
        "NO",
        "on",
        "null",
        "2024",
    )


def test_set_beats_the_definition_which_beats_the_site(loaded, tmp_path, monkeypatch):
    (tmp_path / "site.yaml").write_text(
        "build: {algorithm: inmem, task_memory_mb: 300, mapper_input_rows: 1}"
    )
    monkeypatch.setenv("MRCUBE_SITE", str(tmp_path / "site.yaml"))
    text = PLAIN + "build: {task_memory_mb: 400, mapper_input_rows: 2}"
    build = loaded(text, {"mapper_input_rows": "3", "redistribute": "[a, b]"}).build
    assert (build.algorithm, build.task_memory_mb, build.mapper_input_rows) == ("inmem", 400, 3)
    assert build.redistribute == ("a", "b")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "dimensions",
            "dimensons",
            "cube.yaml: dimensons: unknown key. Did you mean 'dimensions'?",
        ),
        ("path", "pth", "source.pth: unknown key. Did you mean 'path'?"),
        ("count(*)", "summ(x)", "measures.n: 'summ' is not a measure. Did you mean 'sum'?"),
        ("count(*)", "sum(x) / sum(y)", "measures.n: 'sum(x) / sum(y)' is not one aggregate call"),
        ("count(*)", "sum(*)", "Write it like sum(x)"),
        ("n: count", "A: count", "two columns named 'A'"),
        ("name: t", "name: t\nname: u", "line 2: 'name' is given twice"),
        ("name: t", "name: [t", "line 2: this is not valid YAML"),
        ("name: t", "", "missing the required field `name`"),
        ("name: t", "name: t\nbuild: {algorithm: inmemory}", "Did you mean 'inmem'?"),
        ("name: t", "name: t\nbuild: {mapper_input_rows: 0}", "build.mapper_input_rows: expected"),
        (
            "name: t",
            "name: t\nbuild: {redistribute: [c]}",
            "build.redistribute: there is no dimension 'c'",
        ),
        ("name: t", "name: t\ntimezone: Europe/Pariss", "Did you mean 'Europe/Paris'?"),
        ("a, b", ", ".join(f"d{n}" for n in range(64)), "the limit is 63"),
    ],
)
def test_a_mistake_names_its_key_and_the_way_out(loaded, old, new, message):
    with pytest.raises(DefinitionError) as caught:
        loaded(PLAIN.replace(old, new))
    assert message in str(caught.value)


def test_an_unknown_setting_is_blamed_on_set(loaded):
    with pytest.raises(
        DefinitionError, match=r"--set: mapper_rows: unknown key.*'mapper_input_rows'"
    ):
        loaded(PLAIN, {"mapper_rows": "5"})


def test_credentials_in_a_path_are_refused_and_not_repeated(loaded):
    with pytest.raises(StorageError, match="credentials") as caught:
        loaded(PLAIN.replace("data/t.csv", "'s3://key:hunter2@bucket/t.csv'"))
    assert "hunter2" not in str(caught.value)
