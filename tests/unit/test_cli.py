"""Tests of the `padless` command that need no model."""

import json
from xml.etree import ElementTree

from helpers import refusal, run


def test_an_unknown_command_is_rejected_with_the_list_of_commands():
    assert "Choose from: train" in refusal("tarin")


def test_report_escapes_formulas_markup_and_control_characters(tmp_path):
    for number, name in enumerate(["=SUM(A1)", "<b>&", "\x1b[2J\r\0\uffff\udcff"]):
        (tmp_path / str(number)).mkdir()
        record = {"overrides": [f"data.train='{name}'"], "status": "running"}
        (tmp_path / f"{number}/run.json").write_text(json.dumps(record))
    assert "killed" in run("report", f"runs={tmp_path}").out
    assert "\n'=SUM(A1)," in (tmp_path / "report.csv").read_text()
    assert "\n\\x1b[2J\\r\\x00\\uffff\\udcff," in (tmp_path / "report.csv").read_text()
    assert "<b>&" in ElementTree.parse(tmp_path / "report.svg").getroot().itertext()
    assert "is not a folder" in refusal("report", f"runs={tmp_path}/absent")
