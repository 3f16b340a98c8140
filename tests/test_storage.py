import json
import pickle
import zipfile

import numpy as np
import pytest
from sklearn.model_selection import KFold

import betahat as bh
from betahat import storage

FORMULA = "log(body_mass_g) ~ poly(flipper_length_mm, 2) + species * sex"


@pytest.fixture
def saved(penguins, tmp_path):
    bh.fit(FORMULA, penguins).save(path := tmp_path / "mass.betahat")
    return path


def rewritten(path, change, replacements=()):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = change(members["model.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | dict(replacements)).items():
            archive.writestr(name, content)
    return path


def test_every_kind_of_value_comes_back(tmp_path):
    array = np.arange(6.0).reshape(2, 3)
    content = {
        "numbers": [1, 2.5, -np.inf, True, None],
        7: ("é\ud800", (array, array)),
        ("a", 1): {},
    }
    storage.write(tmp_path / "file", content, {})
    np.testing.assert_equal(storage.read(tmp_path / "file", {}), content)


def test_any_damage_is_refused_or_harmless(saved, penguins):
    whole, expected, rng = (
        saved.read_bytes(),
        bh.load(saved).predict_interval(penguins),
        np.random.default_rng(0),
    )
    for length in range(0, len(whole), 211):
        saved.write_bytes(whole[:length])
        with pytest.raises(bh.BetahatError, match="damaged"):
            bh.load(saved)
    for position in rng.integers(len(whole), size=300):
        saved.write_bytes(
            whole[:position]
            + bytes([whole[position] ^ 1 << rng.integers(8)])
            + whole[position + 1 :]
        )
        try:
            model = bh.load(saved)
        except bh.BetahatError:
            continue
        np.testing.assert_array_equal(model.predict_interval(penguins), expected)


def test_a_newer_format_is_refused(saved):
    with pytest.raises(bh.BetahatError, match="newer betahat, in format 99"):
        bh.load(rewritten(saved, lambda text: json.dumps(json.loads(text) | {"format": 99})))


def test_loading_builds_only_known_records_and_never_unpickles(saved, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    whole = saved.read_bytes()
    for change, members in [
        (lambda text: text.replace('"Note"', '"os:getcwd"'), {}),
        (str, {"0.npy": (tmp_path / "objects.npy").read_bytes()}),
        (str, {"0.npy": pickle.dumps([1])}),
    ]:
        saved.write_bytes(whole)
        with pytest.raises(bh.BetahatError, match="not a saved betahat model"):
            bh.load(rewritten(saved, change, members))


def test_a_failed_save_leaves_the_old_file(saved, penguins, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    before, model = saved.read_bytes(), bh.fit("year ~ sex", penguins)
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(bh.BetahatError, match="No space left"):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_settings_are_saved_without_rows_or_code(tmp_path):
    x, y = np.split(np.random.default_rng(0).normal(size=(30, 3)), [2], axis=1)
    model = bh.Lasso(np.array([0.1, 0.2]), penalty_factors=(1, 0), cv=KFold(3)).fit(x, y[:, 0])
    model.save(tmp_path / "model")
    loaded = bh.load(tmp_path / "model")
    assert (loaded.penalty.tolist(), loaded.penalty_factors, loaded.cv) == (
        [0.1, 0.2],
        (1, 0),
        "auto",
    )
    np.testing.assert_array_equal(loaded.path_.coefs, model.path_.coefs)
