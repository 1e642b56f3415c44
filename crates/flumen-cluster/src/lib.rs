//! Flumen's cluster backend, on Ballista.
