import sys

import pytest

from admri.cli import main


@pytest.fixture
def call(monkeypatch, capsys):
    def in_process(*words):
        monkeypatch.setattr(sys, "argv", ["admri", *map(str, words)])
        main()
        return capsys.readouterr().out

    return in_process
