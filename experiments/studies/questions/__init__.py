"""Five studies of ours, on questions that the two papers leave open."""
