import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrobot as jr
from jaxrobot.policies.diagram import diagram
from jaxrobot.policies.evidence import as_columns
from jaxrobot.policies.machine import Cap, Go, Machine, State, after

RETRY = Cap("retries", 2, then="failed")


def door(eager=True):
    return Machine(
        State(
            "push",
            lambda c: 1,
            [Go("open", lambda c: c.view > 0.5, "gives", dwell=2), after(3, "rest", cap=RETRY)],
            enter=lambda c: c.data + 1,
        ),
        State("rest", lambda c: 2, [after(1, "push")]),
        State("open", lambda c: 3, [Go("push", lambda c: c.view < 0.1)], resets=["retries"]),
        State("failed", lambda c: 4),
        eager=eager,
    )


def in_python(signal):
    state, steps, streak, retries, outputs = "push", 0, 0, 0, []
    for value in signal:
        target = None
        if state == "push" and steps:
            streak = streak + 1 if value > 0.5 else 0
            if streak >= 2:
                target, retries = "open", 0
            elif steps >= 3:
                target, retries = ("rest", retries + 1) if retries < 2 else ("failed", retries)
        elif state == "rest" or (state == "open" and value < 0.1):
            target = "push"
        if target:
            state, steps, streak = target, 0, 0
        steps += 1
        outputs.append(1 + ["push", "rest", "open", "failed"].index(state))
    return outputs


def run(machine, signal):
    def step(memory, value):
        return machine.step(memory, value, {"value": value})

    return jax.lax.scan(step, machine.init(0, {"value": 0.0}), signal)


def test_a_fused_batch_follows_the_same_machine_in_plain_python():
    signals = np.random.default_rng(0).random((64, 40), np.float32)
    _, outputs = jax.vmap(jr.fuse(lambda signal: run(door(), signal)))(signals)
    assert outputs.tolist() == [in_python(signal) for signal in signals]
    assert set(outputs[:, -1].tolist()) >= {3, 4}


def test_each_transition_is_logged_until_the_cap_ends_the_loop():
    machine = door()
    memory, _ = run(machine, jnp.arange(20.0) / 100)
    rows = {name: x[: memory.log.count].tolist() for name, x in as_columns(memory.log.rows).items()}
    assert rows["target"] == ["rest", "push", "rest", "push", "failed"]
    assert rows["why"][-1] == "too many retries"
    assert rows["step"] == [3, 4, 7, 8, 11]
    np.testing.assert_allclose(rows["value"], np.array(rows["step"]) / 100)
    assert memory.data == 3 and machine.is_in(memory, "failed")


def test_a_machine_that_is_not_eager_acts_before_it_leaves():
    assert run(door(eager=False), jnp.ones(4))[1].tolist() == [1, 1, 3, 3]


def test_a_wrong_table_is_refused_by_name():
    with pytest.raises(jr.InputError, match="'a': 'b'. Choose from: a"):  # noqa: RUF043
        Machine(State("a", id, [after(1, "b")]))
    with pytest.raises(jr.InputError, match="distinct"):
        Machine(State("a", id), State("a", id))


def test_the_picture_names_each_exit():
    assert "too many retries → failed" in diagram(door()).svg.decode()
