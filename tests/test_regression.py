import itertools
import struct
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from groundup import smooth_fit
from groundup.assessment import interval_margin
from groundup.metrics import rms_error
from groundup.regression import fit_regressor, load_regressor
from groundup.selection import split_three_ways
from groundup.tables import read_table
from groundup.training import predict

NOISE = 0.5
VERSION_1 = Path(__file__).parent / "data" / "regressor_version_1.pt"


def truth(table):
    return 100 + table["load"] * table["span"] ** 2 / 10


def beams(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"load": rng.uniform(0, 50, rows), "span": rng.uniform(1, 4, rows)}
    )
    return table.assign(sag=truth(table) + rng.normal(0, NOISE, rows))


def fit(table, *args, **options):
    return fit_regressor(table, "sag", *args, verbose=False, **options)


@pytest.fixture(scope="module")
def model():
    return fit(beams(2000))


def test_answers_are_near_the_truth_and_the_interval_covers(model):
    fresh = beams(5000, seed=1)
    answers = model.predict(fresh)
    assert list(answers) == ["prediction", "lower", "upper", "outside"]
    assert (answers["prediction"] - truth(fresh)).pow(2).mean() ** 0.5 < 0.4 * NOISE
    assert 0.85 < fresh["sag"].between(answers["lower"], answers["upper"]).mean() < 0.95
    assert model.errors["network"] == pytest.approx(NOISE, rel=0.2)


def test_rivals_agree_with_numpy(model):
    table = beams(2000).assign(one=1.0)
    test, known = table.loc[model.residuals.index], table.drop(model.residuals.index)
    for name, columns in [("linear fit", ["load", "span", "one"]), ("mean", ["one"])]:
        slopes = np.linalg.lstsq(known[columns], known["sag"])[0]
        error = (test[columns] @ slopes - test["sag"]).pow(2).mean() ** 0.5
        assert model.errors[name] == pytest.approx(error)


def test_answers_follow_names_and_row_order(model):
    fresh = beams(20, seed=1)
    shuffled = fresh.sample(frac=1, random_state=0)[["span", "load"]]
    answers = model.predict(shuffled.rename(columns=str.upper))
    pd.testing.assert_frame_equal(answers, model.predict(fresh).loc[shuffled.index])
    assert model.predict(fresh.head(0)).empty


def test_rows_outside_or_incomplete_are_flagged(model):
    answers = model.predict({"load": [20, 51, 20, None], "span": [2, 2, 0.9, 2]})
    assert answers["outside"].tolist() == [False, True, True, True]
    assert answers["prediction"].isna().tolist() == [False, False, False, True]


def test_a_new_value_of_a_constant_column_is_outside():
    model = fit(beams(60).assign(width=3))
    assert model.features == ["load", "span"]
    answers = model.predict({"load": 20, "span": 2, "width": [3, 4]})
    assert answers["outside"].tolist() == [False, True]


def test_test_rows_do_not_reach_the_network():
    table = beams(100)
    first = fit(table)
    table.loc[first.residuals.index] += 1000
    second = fit(table)
    assert first.ranges == second.ranges
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict())


def test_a_fit_repeats_and_disturbs_nothing():
    table, before = beams(60), torch.get_rng_state()
    first = fit(table)
    assert torch.equal(before, torch.get_rng_state()) and table.equals(beams(60))
    torch.rand(3)
    assert fit(table).errors == first.errors != fit(table, seed=1).errors


def test_units_do_not_matter():
    table = beams(200)
    moved = table.assign(load=table["load"] + 1e10, sag=table["sag"] * 1e-12)
    assert fit(moved).errors["network"] < 2 * NOISE * 1e-12


def test_a_law_that_wiggles_is_usually_learned():
    table = beams(500)
    table["sag"] += 10 * np.sin(table["load"] / 4) - truth(table)
    errors = [fit(table, seed=seed).errors["network"] for seed in range(5)]
    assert np.median(errors) < 1.4 * NOISE


def test_the_weights_of_idle_inputs_shrink():
    idle = pd.DataFrame(np.random.default_rng(1).random((300, 4))).add_prefix("idle")
    shares = []
    for seed in range(5):
        network = fit(beams(300).join(idle), seed=seed).network
        use = next(network.parameters()).detach().norm(dim=0)
        shares += (use[2:] / use[:2].min()).tolist()
    assert np.median(shares) < 0.5  # about 0.3, and 0.7 without the charge on inputs


