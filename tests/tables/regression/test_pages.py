"""A study's answer: on its page, in the terminal, and from the command that the page prints."""

import numpy as np
import pandas as pd
import pytest

import unskew
from support.pages import printed_commands, words_of
from support.sites import hospital
from unskew.stats.estimate import Estimate
from unskew.stats.wording import quoted


@pytest.fixture
def study(command):
    rng = np.random.default_rng(0)
    table = hospital(0, 500)
    table["days"] = rng.exponential(np.where(table["ward"] == "cardiac", 5, 10)).round(2) + 0.01
    table["falls"] = rng.poisson(np.where(table["ward"] == "cardiac", 3, 1))
    table.to_csv("study.csv", index=False)
    hospital(1, 3000).drop(columns="died").to_csv("frame.csv", index=False)
    hospital(2, 300).to_csv("random.csv", index=False)


@pytest.mark.parametrize(
    ("flags", "opening"),
    [
        ("'died ~ ward + urea' --shift urea=1", "The odds ratio of died is"),
        ("'falls ~ ward + age' --family poisson", "The rate ratio of falls is"),
        ("'Surv(days, died) ~ C(ward)'", "The hazard ratio of died is"),
        ("'days ~ ward'", "The difference in days is"),
        ("'died ~ ward' --population frame.csv --adjust age", "In the population, the odds ratio"),
        ("'died ~ ward' --random random.csv --adjust age", "In the population, the odds ratio"),
    ],
)
def test_the_headline_is_labelled_and_names_the_reference(study, command, flags, opening):
    printed = command(f"estimate study.csv --id visit --draws 3 --report s.html --formula {flags}")
    headline = printed.stdout.splitlines()[0]
    words = words_of("s.html")
    assert headline.startswith(opening)
    assert f"What was found? {headline}" in words

    (line,) = printed_commands("s.html")
    command(line)
    term = pd.read_csv("terms.csv").query("term.str.contains('ward')").iloc[0]
    coefficient = quoted(Estimate(*term[["value", "low", "high"]], "", 0))
    figure = coefficient
    if "ratio" in opening:
        figure = quoted(Estimate(*term[["ratio", "ratio_low", "ratio_high"]], "", 0))
        assert term["ratio"] == pytest.approx(np.exp(term["value"]))
        assert coefficient not in words + printed.stdout
    assert f"is {figure} for ward general against cardiac." in headline


def test_the_suggested_tipping_point_starts_from_the_headlines_ratio(study, command):
    flags = "--id visit --draws 3 --iterations 2 --formula 'died ~ lactate + urea'"
    headline = command(f"estimate study.csv {flags} --report s.html").stdout.splitlines()[0]
    (line,) = printed_commands("s.html")
    command(line)
    figure = headline.partition(" is ")[2].partition(" for ")[0]
    words = words_of("tipping.html")
    assert f"the odds ratio for lactate is {figure}, and its 95% interval lies above 1." in words
    assert "zero" not in words


def test_the_page_of_draws_suggests_the_mean_of_what_was_drawn(command):
    table = hospital(0, 300).assign(ward=lambda t: t["ward"].replace("general", "общая"))
    table.to_csv("study.csv", index=False, encoding="cp1251")
    flags = "--id visit --encoding cp1251 --draws 4 --iterations 2 --out d.csv --report d.html"
    printed = command(f"impute study.csv {flags}").stdout
    assert printed.splitlines()[0] in words_of("d.html")
    (line,) = printed_commands("d.html")
    mean = float(command(line).stdout.removeprefix("The mean of urea is ").split()[0])
    assert mean == pytest.approx(pd.read_csv("d.csv")["urea"].mean(), abs=0.1)


@pytest.mark.parametrize("spread", [0.3, 0.55, 0.75, 1.4, 3])
@pytest.mark.parametrize("flaw", ["none", "single precision", "a few more digits"])
def test_a_bell_of_rounded_values_is_drawn_with_one_peak(spread, flaw):
    rng = np.random.default_rng(0)
    exact = rng.normal(140, spread, 60_000)
    values = exact.round(1)
    if flaw == "single precision":
        values = values.astype(np.float32).astype(float)
    elif flaw == "a few more digits":
        values[:200] = exact[:200].round(3)
    values[-50:] = np.nan
    table = pd.DataFrame({"sodium": values, "age": rng.normal(size=len(values))})
    shares = unskew.impute(table, draws=2, iterations=1).drawn[0].observed
    peak = int(np.argmax(shares))
    assert len(shares) <= 22
    assert min(*np.diff(shares[: peak + 1]), *-np.diff(shares[peak:])) > -0.003
