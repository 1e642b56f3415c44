//! Flumen's taps: listing, reading, staging and publishing, wherever data lives.
