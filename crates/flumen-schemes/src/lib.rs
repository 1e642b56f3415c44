//! Flumen's schemes: bytes to Arrow batches and back.
