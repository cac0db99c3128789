"""What a comparison on a log rests on: exposure, the random sample and sparsity."""
