"""Figures cited from Caccia, Caccia and Charlin 2019, "Collaborative Filtering Techniques for Document Modeling"."""

LOW = "Low data"
BIG = "Big data"
REGIMES = {LOW: (1500, 9000), BIG: (10_000, 17_000)}  # Words and posts.

# Table 1. The paper takes its metrics from Liang et al. 2016, whose recall is the capped one.
COMPLETION_METRICS = "capped_recall@20", "capped_recall@50", "ndcg@100", "map@100"
COMPLETION = {"MF": (0.33, 0.45, 0.33, 0.19), "WMF": (0.36, 0.48, 0.47, 0.23), "ExpoMF": (0.34, 0.46, 0.44, 0.21)}

# Table 2, for each regime.
ACCURACY = {
    "1-layer AE": (0.20, 0.05),
    "1-layer β-VAE": (0.10, 0.07),
    "1-layer VAE": (0.08, 0.08),
    "MF": (0.25, 0.27),
    "WMF": (0.46, 0.64),
    "ExpoMF": (0.36, 0.49),
    "AE": (0.42, 0.12),
    "β-VAE": (0.37, 0.49),
    "VAE": (0.30, 0.40),
    "Supervised MLP": (0.60, 0.75),
}

# Figure 2. The paper calls the group "computer.windows".
WORD = "computer"
GROUP = "comp.os.ms-windows.misc"
