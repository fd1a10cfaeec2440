"""The methods that DROP is compared with: PCA, SVD, FFT, PAA and random projection."""
