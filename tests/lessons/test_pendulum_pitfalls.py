import pytest
from pytest import approx


@pytest.fixture(scope="module")
def lesson(run_lesson):
    return run_lesson("pendulum_pitfalls")


def test_degrees_saturate_the_units(lesson):
    assert lesson.flat_units == {"in degrees": 44, "standardized": 5}


def test_degrees_need_five_times_the_steps(lesson):
    assert lesson.healthy_step == approx(263, abs=5)
    assert lesson.raw_step / lesson.healthy_step == approx(5, abs=1.2)


def test_uncleared_gradient_climbs(lesson):
    # The error swings, so the last step may fall anywhere below the crest.
    assert lesson.forgetful_train[0].item() == approx(0.27, abs=0.005)
    assert lesson.forgetful_train[-500:].max().item() == approx(17, abs=2)


def test_big_network_overfits(lesson):
    # 0.0102 s and 0.0165 s come from scaling with all 160 training rows. The lesson
    # scales with the 20 that it trains on, which gives 0.0103 s and 0.0162 s.
    assert lesson.big_size == 66_561
    assert lesson.big_train[-500:].median().item() == approx(0.0024, abs=3e-4)
    assert lesson.big_val.min().item() == approx(0.0102, abs=4e-4)
    assert lesson.big_val[-500:].median().item() == approx(0.0165, abs=1e-3)


def test_the_exact_law_is_no_answer_for_the_network(lesson, monkeypatch):
    checker = lesson.check_periods_of
    monkeypatch.setitem(checker.__globals__, "periods_of", lesson.exact_period)
    with pytest.raises(AssertionError, match="the healthy network's own answers"):
        checker()
