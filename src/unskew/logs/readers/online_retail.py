"""Online Retail: a year of a gift shop's invoices, read as baskets.

Lines with a customer and a positive quantity are kept. A basket is a customer's items of one day.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from unskew.io.ids import as_ids
from unskew.io.published import Published
from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata, Observations

_FILE = "online_retail.csv.xz"
_HOURS_IN_A_DAY = 24


def _parse(folder: Path) -> Observations:
    texts = dict.fromkeys(["StockCode", "Description", "CustomerID"], str)
    lines = pd.read_csv(folder / _FILE, usecols=[*texts, "Quantity", "InvoiceDate"], dtype=texts)
    lines = lines[lines["CustomerID"].notna() & (lines["Quantity"] > 0)]
    days = (pd.to_datetime(lines["InvoiceDate"]) - pd.Timestamp(0)).dt.days
    rows = lines.assign(day=days).drop_duplicates(["CustomerID", "StockCode", "day"])
    log = Interactions(
        users=as_ids(rows["CustomerID"]),
        items=as_ids(rows["StockCode"]),
        labels=np.ones(len(rows)),
        extras={"time": rows["day"].to_numpy(float) * _HOURS_IN_A_DAY},
    )

    first_lines = lines.drop_duplicates("StockCode")
    titles = first_lines["Description"].fillna("").str.strip().to_numpy(object)
    table = pd.DataFrame({"item": first_lines["StockCode"].to_numpy(object), "title": titles})
    features = Features.encode(as_ids(table["item"]), table[["title"]], texts=["title"])
    return Observations(
        log, context=LogMetadata(item_features=features, item_table=table, dated=True)
    )


ONLINE_RETAIL = Published(
    name="online-retail",
    url="https://archive.ics.uci.edu/dataset/352/online+retail",
    credit="Chen, Sain and Guo, Data mining for the online retail industry, 2012.",
    terms="CC BY 4.0.",
    files=(_FILE,),
    counts={"users": 4339, "items": 3665},
    parse=_parse,
    supplied_in="online-retail",
    how="Save the workbook at https://archive.ics.uci.edu/dataset/352/online+retail as CSV, with "
    "dates such as 2010-12-01 08:26, and compress it with xz.",
)
