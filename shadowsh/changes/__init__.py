"""What is staged: scan, ledger, content store, diff and risk."""
