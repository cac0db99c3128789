from dataclasses import replace

import numpy as np
import pytest

from support.cells import cells, logs
from unskew.core.split_config import SplitConfig
from unskew.counts.data import matrix as container
from unskew.counts.data.scale import CountScale, variable_genes
from unskew.counts.data.splits import hold_out, split
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.task import COUNTS
from unskew.errors import ConfigError, DataError
from unskew.io import stored
from unskew.kinds.stored import load_data

FRAME = cells(200)
MADE = read_counts(FRAME)


def divided(by, seed=0, counts=MADE):
    return split(counts, SplitConfig(by=by, validation=0.2, test=0.3), seed)


@pytest.mark.parametrize("by", ["random", "thinning", "entries"])
def test_the_parts_add_up_in_their_shares_and_are_stored(by, tmp_path, monkeypatch):
    monkeypatch.setattr(container, "BLOCK", 1000)
    stored.write(tmp_path / "split", made := divided(by))
    again = load_data(tmp_path / "split")
    parts = [part.values.toarray() for part in again.parts().values()]
    assert np.array_equal(sum(parts), FRAME)
    assert [p.sum() / MADE.values.sum() for p in parts] == pytest.approx([0.5, 0.2, 0.3], abs=0.03)
    assert (np.count_nonzero(parts, axis=0).max() == 1) == (by != "thinning")
    assert again.training.digest == made.training.digest != divided(by, 1).training.digest


def test_targets_are_scaled_by_the_training_library_alone():
    for by, ratio in ("random", 1), ("thinning", 0.3 / 0.5):
        made = divided(by)
        rows = COUNTS.held_out(made).query("part == 'test'")
        totals = made.training.train.values.sum(1)
        held = made.test.values.toarray()[rows["unit"], rows["gene"]] / ratio
        expected = np.log2(1 + held * np.median(totals) / totals[rows["unit"]])
        assert np.allclose(rows["target"], expected, atol=1e-5)
        assert (rows["target"] == 0).any() == (by == "thinning")


def test_under_thinning_no_entry_validates_in_one_seed_and_tests_in_another():
    one, other = (COUNTS.held_out(divided("thinning", seed)) for seed in (0, 1))
    assert not {*one.query("part == 'validation'")["key"]} & {*other.query("part == 'test'")["key"]}


def test_values_that_cannot_be_thinned_name_the_layer_and_still_validate_on_zeros():
    logged = read_counts(logs(FRAME))
    with pytest.raises(DataError, match="`layer=`"):
        divided("thinning", counts=logged)
    targets = hold_out(logged, 0).cases(np.arange(40)).targets
    assert np.mean(targets == 0) == pytest.approx(np.mean(FRAME == 0), abs=0.05)


def test_hidden_entries_test_zeros_too_and_no_hidden_value_passes_for_one():
    made = divided("entries")
    rows = COUNTS.held_out(made).query("part == 'test'")
    is_zero = FRAME.to_numpy()[rows["unit"], rows["gene"]] == 0
    assert np.array_equal(rows["target"] == 0, is_zero)
    assert is_zero.mean() == pytest.approx(np.mean(FRAME == 0), abs=0.05)


@pytest.mark.parametrize(
    ("by", "genes", "scored"),
    [("thinning", None, 1200), ("random", None, 1000), ("thinning", 9, 9)],
)
def test_all_genes_are_scored_except_under_the_papers_protocol(by, genes, scored, tmp_path):
    shares = SplitConfig(by=by, validation=0.2, test=0.3, genes=genes)
    stored.write(tmp_path / "split", split(read_counts(cells(60, 1200)), shares, 0))
    assert COUNTS.held_out(load_data(tmp_path / "split"))["gene"].nunique() == scored


def test_other_splits_and_tiny_matrices_are_refused():
    with pytest.raises(ConfigError, match="random or thinning"):
        divided("time")
    with pytest.raises(DataError, match="too few"):
        hold_out(replace(MADE.take_cells(np.arange(1)), values=MADE.values[:1] * 0), 0)


def test_the_papers_preprocessing_is_reproduced(mirror):
    raw = read_counts(mirror / "scrna/blakeley/Blakeley_raw_data.csv.gz")
    published = read_counts(mirror / "scrna/blakeley/blakeley.csv")
    # The authors take library sizes over the genes that pass their filter.
    passing = np.flatnonzero((raw.values > 2).sum(0) > 3)
    raw = replace(raw, values=raw.values[:, passing], genes=raw.genes[passing])
    genes = variable_genes(raw, 1000)
    assert list(raw.genes[genes]) == list(published.genes)
    scaled = CountScale.of(raw).transform(raw, genes).values
    assert np.allclose(scaled.toarray(), published.values.toarray(), atol=1e-4)
