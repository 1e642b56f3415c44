//! Tests of the operators, the fast paths, the codec and the workarounds.
