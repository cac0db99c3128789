import pytest
import torch
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator
from torch.testing import assert_close

from unskew import SparsityDropout, SparsityNorm, SparsityNormalizer
from unskew.kernels import Pattern
from unskew.nn.sparsity_norm import dropout_severity

VALUES = torch.tensor([[0.0, torch.nan, 3], [1, 2, 3], [torch.nan] * 3])
MASK = ~VALUES.isnan()
EXPECTED = torch.tensor([[0.0, 0, 9], [2, 4, 6], [0, 0, 0]])


def test_a_measured_zero_counts_and_an_empty_row_stays_zero():
    assert_close(SparsityNorm(k=6)(VALUES, MASK), EXPECTED)


def test_the_sparse_form_equals_the_dense_one(device):
    pattern, _ = Pattern.of(*MASK.numpy().nonzero(), (3, 3), device)
    assert_close(SparsityNorm(k=6)(VALUES[MASK].to(device), pattern).cpu(), EXPECTED[MASK])


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_tensor_counts_what_it_stores(layout):
    matrix = torch.sparse_coo_tensor(MASK.nonzero().T, VALUES[MASK], (3, 3)).to_sparse(
        layout=layout
    )
    result = SparsityNorm(k=6)(matrix)
    assert result.layout == layout
    assert_close(result.to_dense(), EXPECTED)


def test_a_series_is_normalised_at_each_step():
    series = torch.stack([VALUES, VALUES.flip(0)])
    assert_close(SparsityNorm(k=6)(series), torch.stack([EXPECTED, EXPECTED.flip(0)]))


def test_k_is_the_training_mean_count_and_is_saved():
    layer = SparsityNorm()
    layer(VALUES[:1])
    layer(VALUES[1:])
    restored = SparsityNorm().eval()
    restored.load_state_dict(layer.state_dict())
    fitted = SparsityNorm().fit(MASK)
    for settled in restored, fitted:
        settled(torch.ones(50, 3))
        assert_close(settled(VALUES), EXPECTED * (5 / 3) / 6)


def test_the_layers_compile_as_one_graph_and_pass_gradients():
    network = torch.nn.Sequential(SparsityNorm(), SparsityDropout(0))
    values = VALUES.clone().requires_grad_()
    torch.compile(network, fullgraph=True, backend="aot_eager")(values).sum().backward()
    assert_close(values.grad, MASK * (5 / 3) / MASK.sum(1, keepdim=True).clamp(min=1))


def test_sn_dropout_keeps_each_rows_sum_where_dropout_varies_by_the_severity():
    torch.manual_seed(0)
    ones, layer = torch.ones(20_000, 50), SparsityDropout(0.7)
    assert_close(layer(ones).sum(1), ones.sum(1))
    assert (layer(ones) == 0).float().mean() == pytest.approx(0.7, abs=0.01)
    plain = torch.nn.Dropout(0.7)(ones).mean(1)
    assert plain.std() == pytest.approx(dropout_severity(0.7, 50), rel=0.03)
    assert layer.eval()(ones) is ones


def test_sn_dropout_counts_kept_units_and_not_active_ones():
    torch.manual_seed(0)
    one_active = torch.eye(1, 400).expand(5000, -1)
    assert SparsityDropout(0.5)(one_active).sum(1).mean() == pytest.approx(1, abs=0.06)


def test_the_transformer_passes_scikit_learns_checks():
    check_estimator(SparsityNormalizer(), on_skip=None)


def test_the_transformer_is_the_layer():
    dense, expected = VALUES.numpy(), (EXPECTED * (5 / 3) / 6).numpy()
    stored = sparse.csr_array((dense[MASK], MASK.numpy().nonzero()), (3, 3))
    assert SparsityNormalizer().fit_transform(dense) == pytest.approx(expected)
    assert SparsityNormalizer().fit_transform(stored).toarray() == pytest.approx(expected)
