import io
import tarfile

import numpy as np
import pandas as pd
import pytest

from unskew.kinds.readers import published
from unskew.kinds.source import DataSource
from unskew.progress import silent
from unskew.tables.readers import nhanes


def archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as packed:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            packed.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def assembled(name, downloads, folder):
    def download(url):
        (folder / "download").write_bytes(downloads[url.rpartition("/")[2]])
        return folder / "download"

    published(name).assemble(download, folder)
    return published(name).parse(folder)


def test_physionet_drops_sentinels_keeps_the_last_minute_and_tests_on_set_c(tmp_path):
    stay = (
        "Time,Parameter,Value\n00:00,RecordID,{}\n00:00,Age,54\n00:00,Gender,0\n00:00,ICUType,4\n"
        "00:00,Weight,-1\n00:07,HR,73\n00:37,HR,75\n05:00,,3\n48:00,HR,0\n"
    )
    downloads = {}
    for at, part in enumerate("abc", 1):
        downloads[f"set-{part}.tar.gz"] = archive({f"set-{part}/{at}.txt": stay.format(at)})
        outcome = f"RecordID,Survival,In-hospital_death\n{at},5,{at % 2}\n"
        downloads[f"Outcomes-{part}.txt"] = outcome.encode()
    panel = assembled("physionet-2012", downloads, tmp_path)
    values = pd.DataFrame(panel.values[0], columns=[v.name for v in panel.layout.variables])
    assert list(values) == ["Age", "Gender", "HR", "ICUType", "Weight"]
    assert values["HR"].dropna().to_dict() == {0: 75, 47: 0}
    assert values["Weight"].isna().all()
    assert panel.rows["tests"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("name", "downloads", "targets"),
    [
        (
            "boston",
            {
                "boston": b"text\n" * 22
                + b" 1" * 11
                + b"\n2 3 24\n"
                + b" 2" * 11
                + b"\n2 3 21\n"
                + b" 3" * 14
            },
            [24, 21, 3],
        ),
        ("diabetes", {"diabetes.tab.txt": b"AGE\tY\n59\t151\n48\t75\n1\t2\n"}, [151, 75, 2]),
        (
            "california",
            {
                "5976036": archive(
                    {
                        "CaliforniaHousing/cal_housing.data": "".join(
                            f"1,2,3,4,5,6,7,8,{n}\n" for n in (9, 7, 5)
                        )
                    }
                )
            },
            [9, 7, 5],
        ),
    ],
)
def test_a_regression_table_is_made_from_its_publishers_layout(name, downloads, targets, tmp_path):
    assert assembled(name, downloads, tmp_path).targets.tolist() == targets


def test_nhanes_keeps_examined_adults_and_takes_a_refusal_as_a_gap():
    measured = [variable for part in nhanes._MEASURED.values() for variable in part]
    asked = [*nhanes._YES_OR_NO, *(f"MCQ160{letter}" for letter in "CDEFL"), "RIAGENDR", "SMQ040"]
    survey = pd.DataFrame(2.0, range(5), [*measured, *asked, "ALQ130", "RIDSTATR"]).assign(
        RIDAGEYR=[19, 40, 40, 40, 40],
        DIQ010=[1, 1, 3, 9, 2],
        MCQ160C=[2, 1, 9, 2, 2],
        MCQ160D=[2, 9, 2, 2, 2],
        MCQ160L=[2, 1, 1, 9, 2],
        MCQ510A=[np.nan, 1, np.nan, np.nan, np.nan],
    )
    table = nhanes.joined(survey).fillna(-1)
    assert table["label_diabetes"].tolist() == [1, 0, -1, 0]
    assert table["label_cardiovascular"].tolist() == [1, -1, 0, 0]
    assert table["label_fatty_liver"].tolist() == [1, 0, -1, 0]
    assert sum(not name.startswith("label_") for name in table) == 41


@pytest.mark.parametrize(
    ("label", "positives", "leak"),
    [
        ("diabetes", 1324, "hba1c"),
        ("hypertension", 3302, "systolic_bp"),
        ("fatty_liver", 193, "seqn"),
    ],
)
def test_the_real_nhanes_has_no_leaking_column(mirror, tmp_path, label, positives, leak):
    panel = DataSource(published="nhanes", label=label).read("", tmp_path, tmp_path, silent)
    names = [variable.name for variable in panel.layout.variables]
    assert panel.targets.sum() == positives
    assert leak not in names
    assert not any(name.startswith("label") for name in names)
