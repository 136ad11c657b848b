"""CVL on the rows of a table. The dense networks and the scaling of the columns are ours."""
