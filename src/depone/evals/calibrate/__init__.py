"""`depone calibrate`: measure a critic on drafts that are known to be good or bad."""
