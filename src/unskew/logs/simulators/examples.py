"""Simulated logs to learn on, laid out as a user's own files are."""

import numpy as np
import pandas as pd

from unskew.logs.simulators.impressions import ImpressionSimulation, World

_GENRES = np.array(["comedy", "crime", "drama", "horror", "romance", "western"])


def shop() -> dict[str, pd.DataFrame]:
    """Simulate ratings of films. People watch what they expect to like, some films far more so."""
    rng = np.random.default_rng(0)
    n_users = 400
    n_items = 150
    genre = np.arange(n_items) % len(_GENRES)

    genre_taste = rng.normal(size=(n_users, len(_GENRES)))[:, genre]
    confounder = rng.normal(size=(n_users, n_items))  # recorded nowhere
    item_bias = rng.normal(0, 0.5, n_items)
    user_bias = rng.normal(0, 0.3, (n_users, 1))
    latent_score = 2.7 + 0.7 * genre_taste + 0.7 * confounder + item_bias + user_bias
    stars = latent_score.round().clip(1, 5).astype(int)

    confounding = rng.uniform(0, 2.5, n_items)
    popularity = rng.normal(0, 0.6, n_items)
    selection_logit = genre_taste + confounding * confounder + popularity
    is_logged = selection_logit + rng.logistic(size=stars.shape) > 3.2
    is_random = rng.random(stars.shape) < 0.08

    films = np.char.add("f", np.arange(n_items).astype(str))

    def to_frame(mask: np.ndarray) -> pd.DataFrame:
        user, item = mask.nonzero()
        return pd.DataFrame(
            {
                "user": np.char.add("u", user.astype(str)),
                "item": films[item],
                "stars": stars[user, item],
            }
        )

    titles = [
        f"{name.title()} {item // len(_GENRES) + 1}" for item, name in enumerate(_GENRES[genre])
    ]
    return {
        "log": to_frame(is_logged),
        "random": to_frame(is_random),
        "items": pd.DataFrame({"item": films, "title": titles, "genre": _GENRES[genre]}),
    }


def site() -> dict[str, pd.DataFrame]:
    """Simulate a log with no random rows, and every pair's chance of a click, to play its users."""
    settings = ImpressionSimulation(
        users=400, items=20, slots=3, decay=0, skill=0.5, personal=0.3, exploration=0
    )
    world = World.of(settings)
    log = world.impressions(6000, seed=1)[["user", "item", "click"]]
    user, item = np.indices(world.relevance.shape).reshape(2, -1)
    chances = pd.DataFrame({"user": user, "item": item, "chance": world.relevance.ravel()})
    return {"log": log, "chances": chances}


def impressions() -> dict[str, pd.DataFrame]:
    """Simulate two weeks of a ranker that fills three slots and records its propensities."""
    settings = ImpressionSimulation(users=200, items=20, slots=3, exploration=0.3, context=0.5)
    world = World.of(settings)
    return {f"week{n}": world.impressions(8000, seed=n).drop(columns="truth") for n in (1, 2)}
