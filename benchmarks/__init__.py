"""Speed and memory, each as a ratio or a peak within one run. Start with `make bench`."""

from unskew.process import claim_process

claim_process()  # as the commands do, and before torch is imported
