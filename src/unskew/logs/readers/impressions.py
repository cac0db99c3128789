"""Two public logs of impressions, each with a share of traffic that got items at random."""

from functools import partial
from pathlib import Path

import pandas as pd

from unskew.io.published import Published, plain_or_gzipped
from unskew.logs.data.observations import Observations
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles

_OPEN_BANDIT_ROLES = LogRoles(
    item="item_id",
    label="click",
    position="position",
    propensity="propensity_score",
    time="timestamp",
    context=[f"user_feature_{number}" for number in range(4)],
)
_KUAIRAND_LOGS = "log_standard_4_08_to_4_21_pure.csv", "log_standard_4_22_to_5_08_pure.csv"
_KUAIRAND_RANDOM = "log_random_4_22_to_5_08_pure.csv"
_KUAIRAND_LABELS = "is_click", "long_view", "is_like"


def _open_bandit(campaign: str, items: int) -> Published:
    """Thompson sampling's rows are the log, and the uniform policy's are the random sample."""
    log, random = (f"{policy}/{campaign}/{campaign}.csv" for policy in ("bts", "random"))
    described = f"bts/{campaign}/item_context.csv"

    def parse(folder: Path) -> Observations:
        features = pd.read_csv(plain_or_gzipped(folder / described), index_col=0)
        logged, sample = (plain_or_gzipped(folder / name) for name in (log, random))
        return read_own(logged, _OPEN_BANDIT_ROLES, sample, item_features=features)[0]

    return Published(
        name=f"open-bandit-{campaign}".removesuffix("-all"),
        url="https://research.zozo.com/data.html",
        credit="Saito and others, Open Bandit Dataset and Pipeline: Towards Realistic and "
        "Reproducible Off-Policy Evaluation, 2020. Logged on ZOZOTOWN.",
        terms="As its publisher states them. Cite the paper.",
        files=(log, random, described),
        counts={"items": items},
        parse=parse,
        supplied_in="open-bandit",
    )


def _kuairand(label: str, folder: Path) -> Observations:
    """The tab is the part of the app in which a video was shown."""

    def read(name: str) -> pd.DataFrame:
        columns = ["user_id", "video_id", "time_ms", "tab", label]
        return pd.read_csv(plain_or_gzipped(folder / name), usecols=columns)

    roles = LogRoles(user="user_id", item="video_id", label=label, time="time_ms", context=["tab"])
    return read_own(pd.concat(map(read, _KUAIRAND_LOGS)), roles, read(_KUAIRAND_RANDOM))[0]


OPEN_BANDIT: tuple[Published, ...] = (
    _open_bandit("all", 80),
    _open_bandit("men", 34),
    _open_bandit("women", 46),
)
KUAIRAND: Published = Published(
    name="kuairand",
    url="https://kuairand.com/",
    credit="Gao and others, KuaiRand: An Unbiased Sequential Recommendation Dataset with Randomly "
    "Exposed Videos, CIKM 2022. This is KuaiRand-Pure.",
    terms="CC BY-SA 4.0: credit the authors, and share what you derive under the same terms.",
    files=(*_KUAIRAND_LOGS, _KUAIRAND_RANDOM),
    counts={"logged rows": 1_436_609, "random rows": 1_186_059},
    parse=partial(_kuairand, _KUAIRAND_LABELS[0]),
    supplied_in="kuairand",
    labels={label: partial(_kuairand, label) for label in _KUAIRAND_LABELS},
)
