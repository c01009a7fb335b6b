import logging
import shutil

import jax.numpy as jnp
import numpy as np
import pytest

from jaxrobot import InputError
from jaxrobot.runs import checkpoints, load_params

LIKE = {"w": np.zeros(3, np.float32)}


def save(run, samples):
    params = {"w": jnp.full(3, samples, float)}
    checkpoints.save(run, samples, params, {}, checkpoints.Resumable(params, np.zeros(samples)))


def test_damage_to_any_file_is_named_and_the_checkpoint_before_it_is_used(tmp_path, caplog):
    save(tmp_path / "whole", 9)
    save(tmp_path / "whole", 10)
    (tmp_path / "whole/checkpoints/10/.DS_Store").touch()
    assert load_params(tmp_path / "whole", LIKE)["w"].tolist() == [10, 10, 10]
    files = [path for path in (tmp_path / "whole/checkpoints/10").rglob("[!.]*") if path.is_file()]
    for number, file in enumerate(files):
        run = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        (run / file.relative_to(tmp_path / "whole")).write_bytes(content)
        with caplog.at_level(logging.WARNING):
            assert load_params(run, LIKE)["w"].tolist() == [9, 9, 9]
        assert f"{run}/checkpoints/10 is damaged" in caplog.text
    shutil.rmtree(run / "checkpoints/9")
    with pytest.raises(InputError, match="no checkpoint that is intact"):
        load_params(run, LIKE)


def test_a_checkpoint_of_another_policy_is_refused_and_kept(tmp_path):
    save(tmp_path, 9)
    with pytest.raises(InputError, match="another environment, policy or version"):
        checkpoints.resume(tmp_path, {}, {"w": jnp.zeros(4)})
    assert len(checkpoints.resume(tmp_path, {}, {"w": jnp.zeros(3)}).log) == 9
