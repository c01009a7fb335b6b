import pathlib

import numpy as np
import pytest

from jaxrobot.errors import InputError
from jaxrobot.formats.bddl import MAX_BYTES, Atom, Region, parse_bddl, read_bddl

FILE = pathlib.Path(__file__).parents[1] / "harness" / "kitchen.bddl"
TEXT = FILE.read_text("utf-8")


def test_a_task_is_read_in_lower_case():
    problem = read_bddl(FILE)
    assert problem.language == "turn on the faucet and put the butter in the basket"
    assert problem.objects == {"basket_1": "basket", "butter_1": "butter"}
    assert problem.regions["table_faucet_region"] == Region(
        "table", ((-0.2, -0.25, -0.18, -0.2),), (-0.2, 0.2)
    )
    assert problem.regions["basket_1_contain_region"] == Region("basket_1")
    assert problem.goal == (
        Atom("turnon", ("faucet_1",)),
        Atom("in", ("butter_1", "basket_1_contain_region")),
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.upper().replace(" ", "\t"),
    ],
)
def test_how_a_file_was_saved_does_not_matter(tmp_path, saved):
    (tmp_path / "task.bddl").write_bytes(saved.encode())
    assert read_bddl(tmp_path / "task.bddl") == read_bddl(FILE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(-0.2 0.2)", "(-0.2 np.pi)", "8:94: 'np.pi' is not a finite number"),
        ("(-0.2 0.2)", "(0.2 -0.2)", "8:88: a lower bound is above"),
        ("-0.11 0.2 ", "", "6:46: expected 4 numbers, but found 2"),
        ("(And (Turnon", "(Or (Turnon", "15:11: 'or' is not one of and, on"),
        ("(Turnon faucet_1)", "(Turnon tap_1)", "15:23: tap_1 is not a declared"),
        ("butter_1 - butter", "butter_1", "12:31: butter_1 has no type"),
        ("(:domain robosuite)", "(:language x)", "4:3: :language appears twice"),
        ("(:domain robosuite)", "(:domain robosuite", "2:1: this '\\(' is never closed"),
        ("robosuite", "(" * 50, "3:26: lists may nest only 16 deep"),
    ],
)
def test_a_mistake_is_reported_with_its_place(old, new, message):
    with pytest.raises(InputError, match=f"^task:{message}"):
        parse_bddl(TEXT.replace(old, new), "task")


def test_damage_gives_a_task_or_a_message_and_never_another_error():
    tokens, refused = TEXT.split("\n", 1)[1].replace("(", " ( ").replace(")", " ) ").split(), 0
    for places in np.random.default_rng(0).integers(len(tokens), size=(400, 3)):
        damaged = list(tokens)
        damaged[places[0]], damaged[places[1]] = (
            ["", "()", tokens[places[1]]][places[2] % 3],
            tokens[places[0]],
        )
        try:
            parse_bddl(" ".join(damaged))
        except InputError:
            refused += 1
    assert 200 < refused < 400


def test_a_file_that_is_too_large_or_not_text_is_refused(tmp_path):
    for content, message in (
        (b" " * (MAX_BYTES + 1), "larger than"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (b"", "empty"),
    ):
        (tmp_path / "task.bddl").write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_bddl(tmp_path / "task.bddl")
