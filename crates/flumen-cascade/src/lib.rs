//! Flumen's cascades: order, staleness, reuse and commit.
