"""The baseline for ratings: the mean, plus a shrunken offset for each user and item."""

from dataclasses import replace

from torch import Tensor

from unskew.core.method import Method, Searched, to_numpy
from unskew.kernels import Entries
from unskew.logs.methods.learner import NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.product import Product
from unskew.nn.embedding import Embedding
from unskew.nn.factorisation import Factorisation
from unskew.training.adam import Adam, Group
from unskew.training.coordinate_search import Guess
from unskew.training.loop import Schedule


class OffsetsSettings(Schedule):
    penalty: Searched = None
    """On the squared offsets."""


class OffsetsLearner(NetworkLearner):
    def __init__(self, problem: LogProblem, settings: OffsetsSettings) -> None:
        self._problem = problem
        self._log, self.validation = problem.logged(), problem.entries(problem.validation)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(8, 2)}

    def start(self, settings: OffsetsSettings) -> TrainingSetup:
        problem, scale = self._problem, self._problem.profile.targets
        users, items = (Embedding(size, 0, problem.generator()) for size in problem.shape)
        network = Factorisation(users, items).to(problem.device)
        offsets = [users.offsets, items.offsets]
        groups = Group(offsets, settings.penalty or 0, len(problem.log)), Group([network.level])
        optimiser = Adam(groups, betas=(0.7, 0.9))

        def error(entries: Entries) -> Tensor:
            standardised = (entries.values - scale.mean) / scale.deviation
            return (network().at(entries.pattern) - standardised).square().mean()

        def step(rate: float) -> dict[str, Tensor]:
            loss = error(self._log)
            optimiser.descend(loss, rate)
            return {"training": scale.deviation * loss.sqrt()}

        def scorer() -> Product:
            known = Product.of_known_ids(*to_numpy(*network()), link="identity")
            bounds = scale.minimum, scale.maximum
            return replace(known.rescaled(scale.deviation, scale.mean), bounds=bounds)

        return TrainingSetup(
            network, [step], lambda rows: scale.deviation * error(rows).sqrt(), scorer
        )


OFFSETS = Method(
    "offsets",
    OffsetsSettings,
    OffsetsLearner,
    bytes_needed=lambda problem, _: 64 * len(problem.log),
    simple=True,
)
