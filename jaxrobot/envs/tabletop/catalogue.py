"""Light models of LIBERO's objects and fixtures: a few solids each, of the real size and mass.

Each has the original's origin, as LIBERO's predicates measure from that, and stands as it rests.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxrobot.envs.tabletop.solids import Solid, Span, block, crate, cylinder, loop_handle, vessel


class Mechanism(NamedTuple):
    """A joint. It is open or on beyond the start of `opened`, and shut beyond that of `shut`."""

    slides: bool
    axis: tuple[float, float, float]
    anchor: tuple[float, float, float]
    limits: Span
    damping: float
    opened: Span  # an episode that begins open begins in here
    shut: Span


class Model(NamedTuple):
    solids: Sequence[Solid]
    mass: float = 1.0
    sites: Mapping[str, Solid] = {}
    moving: Sequence[tuple[Mechanism, "Model"]] = ()
    yaw: Span = (0.0, 0.0)  # with which a loose object begins
    lift: float = 0.0  # of a fixture's origin above the table


def _carton(x: float, y: float, z: float, mass: float) -> Model:
    return Model([block(x, y, z)], mass)


def _flask(x: float, y: float, z: Span, shoulder: float, mass: float) -> Model:
    return Model([block(x, y, (z[0], shoulder)), block(0.8 * x, 0.8 * x, (shoulder, z[1]))], mass)


def _book(thickness: float, width: float, height: float, mass: float, yaw: Span) -> Model:
    return Model([block(width / 2, thickness / 2, (0.002, height))], mass, yaw=yaw)


def _drawer(level: str, floor: float) -> tuple[Mechanism, Model]:
    slide = Mechanism(True, (0, 1, 0), (0, 0, 0), (-0.16, 0.01), 50.0, (-0.14, -0.16), (0.0, 0.005))
    tray = crate((-0.106, 0.113), (-0.074, 0.094), (floor, floor + 0.066), 0.008)
    bar = block((-0.047, 0.042), (-0.109, -0.094), (floor + 0.026, floor + 0.042))
    posts = [
        block((x, x + 0.01), (-0.094, -0.074), (floor + 0.028, floor + 0.039))
        for x in (-0.041, 0.024)
    ]
    inside = block((-0.099, 0.105), (-0.065, 0.087), (floor + 0.006, floor + 0.066))
    return slide, Model([*tray, bar, *posts], 3.0, {f"{level}_region": inside})


_CABINET = Model(
    crate((-0.121, 0.129), (-0.079, 0.112), (0.005, 0.223), 0.005, without="-y-z"),
    sites={"top_side": block((-0.121, 0.129), (-0.078, 0.11), (0.2205, 0.2235))},
    moving=[_drawer("top", 0.15), _drawer("middle", 0.081), _drawer("bottom", 0.011)],
    lift=0.005,
)
_DIAL = Mechanism(False, (0, 0, 1), (0, 0, 0), (-0.005, 2.1), 1.0, (0.5, 2.1), (0.0, -0.005))
_KNOB = Model([cylinder(0.047, (0.0, 0.013)), block((-0.052, 0.041), 0.012, (0.013, 0.05))], 3.0)
_STOVE = Model(
    [block((0.055, 0.245), 0.095, (-0.02, 0.026))],
    sites={"cook_region": block((0.075, 0.225), 0.075, 0.0025)},
    moving=[(_DIAL, _KNOB)],
    lift=0.005,
)
_FAUCET = Model(
    [cylinder(0.025, (0.0, 0.08)), block((0.0, 0.1), 0.01, (0.05, 0.066))],
    moving=[(_DIAL._replace(damping=0.1), Model([block((-0.1, 0.012), 0.01, (0.085, 0.11))], 0.2))],
)
_HINGE = Mechanism(
    False, (0, 0, 1), (-0.172, -0.088, 0), (-2.094, 0), 1.0, (-1.3, -2.094), (-0.005, 0.0)
)
_DOOR = [
    block((-0.172, 0.087), (-0.115, -0.089), (0.004, 0.189)),
    block((0.055, 0.075), (-0.152, -0.132), (0.021, 0.171)),
    *(block((0.055, 0.075), (-0.132, -0.115), (z, z + 0.02)) for z in (0.021, 0.151)),
]
_MICROWAVE = Model(
    [
        *crate((-0.168, 0.064), (-0.088, 0.111), (0.0, 0.19), 0.024, without="-y+x"),
        block((0.064, 0.173), (-0.088, 0.111), (0.0, 0.19)),
        block((0.089, 0.173), (-0.111, -0.088), (0.0, 0.19)),
    ],
    sites={
        "top_side": block(0.12, (-0.0735, 0.0935), (0.185, 0.195)),
        "heating_region": block(0.12, (-0.0735, 0.0935), (0.016, 0.176)),
    },
    moving=[(_HINGE, Model(_DOOR, 0.26))],
    lift=0.02,
)
_SLOPE = np.radians(31.3)
_RACK = Model(
    [
        *(
            block(0.134, (y - 0.079, y + 0.079), (z - 0.004, z + 0.004), _SLOPE)
            for y, z in ((-0.006, 0.251), (-0.043, 0.127))
        ),
        *(
            block(0.132, (y - 0.002, y + 0.002), (z - 0.009, z + 0.009), _SLOPE)
            for y, z in ((-0.075, 0.221), (-0.109, 0.097))
        ),
        block(0.008, (0.0, 0.018), (0.008, 0.332), np.radians(-15.8)),
        block(0.093, (-0.124, 0.129), (0.0, 0.02)),
    ],
    sites={"top_region": block(0.1009, (-0.102, -0.058), (0.2145, 0.2195), _SLOPE - np.pi / 2)},
    lift=0.02,
)
_CADDY = Model(
    [
        block(0.076, 0.217, (0.001, 0.014)),
        block((0.063, 0.071), 0.21, (0.014, 0.168)),
        block((-0.071, -0.063), 0.21, (0.014, 0.074)),
        block((-0.006, 0.002), 0.067, (0.014, 0.099)),
        *(block(0.071, (y, y + 0.008), (0.014, 0.16)) for y in (-0.214, -0.074, 0.067, 0.205)),
    ],
    sites={
        "right_contain_region": block((-0.056, 0.068), (-0.205, -0.081), (0.006, 0.126)),
        "left_contain_region": block((-0.056, 0.068), (0.084, 0.208), (0.006, 0.126)),
        "back_contain_region": block((0.006, 0.062), 0.062, (0.026, 0.146)),
        "front_contain_region": block((-0.059, -0.003), 0.062, (0.005, 0.077)),
    },
    lift=0.005,
)
_SHELF = Model(
    [
        *crate((-0.161, 0.17), (-0.079, 0.112), (0.0, 0.211), 0.006, without="-y-z"),
        block((-0.155, 0.164), (-0.071, 0.106), (0.067, 0.071)),
    ],
    sites={
        "top_side": block((-0.171, 0.181), (-0.078, 0.11), (0.206, 0.208)),
        "top_region": block((-0.146, 0.156), (-0.069, 0.103), (0.07, 0.204)),
        "bottom_region": block((-0.15, 0.162), (-0.069, 0.103), (-0.021, 0.049)),
    },
    lift=0.02,
)
_MOKA = [
    block(0.04, (-0.035, 0.032), (-0.066, 0.067)),
    block(0.008, (0.032, 0.056), (0.032, 0.06)),
    block(0.007, (-0.091, -0.035), (0.052, 0.067)),
    block(0.007, (-0.091, -0.077), (-0.005, 0.052)),
    block(0.005, 0.006, (0.067, 0.086)),
]
_PAN = [
    *vessel(0.08, 0.098, (0.001, 0.045), 0.008),
    block(0.013, (0.1, 0.259), (0.038, 0.05), 0.13),
]
_CAN = Model([cylinder(0.0315, (-0.038, 0.038))], 0.026)
_JUICE = Model([block(0.026, 0.026, (-0.07, 0.04)), block(0.008, 0.026, (0.04, 0.061))], 0.032)

FIXTURES = {
    "wooden_cabinet": _CABINET,
    "white_cabinet": _CABINET,
    "flat_stove": _STOVE,
    "microwave": _MICROWAVE,
    "wine_rack": _RACK,
    "desk_caddy": _CADDY,
    "wooden_two_layer_shelf": _SHELF,
    "faucet": _FAUCET,
}
OBJECTS = {
    "akita_black_bowl": Model(vessel(0.033, 0.052, (0.002, 0.052), 0.004), 0.006),
    "white_bowl": Model(vessel(0.026, 0.039, (0.001, 0.035), 0.004), 0.002),
    "glazed_rim_porcelain_ramekin": Model(vessel(0.036, 0.042, (0.001, 0.043), 0.005), 0.01),
    "plate": Model(vessel(0.033, 0.067, (-0.003, 0.016), 0.005), 0.012),
    "porcelain_mug": Model(
        [
            *vessel(0.035, 0.045, (0.002, 0.108), 0.007, -0.013),
            *loop_handle((0.03, 0.065), (0.03, 0.095), 0.014),
        ],
        0.016,
    ),
    "red_coffee_mug": Model(
        [
            *vessel(0.03, 0.043, (-0.002, 0.131), 0.007, 0.015),
            *loop_handle((-0.024, -0.062), (0.04, 0.115), 0.012),
        ],
        0.029,
    ),
    "white_yellow_mug": Model(
        [
            *vessel(0.033, 0.05, (0.0, 0.103), 0.007, 0.018),
            *loop_handle((-0.024, -0.068), (0.025, 0.085), 0.014),
        ],
        0.031,
    ),
    "wine_bottle": Model(
        [
            cylinder(0.0215, (0.001, 0.075)),
            block(0.013, 0.013, (0.075, 0.1)),
            block(0.007, 0.007, (0.1, 0.158)),
        ],
        0.015,
    ),
    "moka_pot": Model(_MOKA, 0.068),
    "chefmate_8_frypan": Model(_PAN, 0.05),
    "basket": Model(
        crate((-0.077, 0.077), (-0.08, 0.083), (0.005, 0.145), 0.013),
        0.136,
        {"contain_region": block(0.0611, 0.0611, (0.0025, 0.1415))},
    ),
    "wooden_tray": Model(
        crate((-0.156, 0.142), (-0.079, 0.088), (-0.001, 0.076), 0.007),
        0.057,
        {"contain_region": block((-0.145, 0.127), (-0.073, 0.083), (0.002, 0.084))},
    ),
    "alphabet_soup": _CAN,
    "tomato_sauce": _CAN,
    "milk": _JUICE,
    "orange_juice": _JUICE,
    "ketchup": _flask(0.0185, 0.0285, (-0.072, 0.073), 0.03, 0.023),
    "salad_dressing": _flask(0.018, 0.026, (-0.073, 0.073), 0.02, 0.022),
    "new_salad_dressing": _flask(0.018, 0.026, (-0.023, 0.123), 0.07, 0.022),
    "bbq_sauce": _flask(0.015, 0.023, (-0.055, 0.052), 0.01, 0.012),
    "cream_cheese": _carton(0.041, 0.021, 0.009, 0.006),
    "butter": _carton(0.038, 0.02, 0.009, 0.005),
    "chocolate_pudding": _carton(0.04, 0.023, 0.0135, 0.01),
    "cookies": _carton(0.041, 0.031, 0.009, 0.01),
    "black_book": _book(0.028, 0.11, 0.137, 0.043, (-np.pi / 4, 0.0)),
    "yellow_book": _book(0.024, 0.098, 0.124, 0.028, (-np.pi / 4, 0.0)),
}
