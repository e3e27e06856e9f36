"""The parts of the benchmarks, in the order in which they run. Each fills the table of its name in the manual.

A part is a function that returns its cells by name. A cell measures some rows of the table, and is saved as it ends.
"""

MAIN_PARTS = {
    "speed": "bench.blend_speed:against_implicit",
    "memory": "bench.large:memory",
    "update": "bench.large:update",
    "serial": "bench.large:serial",
    "similar": "bench.large:similar",
    "serving": "bench.serving:speed",
    "rbm": "bench.rbm:epochs",
    "exposure-growth": "bench.exposure:growth",
    "exposure-gain": "bench.exposure:gain",
    "quality": "bench.quality:defaults",
    "one-list": "bench.one_list:latency",
    "grid": "bench.grid:grid",
}
LONG_PARTS = {
    "tuned": "bench.quality:tuned",
    "peers": "bench.peers:peers",
    "families": "bench.families:families",
    "new-items": "bench.new_items:among_new",
    "words": "bench.new_items:old_items",
    "bought-with": "bench.places:bought_with",
    "audiences": "bench.places:audiences",
    "friends": "bench.friends:histories",
    "documents": "bench.documents:accuracy",
    "refit": "bench.refit:against_update",
    "pipeline": "bench.pipeline:pipeline",
    "one-machine": "bench.cluster:one_machine",
    "workers": "bench.cluster:workers",
    "spark": "bench.cluster:spark",
    "verdicts": "bench.experiments:verdicts",
    "traffic": "bench.experiments:traffic",
}
PARTS = MAIN_PARTS | LONG_PARTS
