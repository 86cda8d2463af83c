import pytest

from tests.rendered import RECORD
from tryout.cli.reports import say_record
from tryout.domain.errors import PermanentError
from tryout.domain.fidelity import Fidelity, check_fidelity


@pytest.mark.parametrize(
    ("within", "past", "finding"),
    [
        (
            Fidelity(mean_kl=0.5),
            Fidelity(mean_kl=0.51),
            "mean KL to the original is 0.51, above the limit of 0.5",
        ),
        (Fidelity(mean_kl=0), Fidelity(mean_kl=float("nan")), "mean KL to the original is nan"),
        (
            Fidelity(score_agreement=0.9),
            Fidelity(score_agreement=0.89),
            "scores is 0.89, below the limit of 0.9",
        ),
    ],
)
def test_a_model_past_the_limit_is_stopped_with_a_gentler_profile(within, past, finding):
    check_fidelity(within, "w4a16", max_kl=0.5, min_score_agreement=0.9)
    with pytest.raises(PermanentError, match=f"{finding}.*w4a16-tuned or w8a16"):
        check_fidelity(past, "w4a16", max_kl=0.5, min_score_agreement=0.9)


@pytest.mark.parametrize(
    ("own", "base", "warns"), [(67, 16.5, True), (49, 16.5, False), (67, None, False), (None, None, False)]
)
def test_an_adapter_far_worse_than_its_base_passes_with_a_warning(own, base, warns, capsys):
    fidelity = Fidelity(mean_kl=0.003, top1_agreement=0.97, perplexity=own, base_perplexity=base)
    check_fidelity(fidelity, "w8a16", max_kl=0.5, min_score_agreement=0.9)
    stored = fidelity.model_dump()
    assert ("is 67.0, and its base's is 16.5" in (stored["warning"] or "")) == warns
    assert Fidelity.model_validate(stored) == fidelity
    say_record(RECORD.model_copy(update={"fidelity": fidelity}))
    assert ("Training may have damaged it" in capsys.readouterr().out) == warns


def test_figures_in_words():
    older = Fidelity(mean_kl=0.00312, top1_agreement=0.97)
    assert older.in_words == "mean KL 0.0031, top-1 agreement 97.0%"
    newer = older.model_copy(update={"perplexity": 1067.04, "base_perplexity": 16.5})
    assert newer.in_words == f"{older.in_words}, perplexity 1,067.0 (its base's 16.5)"
    shared = newer.model_copy(update={"measured_on": "base_v1"})
    assert shared.in_words == f"its base's (base_v1): {older.in_words}"
    assert Fidelity(score_agreement=0.99).in_words == "score agreement 0.9900"
