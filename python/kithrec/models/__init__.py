"""The models, and the base that they share."""

# The table of models: each class, and its module. Exports, files, the command line and the contract suite go by it.
MODEL_MODULES = {
    "Blend": "blend.model",
    "Popularity": "baselines",
    "Trending": "recency",
    "Repeat": "recency",
    "Reminder": "reminder",
    "ItemKNN": "neighbours.item_knn",
    "EASE": "neighbours.ease",
    "MF": "als.wmf",
    "WMF": "als.wmf",
    "SocialWMF": "als.social_wmf",
    "ExpoMF": "expomf.model",
    "RBM": "rbm.models",
    "SocialRBMWing": "rbm.models",
    "SocialRBMDeep": "rbm.models",
    "NVDM": "nvdm.model",
}
