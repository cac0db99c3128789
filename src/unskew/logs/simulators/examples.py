"""Simulated logs to learn on, laid out as a user's own files are."""

import numpy as np
import pandas as pd

from unskew.logs.simulators.impressions import ImpressionSimulation, World

_GENRES = np.array(["comedy", "crime", "drama", "horror", "romance", "western"])


def shop() -> dict[str, pd.DataFrame]:
    """Ratings of films. People watch what they expect to like, some films far more so."""
    rng, users, items = np.random.default_rng(0), 400, 150
    genre = np.arange(items) % len(_GENRES)
    taste = rng.normal(size=(users, len(_GENRES)))[:, genre]
    mood = rng.normal(size=(users, items))
    appeal = 2.7 + 0.7 * taste + 0.7 * mood + rng.normal(0, 0.5, items)
    stars = (appeal + rng.normal(0, 0.3, (users, 1))).round().clip(1, 5).astype(int)
    # The mood is recorded nowhere, so it confounds the log.
    urge = taste + rng.uniform(0, 2.5, items) * mood + rng.normal(0, 0.6, items)
    watched = urge + rng.logistic(size=urge.shape) > 3.2
    asked = rng.random(urge.shape) < 0.08
    films = np.char.add("f", np.arange(items).astype(str))

    def rows(chosen: np.ndarray) -> pd.DataFrame:
        user, item = chosen.nonzero()
        return pd.DataFrame(
            {
                "user": np.char.add("u", user.astype(str)),
                "item": films[item],
                "stars": stars[user, item],
            }
        )

    titles = [f"{name.title()} {at // len(_GENRES) + 1}" for at, name in enumerate(_GENRES[genre])]
    return {
        "log": rows(watched),
        "random": rows(asked),
        "items": pd.DataFrame({"item": films, "title": titles, "genre": _GENRES[genre]}),
    }


def impressions() -> dict[str, pd.DataFrame]:
    """Two weeks of a ranker that fills three slots, and records its propensities."""
    settings = ImpressionSimulation(users=200, items=20, slots=3, exploration=0.3, context=0.5)
    world = World.of(settings)
    return {f"week{n}": world.impressions(8000, seed=n).drop(columns="truth") for n in (1, 2)}
