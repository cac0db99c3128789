"""Nothing of the user's is overwritten or sent elsewhere, unless they asked.

`outputs` decides what may be replaced, and `uploads` what may leave the workspace.
"""
