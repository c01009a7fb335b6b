"""The errand's checks, which an ablation switches off."""

from typing import Any, NamedTuple

from jaxrobot.errors import check_choice


class Checks(NamedTuple):
    """They are traced, so switching one off compiles nothing."""

    clarify: Any = True  # ask about an unclear instruction, and do not guess
    doors: Any = True  # route around a door that is seen closed
    load_width: Any = True  # carry with the wider footprint
    freshness: Any = True  # stand still while feedback is missing
    arrival: Any = True  # move the arm only while the base is docked
    observe: Any = True  # grasp where the cup is seen, and not where it was registered
    identity: Any = True  # tell the cup from its neighbours by its colour
    hand: Any = True  # feel whether the hand holds a cup
    confirm: Any = True  # see the cup on its table before reporting success

    def without(self, *names: str) -> "Checks":
        for name in names:
            check_choice("check", name, self._fields)
        return self._replace(**dict.fromkeys(names, False))
