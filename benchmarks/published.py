"""Figures from the papers, under the data sets' 2018 names.

Suri and Bailis, "DROP: Dimensionality Reduction Optimization for Time Series" (2017), unless a
comment says otherwise.
"""

TARGETS = (0.75, 0.90, 0.99)

# Table 6: k by PAA, FFT and PCA, at each target in turn.
SIZES = {
    "ArrowHead": (9, 9, 4, 16, 13, 8, 73, 33, 26),
    "CBF": (15, 13, 7, 61, 57, 45, 114, 114, 107),
    "ChlorineConcentration": (46, 34, 2, 93, 81, 5, 153, 153, 30),
    "Earthquakes": (276, 269, 103, 410, 400, 190, 491, 490, 340),
    "ECG200": (8, 7, 3, 29, 22, 6, 72, 56, 41),
    "ECG5000": (14, 14, 3, 30, 24, 7, 115, 88, 31),
    "ElectricDevices": (36, 36, 27, 62, 57, 49, 78, 79, 74),
    "FordA": (63, 47, 16, 98, 61, 35, 297, 106, 82),
    "HandOutlines": (11, 70, 10, 25, 83, 32, 93, 91, 46),
    "InsectWingbeatSound": (15, 14, 7, 28, 22, 13, 100, 42, 33),
    "ItalyPowerDemand": (6, 6, 2, 11, 10, 5, 19, 17, 15),
    "Mallat": (19, 30, 10, 46, 36, 26, 297, 182, 36),
    "NonInvasiveFetalECGThorax1": (16, 22, 3, 42, 31, 18, 201, 121, 82),
    "OSULeaf": (11, 13, 9, 20, 16, 14, 73, 30, 29),
    "Phoneme": (87, 70, 59, 268, 201, 160, 920, 858, 535),
    "Plane": (12, 11, 3, 22, 14, 6, 76, 39, 21),
    "Trace": (6, 9, 2, 18, 17, 7, 120, 69, 31),
    "TwoPatterns": (13, 11, 7, 34, 24, 20, 108, 102, 98),
    "Wafer": (12, 10, 4, 37, 29, 11, 125, 112, 49),
}

# Table 5: the share of the rows that is needed at each target. None is illegible in our copy.
SAMPLES = {
    "ChlorineConcentration": (0.001, 0.0029, 0.014),
    "ECG5000": (0.001, 0.0025, 0.0132),
    "ElectricDevices": (0.0026, 0.0043, 0.0088),
    "FordA": (0.0054, 0.0114, 0.0198),
    "HandOutlines": (0.0045, 0.0091, 0.0372),
    "InsectWingbeatSound": (0.0048, 0.0102, None),
    "Mallat": (0.0031, 0.009, None),
    "NonInvasiveFetalECGThorax1": (0.0021, 0.0043, 0.0375),
    "Phoneme": (0.0547, 0.1346, 0.3875),
    "TwoPatterns": (0.0038, 0.0097, 0.0259),
    "Wafer": (0.001, 0.0032, 0.0097),
}

# Table 3: milliseconds to reduce and retrieve, with no reduction, SVD, Halko and DROP.
KNN_TIMES = {
    "ChlorineConcentration": (458, 4054, 424, 178),
    "ECG5000": (1855, 5689, 561, 482),
    "ElectricDevices": (38222, 83302, 28433, 30701),
    "FordA": (21906, 10546, 5300, 4286),
    "HandOutlines": (5160, 5620, 9479, 2678),
    "InsectWingbeatSound": (805, 977, 425, 212),
    "Mallat": (2593, 2895, 3870, 450),
    "NonInvasiveFetalECGThorax1": (5157, 5229, 3235, 1043),
    "Phoneme": (8490, 6710, 7687, 10446),
    "TwoPatterns": (5728, 8916, 2849, 3335),
    "Wafer": (1536, 12911, 749, 403),
}

# Table 4: retrieval accuracy with SVD, Halko and DROP.
RETRIEVAL = {
    "ChlorineConcentration": (0.893, 0.886, 0.903),
    "ECG5000": (0.855, 0.855, 0.874),
    "ElectricDevices": (0.877, 0.875, 0.888),
    "FordA": (0.892, 0.878, 0.9),
    "HandOutlines": (0.908, 0.901, 0.92),
    "InsectWingbeatSound": (0.815, 0.815, 0.848),
    "Mallat": (0.83, 0.83, 0.892),
    "NonInvasiveFetalECGThorax1": (0.82, 0.822, 0.827),
    "Phoneme": (0.848, 0.852, 0.678),
    "TwoPatterns": (0.899, 0.903, 0.902),
    "Wafer": (0.808, 0.818, 0.888),
}

# Sections 4.2 and 4.4, averages over 18 sets: other methods' times ÷ DROP's, and DROP's k ÷ SVD's.
FIT_TIMES, FIT_SIZE = (4.76, 2.9, 1 / 1.17), 1.23  # SVD, Halko, the oracle
DBSCAN_TIMES = (1.25, 5.63, 2.5)  # no reduction, SVD, Halko

# Section 4.5, for the oracle and DROP: the share of the rows, Halko's time ÷ theirs, k ÷ SVD's.
MNIST = {"oracle": (0.0319, 14.3, 1.0), "drop": (0.014, 28.2, 1.25)}

# Tanwar, Ramani and Tyagi, "Dimensionality Reduction Using PCA and SVD in Big Data", section 4.1.
RAW_ACCURACY = {"spambase": 0.93, "breast_cancer_wdbc": 0.9754}
