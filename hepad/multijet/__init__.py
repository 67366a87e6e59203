"""Dijet and trijet physics: the channel definitions, their covariates and their signal hypotheses."""
