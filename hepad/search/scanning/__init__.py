"""The hypotheses of a scan, their ranked selections, and the test of all of them."""
