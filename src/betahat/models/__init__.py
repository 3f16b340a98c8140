"""The estimators: settings, and the way from rows to a frozen result."""
