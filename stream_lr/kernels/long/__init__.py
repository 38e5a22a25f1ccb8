"""The long memory: sums that stand for all rows so far, their ridge fits, and what is kept out of them."""