def test_a_long_table_is_learned_from_samples_of_all_its_parts():
    table = beams(40_000).sort_values("load")
    x = torch.tensor(table[["load", "span"]].to_numpy() / [25, 2] - 1).float()
    y = torch.tensor(truth(table).to_numpy() / 15 - 7).float().unsqueeze(1)
    network, rows_seen = smooth_fit.table_network(2, seed=0), []
    network.register_forward_pre_hook(lambda _, given: rows_seen.append(len(given[0])))
    errors = smooth_fit.train_until_best(network, (x, y), (x[::100], y[::100]))
    assert rms_error(predict(network, x), y) < 0.02 * y.std()
    assert sum(rows_seen) < 0.5 * len(x) * 10 * len(errors)  # under half a pass a step


def test_the_best_state_is_kept():
    x, y = torch.randn(2, 60, 1, generator=torch.Generator().manual_seed(0))
    network = smooth_fit.table_network(1, seed=0)
    errors = smooth_fit.train_until_best(network, (x, x + y), (x, -x))[:, 1]
    assert rms_error(predict(network, x), -x) == pytest.approx(errors.min().item())
    assert errors.min() < 0.9 * errors[-1]


@pytest.mark.parametrize("slope", [0, 1])
def test_says_when_the_network_is_no_better(model, slope):
    table = beams(300)
    table["sag"] += slope * table["load"] - truth(table)
    assert "no better" in str(fit(table)) and "no better" not in str(model)


def test_reports_what_it_left_out(tmp_path, capsys):
    table = beams(40).assign(
        who="A",
        on=pd.date_range("2026-01-01", periods=40),
        rare=np.nan,
        beam_id=range(40),
    )
    table.loc[5, "span"] = np.nan
    table.assign(date=range(46000, 46040)).to_csv(tmp_path / "beams.csv")
    model = fit_regressor(read_table(tmp_path / "beams.csv"), "sag")
    report = capsys.readouterr().out
    assert model.features == ["load", "span"]
    for name in ["unnamed", "who", "on", "rare", "beam_id", "date"]:
        assert f"Left out {name!r}" in report
    assert "Left out line 7: no finite value for 'span'" in report
    assert "Split 39 rows" in report


def test_a_time_split_tests_the_latest_rows_against_the_last_value():
    table = beams(100).assign(on=pd.date_range("2026-01-01", periods=100))
    model = fit(table.sample(frac=1, random_state=0), time="on")
    assert model.residuals.index.tolist() == list(range(90, 100))
    expected = table["sag"].diff().tail(10).pow(2).mean() ** 0.5
    assert model.errors["last value"] == pytest.approx(expected)


def test_groups_are_no_input():
    model = fit(beams(100).assign(batch=np.arange(100) // 20), groups="batch")
    assert model.features == ["load", "span"] and len(model.residuals) == 20


@given(st.integers(8, 40), st.integers(5, 9), st.integers(0, 99), st.booleans())
def test_a_split_uses_each_row_once_and_keeps_groups_whole(count, size, seed, in_order):
    labels = np.random.default_rng(seed).permutation(np.arange(count).repeat(size))
    names = (None, "g") if in_order else ("g", None)
    parts = split_three_ways(pd.DataFrame({"g": labels}), *names, seed)
    assert sorted(torch.cat(parts).tolist()) == list(range(len(labels)))
    for first, second in itertools.combinations([labels[x.numpy()] for x in parts], 2):
        assert not set(first) & set(second)
        assert first.max() < second.min() or not in_order


@given(st.integers(10, 200))
def test_the_margin_covers_nine_in_ten_of_the_rows_left_out(count):
    misses = torch.arange(count + 1.0)
    covered = [x <= interval_margin(misses[misses != x]) for x in misses]
    assert 0.9 <= sum(covered).item() / (count + 1) < 0.9 + 1 / (count + 1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (beams(40).rename(columns={"sag": "sog"}), {}, r"\['load', 'span', 'sog'\]"),
        (beams(29), {}, "needs 30 rows; there are 29"),
        (beams(30).shift(), {}, "30 complete rows; there are 29"),
        (beams(40), {"features": ["load", "sag"]}, "cannot also be an input"),
        (beams(40).assign(sag=1), {}, "same in all training rows"),
        (beams(40).assign(sag="low"), {}, "'sag' holds values such as 'low'"),
        (beams(40)[["sag"]], {}, "no input column"),
        (beams(40).assign(g=[0, 1] * 20), {"groups": "g"}, "different values of 'g'"),
        (beams(40).assign(on="May"), {"time": "on"}, "must hold times or numbers"),
        (beams(40), {"time": "load", "groups": "span"}, "groups=.* or time="),
    ],
)
def test_ordinary_mistakes_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **options)


