import pytest

from admri.files import atomic_path, write_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half():
        with atomic_path(path) as partial:
            partial.write_text("new")
            raise KeyboardInterrupt

    (path := tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("table.csv", "old")]


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["a", "b", "c"], [{"a": "=1+1", "b": -1.5}, {"a": "x,y", "c": "@z"}])
    assert (tmp_path / "t.csv").read_text() == "a,b,c\n'=1+1,-1.5,\n\"x,y\",,'@z\n"
