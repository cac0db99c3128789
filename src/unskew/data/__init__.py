"""Containers, vocabularies, splits and simulators."""
