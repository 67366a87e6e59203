"""HEPData tables, in the CSV and YAML layouts that the site exports."""
