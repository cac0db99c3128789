"""NHANES, 2017 to March 2020: the examinations of US adults, joined into one table."""

from functools import partial
from pathlib import Path

import pandas as pd

from unskew.io.published import Download, Published, quietly
from unskew.tables.data.panel import Panel
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles

_URL = "https://wwwn.cdc.gov/Nchs/Data/Nhanes/Public/2017/DataFiles/"
_FILE = "nhanes_2017_2020.csv"

_MEASURED = {
    "DEMO": {"RIDAGEYR": "age"},
    "BMX": {"BMXHT": "height", "BMXWT": "weight", "BMXBMI": "bmi", "BMXWAIST": "waist"},
    "BPXO": {"BPXOSY1": "systolic_bp", "BPXODI1": "diastolic_bp", "BPXOPLS1": "pulse"},
    "GLU": {"LBXGLU": "fasting_glucose"},
    "INS": {"LBXIN": "fasting_insulin"},
    "GHB": {"LBXGH": "hba1c"},
    "TCHOL": {"LBXTC": "total_cholesterol"},
    "HDL": {"LBDHDD": "hdl"},
    "BIOPRO": {
        "LBXSGL": "serum_glucose",
        "LBXSTR": "triglycerides",
        "LBXSATSI": "alt",
        "LBXSASSI": "ast",
        "LBXSGTSI": "ggt",
        "LBXSAPSI": "alp",
        "LBXSTB": "bilirubin",
        "LBXSAL": "albumin",
        "LBXSCR": "creatinine",
        "LBXSBU": "bun",
        "LBXSUA": "uric_acid",
        "LBXSNASI": "sodium",
        "LBXSKSI": "potassium",
    },
    "CBC": {"LBXHGB": "hemoglobin", "LBXWBCSI": "wbc", "LBXPLTSI": "platelets", "LBXRDW": "rdw"},
    "HSCRP": {"LBXHSCRP": "hs_crp"},
    "FERTIN": {"LBXFER": "ferritin"},
    "ALB_CR": {"URDACT": "urine_albumin_creatinine"},
}
_QUESTIONNAIRES = "SMQ", "ALQ", "PAQ", "MCQ", "DIQ", "BPQ"
_YES_OR_NO = {
    "SMQ020": "ever_smoked",
    "PAQ650": "vigorous_activity",
    "PAQ665": "moderate_activity",
    "MCQ300C": "family_diabetes",
    "MCQ300A": "family_heart_attack",
    "BPQ020": "label_hypertension",
    "MCQ160B": "label_heart_failure",
}
_DEFINED_BY = {
    "diabetes": ["hba1c", "fasting_glucose", "serum_glucose", "fasting_insulin"],
    "hypertension": ["systolic_bp", "diastolic_bp"],
    "heart_failure": [],
    "cardiovascular": [],
    "fatty_liver": [],
}
"""Each label, and the measurements by which it is diagnosed. Those would give it away."""


def joined(survey: pd.DataFrame) -> pd.DataFrame:
    """From the publisher's variables, indexed by respondent. A refusal becomes a gap."""
    adults = survey[(survey["RIDAGEYR"] >= 20) & (survey["RIDSTATR"] == 2)]

    def yes(variable: str) -> pd.Series:
        return adults[variable].map({1: 1, 2: 0})

    table = {name: adults[v] for part in _MEASURED.values() for v, name in part.items()}
    table |= {name: yes(variable) for variable, name in _YES_OR_NO.items()}
    heart = pd.concat([yes(f"MCQ160{letter}") for letter in "CDEF"], axis=1)
    table |= {
        "female": adults["RIAGENDR"] - 1,
        "smokes_now": adults["SMQ040"].map({1: 1, 2: 1, 3: 0}),
        "drinks_per_day": adults["ALQ130"].where(adults["ALQ130"] <= 15),
        "label_diabetes": adults["DIQ010"].map({1: 1, 2: 0, 3: 0}),
        "label_cardiovascular": heart.max(axis=1, skipna=False).mask(heart.eq(1).any(axis=1), 1),
        "label_fatty_liver": (yes("MCQ160L") * adults["MCQ510A"].eq(1)).mask(
            yes("MCQ160L").eq(1) & adults["MCQ510A"].isin([77, 99])
        ),
    }
    return pd.DataFrame(table).rename_axis("seqn")


def _assemble(download: Download, folder: Path) -> None:
    files = (download(f"{_URL}P_{name}.xpt") for name in (*_MEASURED, *_QUESTIONNAIRES))
    parts = [pd.read_sas(file, format="xport", index="SEQN") for file in files]
    # The transport format stores zero as about 5e-79.
    joined(pd.concat(parts, axis=1)).round(9).to_csv(folder / _FILE, float_format="%.10g")


def _parse(folder: Path, label: str) -> Panel:
    table = pd.read_csv(folder / _FILE)
    others = [name for name in table if name.startswith("label_") and name != f"label_{label}"]
    dropped = [*others, *_DEFINED_BY[label]]
    roles = TableRoles(id="seqn", label=f"label_{label}", drop=dropped, subgroups=["female", "age"])
    with quietly():  # the mirror's columns and a rebuilt table's come in different orders
        return wide.read(table[sorted(table)], roles)[0]


NHANES = Published(
    name="nhanes",
    url=_URL,
    credit="US CDC, National Center for Health Statistics: National Health and Nutrition "
    "Examination Survey, 2017 to March 2020.",
    terms="In the public domain. For statistical analysis only; do not try to identify anyone.",
    files=(_FILE,),
    counts={"rows": 8539, "positives": 1324},
    parse=partial(_parse, label="diabetes"),
    labels={label: partial(_parse, label=label) for label in _DEFINED_BY},
    assemble=_assemble,
)
