"""DROP itself: sample, compute a basis, check progress, and certify the TLB. See drop.py."""
