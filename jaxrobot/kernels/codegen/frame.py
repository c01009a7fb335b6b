"""Lay a kernel's spilled values out in memory, so that its instructions are short.

A kernel is far larger than the instruction cache, so its speed is set by its size in bytes. On x86
an offset within 128 bytes of a register takes one byte and any other takes four. So the busiest
slots go into a few windows, each with a base register of its own.
"""

import collections
import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(eq=False)
class Slot:
    """Room for one value, from one moment of the schedule to another."""

    name: str
    size: int
    start: int
    end: int = -1
    traffic: float = 0.0  # loads and stores, weighted by how often they run


def _share_busiest(slots: Sequence[Slot], places: int) -> dict[Slot, int]:
    """Give the few places to the slots with most traffic for their lifetime."""
    taken, chosen = [0] * places, {}
    for slot in sorted(slots, key=lambda slot: -slot.traffic / (slot.end - slot.start + 1)):
        moments = (1 << slot.end + 1) - (1 << slot.start)
        for place, busy in enumerate(taken):
            if not busy & moments:
                taken[place], chosen[slot] = busy | moments, place
                break
    return chosen


def _share_in_order(slots: Sequence[Slot], first: int) -> tuple[dict[Slot, int], int]:
    """Offsets that are reused as soon as they are free, and where they end."""
    free: dict[int, list[int]] = collections.defaultdict(list)
    offsets: dict[Slot, int] = {}
    end = first
    events = [(slot.start, False, slot) for slot in slots] + [
        (slot.end, True, slot) for slot in slots
    ]
    for _, ends, slot in sorted(events, key=lambda event: event[:2]):
        if ends:
            free[slot.size].append(offsets[slot])
        elif free[slot.size]:
            offsets[slot] = free[slot.size].pop()
        else:
            offsets[slot] = -(-end // slot.size) * slot.size
            end = offsets[slot] + slot.size
    return offsets, end


def lay_out(
    slots: Sequence[Slot], first: int, window: int, bases: Sequence[str]
) -> tuple[list[str], int]:
    """IR that defines each slot's pointer, from byte `first` of `%scratch`, and the last byte.

    `bases` has an inline-assembly constraint for the register of each window.
    """
    sizes = collections.Counter(slot.size for slot in slots)
    size = max(sizes, key=sizes.__getitem__, default=1)
    usual = [slot for slot in slots if slot.size == size]
    places = _share_busiest(usual, min(window * len(bases) // size, len(usual)))
    offsets = {slot: first + place * size for slot, place in places.items()}
    others, end = _share_in_order(
        [slot for slot in slots if slot not in places], max(offsets.values(), default=first) + size
    )
    lines = []
    for number, base in enumerate(bases):
        centre = first + number * window + window // 2
        lines.append(f"%centre{number} = getelementptr i8, ptr %scratch, i64 {centre}")
        # Hidden from LLVM, which would fold the base back into a long offset.
        lines.append(
            f'%window{number} = call ptr asm sideeffect "", "={base},0"(ptr %centre{number})'
        )
    for slot, offset in (offsets | others).items():
        number = (offset - first) // window if slot in places else 0
        distance = offset - (first + number * window + window // 2)
        lines.append(f"{slot.name} = getelementptr i8, ptr %window{number}, i64 {distance}")
    return lines, end
