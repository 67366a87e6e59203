"""What is searched: variables, channel definitions, and the events with their provenance and cut flow."""
