"""Methods that predict a rating: an offsets baseline, AutoRec, CF-NADE and CF-UIcA."""
