"""The five Kedro pipelines. A node makes one call into the core and holds no arithmetic."""

from unskew.pipelines import evaluate, ingest, mask_split, sn_normalize, train_debias

STAGES = {
    "ingest": ingest.PIPELINE,
    "mask_split": mask_split.PIPELINE,
    "sn_normalize": sn_normalize.PIPELINE,
    "train_debias": train_debias.PIPELINE,
    "evaluate": evaluate.PIPELINE,
}