def test_a_long_fit_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(smooth_fit, "process_time", itertools.count(step=6).__next__)
    fit_regressor(beams(40), "sag")
    assert "step 10 of at most 1000" in capsys.readouterr().err


def test_draws_curves_and_residuals(model):
    figure = model.plot()
    assert len(figure.axes[1].lines[-1].get_ydata()) == 200
    plt.close(figure)


def test_saving_keeps_everything(tmp_path):
    table = beams(60).set_axis(pd.date_range("2026-01-01", periods=60))
    model = fit(table, np.array(["load", "span"]))
    model.save(tmp_path / "sag.pt", residuals=True)
    assert torch.load(tmp_path / "sag.pt", weights_only=True)["version"] == 1
    loaded = load_regressor(tmp_path / "sag.pt")
    assert loaded.predict(table).equals(model.predict(table))
    assert str(loaded) == str(model) and loaded.history.equals(model.history)
    assert np.array_equal(loaded.residuals, model.residuals)


def test_a_saved_file_holds_no_test_row_unless_asked(tmp_path):
    model = fit(beams(60).rename(index="beam {}".format))
    model.save(tmp_path / "sag.pt")
    file = (tmp_path / "sag.pt").read_bytes()
    for label, row in model.residuals.iterrows():
        assert label.encode() not in file
        assert struct.pack(">d", row["residual"]) not in file  # as pickle writes it
    loaded = load_regressor(tmp_path / "sag.pt")
    assert loaded.predict(beams(5)).equals(model.predict(beams(5)))
    assert len(model.residuals) == 10 and loaded.residuals.empty
    figure = loaded.plot()
    assert "not saved" in figure.axes[1].get_title()
    plt.close(figure)


def test_a_failed_save_spares_the_old_file(model, tmp_path, monkeypatch):
    def fill_the_disk(contents, file):
        file.write(b"half")
        raise OSError("No space left on device")

    (path := tmp_path / "sag.pt").write_bytes(b"old")
    monkeypatch.setattr(torch, "save", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_saving_never_replaces_a_table(model, tmp_path):
    (tmp_path / "beams.csv").write_text("mine")
    with pytest.raises(FileExistsError):
        model.save(tmp_path / "beams.csv")


def test_a_file_of_version_1_still_loads():
    question = pd.DataFrame({"load": [10.0, 40.0, 60.0], "span": [2.0, 3.0, 3.0]})
    model = load_regressor(VERSION_1)
    answers = model.predict(question)
    saved = [103.960876, 135.959221, 153.805434]  # never write this file again
    assert answers["prediction"].tolist() == pytest.approx(saved, abs=1e-5)
    assert answers["outside"].tolist() == [False, False, True]
    error = model.residuals["residual"].pow(2).mean() ** 0.5
    assert error == pytest.approx(model.errors["network"])


def test_damage_never_changes_an_answer(tmp_path):
    whole, question = VERSION_1.read_bytes(), beams(3)
    expected = load_regressor(VERSION_1).predict(question)
    for place in range(0, len(whole), 97):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            (tmp_path / "sag.pt").write_bytes(damaged)
            try:
                answers = load_regressor(tmp_path / "sag.pt").predict(question)
            except ValueError as error:
                assert "damaged" in str(error)
            else:
                assert answers.equals(expected)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"weight": torch.ones(2)}, "not a saved regressor"),
        (torch.nn.Tanh(), "not a saved regressor"),
        ({"format": "groundup regressor", "version": 2}, "version 2"),
        ({"format": "groundup regressor", "version": 1}, "damaged"),
    ],
)
def test_foreign_files_are_refused(tmp_path, contents, message):
    torch.save(contents, tmp_path / "other.pt")
    with pytest.raises(ValueError, match=message):
        load_regressor(tmp_path / "other.pt")
