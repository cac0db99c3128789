"""The top-N methods that a user can name."""

from unskew.logs.methods.topn.als import ALS
from unskew.logs.methods.topn.ease import EASE
from unskew.logs.methods.topn.frequent import FREQUENT
from unskew.logs.methods.topn.graph import GRAPH
from unskew.logs.methods.topn.next_item import NEXT_ITEM

TOP_N_METHODS = EASE, ALS, GRAPH, NEXT_ITEM, FREQUENT
