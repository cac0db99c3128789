"""The diagnostics of models for tables and series: calibration, subgroups, importance, audits."""
