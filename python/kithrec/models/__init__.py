"""The models, and the base that they share."""

# The table of models: each class, and its module. Files, the command line and the contract suite all go by it.
MODEL_HOMES = {
    "Popularity": "_popularity",
    "MF": "_wmf",
    "WMF": "_wmf",
    "SocialWMF": "_social_wmf",
    "ExpoMF": "_expomf",
    "RBM": "_rbm",
    "SocialRBMWing": "_rbm",
    "SocialRBMDeep": "_rbm",
    "NVDM": "_nvdm",
}
