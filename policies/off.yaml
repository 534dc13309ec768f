# Changes nothing. Use it to measure, or to start from no rules at all.
version: 1
