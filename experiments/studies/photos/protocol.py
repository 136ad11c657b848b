"""Our study of capsules-cluster. Its runs are whichever data sets the user's folder holds."""

from experiments.studies.plan import Study

# Labelled scores on these sets guided the defaults. The others are held out.
CHOSEN_ON = {
    *("fcps-atom", "fcps-engytime", "fcps-lsun", "fcps-tetra", "fcps-wingnut", "sipu-a2"),
    *("sipu-aggregation", "sipu-d31", "sipu-jain", "sipu-r15", "sipu-s2", "sipu-s4"),
    *("sipu-unbalance", "uci-glass", "uci-sonar", "uci-wdbc", "uci-wine", "uci-yeast"),
    *("flowers", "objects", "digits"),
}
# Labelled scores on every mixture of these sets guided the rule for the count.
MIXED = {"aerial", "dogs", "flowers", "objects"}
STUDY = Study(name="photos", kinds=(), runs=(), quick={}, cost=lambda config: 1.0)
