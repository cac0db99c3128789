"""Three regression tables and binarised MNIST. None has gaps: dropout and MADE make their own."""

import io
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from unskew.io.published import Download, Published, plain_or_gzipped, quietly
from unskew.tables.data.panel import Layout, Panel, Variable, rows_of
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles

_BOSTON = "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT MEDV"
_CALIFORNIA = (
    "longitude latitude housing_median_age total_rooms total_bedrooms population households "
    "median_income median_house_value"
)
_MNIST_URL = "https://www.cs.toronto.edu/~larocheh/public/datasets/binarized_mnist/"
_MNIST_FILES = tuple(f"binarized_mnist_{part}.amat" for part in ("train", "valid", "test"))


def _boston(file: Path) -> pd.DataFrame:
    """After a preamble of 22 lines, each row runs over two."""
    numbers = " ".join(file.read_text(encoding="latin-1").splitlines()[22:]).split()
    return pd.DataFrame(np.array(numbers, float).reshape(-1, 14), columns=_BOSTON.split())


def _california(file: Path) -> pd.DataFrame:
    with tarfile.open(file) as packed:
        content = packed.extractfile("CaliforniaHousing/cal_housing.data") or io.BytesIO()
        return pd.read_csv(content, names=_CALIFORNIA.split())


def _regression(
    name: str, file: str, url: str, credit: str, rows: int, convert: Callable[[Path], pd.DataFrame]
) -> Published:
    def parse(folder: Path) -> Panel:
        table = pd.read_csv(folder / file)
        with quietly():
            return wide.read(table, TableRoles(label=table.columns[-1]))[0]

    def assemble(download: Download, folder: Path) -> None:
        convert(download(url)).to_csv(folder / file, index=False)

    terms = "No licence is stated."
    return Published(
        name,
        url,
        credit,
        terms,
        (file,),
        {"rows": rows},
        parse,
        assemble=assemble,
        mirrored_in="uci",
    )


def _parse_mnist(folder: Path) -> Panel:
    files = (plain_or_gzipped(folder / name) for name in _MNIST_FILES)
    parts = [
        pd.read_csv(f, sep=" ", header=None, usecols=range(784), dtype=np.uint8) for f in files
    ]
    pixels = np.concatenate(parts, dtype=np.float32)
    rows = rows_of(np.arange(1, len(pixels) + 1).astype(str))
    rows["tests"] = rows.index >= len(pixels) - len(parts[-1])
    variables = [Variable(name=str(pixel)) for pixel in range(784)]
    return Panel(pixels[:, None], rows, Layout(variables=variables))


def _assemble_mnist(download: Download, folder: Path) -> None:
    for name in _MNIST_FILES:
        download(_MNIST_URL + name).replace(folder / name)


CLASSICS = (
    _regression(
        "boston",
        "boston.csv",
        "http://lib.stat.cmu.edu/datasets/boston",
        "Harrison and Rubinfeld, 1978. Its column B is a function of the share of Black residents.",
        506,
        _boston,
    ),
    _regression(
        "diabetes",
        "diabetes.csv",
        "https://www4.stat.ncsu.edu/~boos/var.select/diabetes.tab.txt",
        "Efron, Hastie, Johnstone and Tibshirani, Least Angle Regression, 2004.",
        442,
        lambda file: pd.read_csv(file, sep="\t"),
    ),
    _regression(
        "california",
        "california_housing.csv",
        "https://ndownloader.figshare.com/files/5976036",
        "Pace and Barry, Sparse Spatial Autoregressions, 1997.",
        20_640,
        _california,
    ),
    Published(
        name="mnist",
        url=_MNIST_URL,
        credit="LeCun et al., 1998, as binarised by Salakhutdinov and Murray, 2008.",
        terms="No licence is stated for these files. MNIST is usually given as CC BY-SA 3.0.",
        files=_MNIST_FILES,
        counts={"rows": 70_000},
        parse=_parse_mnist,
        assemble=_assemble_mnist,
    ),
)
