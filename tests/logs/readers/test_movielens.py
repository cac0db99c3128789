import zipfile
from dataclasses import replace

import pytest

from unskew.errors import DataError
from unskew.io.download import fetch
from unskew.kinds.readers import published

CSV = "userId,movieId,rating,timestamp\r\n1,7,{},964982703\r\n1,30,5.0,9\r\n2,7,3.0,9\r\n"
DAT = "1::7::{}::838985046\n1::30::5::9\n2::7::3::9\n"
LAYOUTS = {
    "ml-1m": ("ml-1m/README", "ml-1m/ratings.dat", DAT),
    "ml-10m": ("ml-10M100K/README.html", "ml-10M100K/ratings.dat", DAT),
} | {
    name: (f"{name}/README.txt", f"{name}/ratings.csv", CSV)
    for name in ("ml-20m", "ml-25m", "ml-32m", "ml-latest-small")
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSKEW_DATA_MIRROR", str(tmp_path))

    def from_an_archive(name, first_rating, **changes):
        readme, file, lines = LAYOUTS[name]
        (tmp_path / name).mkdir()
        with zipfile.ZipFile(tmp_path / name / f"{name}.zip", "w") as archive:
            archive.writestr(readme, "Terms.")
            archive.writestr(file, lines.format(first_rating))
        source = replace(published(name), **changes)
        return source.read(fetch(source, tmp_path / "raw")).log.to_frame().to_numpy().tolist()

    return from_an_archive


@pytest.mark.parametrize("name", list(LAYOUTS)[1:])
def test_an_edition_is_read_with_its_half_stars(read, name):
    rows = read(name, 0.5, counts={"logged rows": 3, "users": 2})
    assert rows == [["1", "7", 0.5], ["1", "30", 5], ["2", "7", 3]]


@pytest.mark.parametrize(
    ("name", "rating", "fault"),
    [
        ("ml-1m", 3.5, "steps of 1"),
        ("ml-10m", 0, "between 0.5 and 5"),
        ("ml-20m", 3.2, "steps of 0.5"),
        ("ml-25m", "", "in every row"),
        ("ml-32m", 4, "3 logged rows, not 32,000,204"),
    ],
)
def test_a_damaged_edition_is_refused(read, name, rating, fault):
    with pytest.raises(DataError, match=fault):
        read(name, rating)


def test_the_real_small_edition_has_ten_levels(mirror, tmp_path):
    source = published("ml-latest-small")
    assert len(set(source.read(fetch(source, tmp_path)).log.labels)) == 10
