"""Training data: real scans, and samples simulated from them."""
