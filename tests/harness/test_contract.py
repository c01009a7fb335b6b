import jax
import numpy as np
import pytest

from jaxrobot.errors import InputError
from jaxrobot.policies.evidence import as_columns
from jaxrobot.policies.harness import Harness, Reason, Skill
from tests.harness.toy import DRIVE, HARNESS, SKILLS, STEPS, Cart, Obs, Planner, ground, roll_out

LANES = 64
TIME = np.arange(STEPS)


def run(rules=None, **script):
    """Every call has the same shapes, so there is one compilation."""
    script = {"steps_left": STEPS - TIME, "progress": TIME * 1.0} | script
    obs = Obs(
        *(
            np.broadcast_to(x, (LANES, STEPS)).astype(type(d))
            for x, d in zip(Obs(**script), Obs(), strict=True)
        )
    )
    rules = jax.tree.map(lambda x: np.stack([x] * LANES), rules or HARNESS.rules())
    memory, actions, commands = roll_out(rules, obs)
    return (
        obs,
        jax.device_get(memory._replace(brain=memory.brain._replace(key=None))),
        np.array(actions[..., 0]),
        jax.device_get(commands),
    )


def events(memory, lane=0):
    """(step, event, capability, reason) of each row but those that only continue."""
    log, rows, seen = memory.record.log, [], 0
    for step in TIME:
        table = as_columns(jax.tree.map(lambda x, step=step: x[lane, step], log.rows))
        for row in range(seen, seen := log.count[lane, step]):
            rows.append(
                tuple(table[name][row % 16] for name in ("step", "event", "capability", "reason"))
            )
    return [row for row in rows if row[1] != "continue"]


@pytest.fixture(scope="module", params=[0, 1, 2])
def chaos(request):
    rng = np.random.default_rng(request.param)

    def rarely(chance, values=1):
        return (rng.random((LANES, STEPS)) < chance) * rng.choice(np.ravel(values), (LANES, STEPS))

    return run(
        verdict=rarely(0.003),
        risk=rarely(0.02, [0.9, 1.5, 1.001]) + np.where(rarely(0.002), np.nan, 0),
        advised=rarely(0.3, [-1, 1, 2, 7, -5]),
        advice_age=rarely(0.1),
        refusal=rarely(0.1, Reason.UNREACHABLE),
        needs=rng.choice([1, 4, 30, 90, 500], (LANES, STEPS)),
        end=rarely(0.03, [Reason.COMPLETED, Reason.COMPLETED, Reason.MISSED]),
        progress=rarely(0.04).cumsum(1),
        action=np.where(rarely(0.005), np.inf, 1),
        rules=HARNESS.rules(lease=[80, 15, 25][request.param]),
    )


def test_no_action_without_a_grounded_command_with_budget_and_lease(chaos):
    _, memory, actions, commands = chaos
    moves = actions != 0
    assert 0.1 < moves.mean() < 0.9
    assert np.isfinite(actions).all()
    assert (commands.capability[moves] >= 0).all()
    assert (commands.budget[moves] > 0).all()
    assert (commands.lease > TIME)[moves].all()
    for lane in range(8):  # The evidence alone says when the robot may have moved.
        allowed, obs = np.zeros(STEPS, bool), chaos[0]
        for step, event, capability, _ in events(memory, lane):
            if event == "dispatch":
                needs = 5 if capability == "network" else obs.needs[lane, step]
                assert needs <= STEPS - step
                assert step % 10 == 0
                allowed[step : step + 2 * needs] = True
            elif event == "outcome":
                allowed[step + 1 :] = False
        assert not (moves[lane] & ~allowed).any()


def test_a_violation_stops_the_command_before_the_next_action(chaos):
    obs, _, actions, _ = chaos
    is_unsafe = ~(obs.risk <= 1)
    assert (is_unsafe[:, 1:] & (actions[:, :-1] != 0)).sum() > 10
    assert not actions[is_unsafe].any()
    assert not actions[:, 1:][is_unsafe[:, :-1] & (TIME[1:] % 10 > 0)].any()


def test_the_verdict_is_latched_and_each_episode_begins_without_it(chaos):
    obs, memory, actions, _ = chaos
    assert 0 < obs.verdict.any(1).sum() < LANES
    np.testing.assert_array_equal(memory.verdict, np.logical_or.accumulate(obs.verdict, 1))
    assert not actions[memory.verdict].any()
    assert not HARNESS.init(jax.random.key(1)).verdict


def test_a_new_task_clears_the_verdict_and_ends_the_old_command():
    _, memory, actions, _ = run(verdict=TIME == 45, task_epoch=(TIME >= 15) * 1 + (TIME >= 55))
    assert (15, "outcome", "drive", "stale") in events(memory)
    assert memory.verdict[0].nonzero()[0].tolist() == list(range(45, 55))
    assert actions[0, 60]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ({"refusal": Reason.UNREACHABLE}, "unreachable"),
        ({"needs": STEPS + 1}, "too_few_steps"),
        ({"advice_age": 1}, "stale"),
        ({"advised": 9}, "unavailable"),
    ],
)
def test_a_refusal_is_recorded_though_nothing_moved(script, reason):
    _, memory, actions, _ = run(HARNESS.rules(["network"]), **script)
    assert not actions.any()
    assert events(memory)[1][1::2] == ("refusal", reason)


def decisions(rules=None, **script):
    rows = events(run(rules, **script)[1])
    return [
        (event, capability)
        for _, event, capability, _ in rows
        if event not in ("dispatch", "outcome", "refusal")
    ]


def test_the_fast_brain_substitutes_recovers_hands_over_and_replans():
    refused = decisions(refusal=Reason.BLOCKED)
    assert refused[:3] == [("replan", "drive"), ("substitute", "crawl"), ("hand_over", "network")]
    ends = np.select([TIME == 5, TIME == 15], [Reason.MISSED, Reason.COMPLETED])
    assert decisions(end=ends)[:3] == [
        ("replan", "drive"),
        ("recover", "reverse"),
        ("replan", "drive"),
    ]
    for rules in (HARNESS.rules(["recovery"]), HARNESS.rules(reacts=False)):
        assert decisions(rules, end=ends)[:2] == [("replan", "drive")] * 2


@pytest.mark.parametrize(("retries", "step"), [(True, 0), (False, 1)])
def test_only_a_fixed_sequence_passes_over_a_failed_step(retries, step):
    memory = run(HARNESS.rules(reacts=False, retries=retries), end=(TIME == 5) * Reason.MISSED)[1]
    assert memory.brain.advice.arguments[0, 10, 0] == step


@pytest.mark.parametrize(
    ("changes", "needs", "outcome"),
    [
        ({}, 90, (40, "stagnant")),
        ({"reacts": False}, 90, (90, "lease_expired")),
        ({}, 7, (14, "budget_spent")),
    ],
)
def test_a_command_without_progress_is_ended(changes, needs, outcome):
    memory = run(HARNESS.rules(**changes), progress=0.0, needs=needs)[1]
    assert events(memory)[2][::3] == outcome


def test_a_library_with_a_mistake_is_refused():
    with pytest.raises(InputError, match="distinct names"):
        Harness(Cart(), Planner(), SKILLS * 2)
    with pytest.raises(InputError, match="Unknown skill 'fly'"):
        Harness(Cart(), Planner(), [Skill("drive", ground, DRIVE, substitute="fly")])
    with pytest.raises(InputError, match="Unknown skill or kind 'fly'"):
        HARNESS.rules(["fly"])
