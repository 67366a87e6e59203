"""The generic scan: selections that are boxes in the decorrelated features of any table."""
