//! Reads flumen.yaml into Flumen's graph.
