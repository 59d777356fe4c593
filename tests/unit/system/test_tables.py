"""Escaping CSV cells that a spreadsheet would run as formulas."""

import re
from itertools import product

from padless.system.tables import escape_formula

PLAIN_NUMBER = re.compile(r"\s*-?\d*\.?\d+([eE][-+]?\d+)?")  # simple, but takes quadratic time


def test_a_cell_with_a_minus_sign_is_escaped_unless_it_is_a_number():
    for characters in product(["", *"1.e-x"], repeat=5):
        cell = "-" + "".join(characters)
        assert escape_formula(cell) == (cell if PLAIN_NUMBER.fullmatch(cell) else f"'{cell}")


def test_a_long_run_of_digits_is_no_number_if_text_follows():
    cell = "-" + "1" * 1_000_000
    assert escape_formula(cell) == cell and escape_formula(f"{cell}x") == f"'{cell}x"
