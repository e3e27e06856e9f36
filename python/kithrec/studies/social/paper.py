"""The figures that Nguyen and Lauw 2016 report, for comparison."""

# Table 1: users, items, adoptions and social links.
SIZES = {"Delicious": (1867, 69_226, 104_220, 15_328), "Last.fm": (1892, 17_632, 92_834, 25_434)}

# Tables 2 and 3: mean Recall@M.
LENGTHS = (20, 40, 60, 80, 100, 200)
RECALL = {
    "Delicious": {
        "RBM": (0.0040, 0.0072, 0.0097, 0.0120, 0.0139, 0.0214),
        "SocialRBMWing": (0.0092, 0.0122, 0.0143, 0.0164, 0.0183, 0.0254),
        "SocialRBMDeep": (0.0105, 0.0153, 0.0190, 0.0224, 0.0252, 0.0351),
    },
    "Last.fm": {
        "RBM": (0.2298, 0.3109, 0.3651, 0.4057, 0.4369, 0.5317),
        "SocialRBMWing": (0.2319, 0.3133, 0.3677, 0.4080, 0.4397, 0.5353),
        "SocialRBMDeep": (0.2380, 0.3252, 0.3809, 0.4224, 0.4542, 0.5500),
    },
}

# Section 6.2: Recall@20 with a random graph, in per cent of that with the real one. The text gives no other points.
RANDOM_GRAPH = {
    "Delicious": {"SocialRBMWing": 55, "SocialRBMDeep": 65},
    "Last.fm": {"SocialRBMWing": 98, "SocialRBMDeep": 98},
}

# Table 4: MAP of friends.
FRIEND_MAP = {
    "Delicious": {"RBM": 0.0084, "SocialRBMWing": 0.0250, "SocialRBMDeep": 0.0210},
    "Last.fm": {"RBM": 0.0486, "SocialRBMWing": 0.0629, "SocialRBMDeep": 0.0821},
}
