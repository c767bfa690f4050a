import kaldialign
import numpy as np
import pytest

from paddle_u2.evaluation import bootstrap
from paddle_u2.evaluation.bootstrap import paired_intervals


def corpus(random, speakers, each, spread):
    """A errs on 20% of the words. So does B on average, but it suits some speakers better."""
    blocks = np.repeat(np.arange(speakers), each)
    lengths = random.integers(5, 20, len(blocks))
    rates = 0.2 + random.uniform(-spread, spread, speakers)[blocks]
    errors = random.binomial(lengths, 0.2), random.binomial(lengths, rates)
    return np.stack([lengths, *errors], 1), blocks


@pytest.mark.parametrize("speakers", [5, 10, 40])
def test_intervals_hold_the_truth_95_times_in_100(speakers, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 2000)
    random = np.random.default_rng(1)
    found = np.array([paired_intervals(*corpus(random, speakers, 30, 0.1)) for _ in range(400)])
    truth = [0.2, 0.2, 0]
    held = ((found[..., 0] <= truth) & (truth <= found[..., 1])).mean(0)
    assert held == pytest.approx([0.95] * 3, abs=0.04)


def test_pooled_blocks_give_kaldis_interval():
    counts, blocks = corpus(np.random.default_rng(2), 3 * bootstrap.MAX_BLOCKS, 1, 0)
    references = [["a"] * length for length, _, _ in counts]
    hypotheses = [["a"] * (length - errors) for length, errors, _ in counts]
    kaldi = kaldialign.bootstrap_wer_ci(references, hypotheses, replications=3000)
    wanted = pytest.approx([kaldi["ci95min"], kaldi["ci95max"]], abs=0.08 * kaldi["ci95"])
    assert paired_intervals(counts, blocks)[0] == wanted


def test_both_systems_get_the_same_draws():
    counts, blocks = corpus(np.random.default_rng(3), 50, 1, 0)
    assert paired_intervals(counts[:, [0, 1, 1]], blocks)[2].tolist() == [0, 0]
