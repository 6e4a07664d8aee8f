"""Rules of thumb, each with an experiment that tests it."""

from workbench.study.rules import engine, fleet, pipeline, retrieval

RULES = {
    "cosine": pipeline.COSINE,
    "cache": fleet.CACHE,
    "window": engine.WINDOW,
    "continuous": engine.CONTINUOUS,
    "prefix": engine.PREFIX,
    "speculation": engine.SPECULATION,
    "int8": engine.INT8,
    "moderation": pipeline.MODERATION,
    "streaming": pipeline.STREAMING,
    "chunks": retrieval.CHUNKS,
    "reranking": retrieval.RERANKING,
    "routing": pipeline.ROUTING,
    "limits": fleet.LIMITS,
    "retries": fleet.RETRIES,
    "autoscaling": fleet.AUTOSCALING,
}
